//go:build linux || darwin

package archive

import "syscall"

// nearlyFull reports whether less than 2 GiB of a disk is free, and less than a tenth.
func nearlyFull(dir string) bool {
	var disk syscall.Statfs_t
	return syscall.Statfs(dir, &disk) == nil && disk.Bavail < min(2<<30/max(1, uint64(disk.Bsize)), disk.Blocks/10)
}
