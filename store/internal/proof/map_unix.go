//go:build unix

package proof

import (
	"os"
	"syscall"
)

// mapFile returns a file's first bytes as memory, or nil if the system will not.
func mapFile(file *os.File, size int) []byte {
	memory, _ := syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	return memory
}

func unmap(memory []byte) error {
	if memory == nil {
		return nil
	}
	return syscall.Munmap(memory)
}
