package pgtest

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// attributes make a server end with the test, even one that crashes, and keep it
// from running as root, which it refuses to do.
func attributes(folders ...string) *syscall.SysProcAttr {
	a := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	switch {
	case os.Geteuid() != 0:
	case slices.ContainsFunc(folders, private):
		// Such as a checkout in root's home: in a user namespace, root's files are nobody's.
		a.Cloneflags = syscall.CLONE_NEWUSER
		a.UidMappings = []syscall.SysProcIDMap{{ContainerID: nobody, HostID: 0, Size: 1}}
		a.GidMappings = []syscall.SysProcIDMap{{ContainerID: nobody, HostID: os.Getegid(), Size: 1}}
	default:
		a.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return a
}

// private reports whether other users are kept out of a folder.
func private(dir string) bool {
	info, err := os.Stat(dir)
	parent := filepath.Dir(dir)
	return err != nil || info.Mode()&0o001 == 0 || parent != dir && private(parent)
}
