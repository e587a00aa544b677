//go:build !linux

package pgtest

import (
	"os"
	"syscall"
)

// attributes keep a server from running as root, which it refuses to do.
func attributes(...string) *syscall.SysProcAttr {
	if os.Geteuid() != 0 {
		return &syscall.SysProcAttr{}
	}
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
}
