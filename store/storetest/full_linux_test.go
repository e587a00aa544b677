package storetest_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/store"
)

// The test runs itself again in a namespace of its own, where it may mount a disk.
func TestEraseFreesAFullDisk(t *testing.T) {
	if os.Getenv("OWN_NAMESPACE") == "" {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "OWN_NAMESPACE=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		output, err := cmd.CombinedOutput()
		if cmd.ProcessState == nil || bytes.Contains(output, []byte(noMounts)) {
			t.Skipf("%s: %v", noMounts, err)
		}
		require.NoError(t, err, "%s", output)
		return
	}
	eachEngine(t, func(t *testing.T, empty string) {
		disk := t.TempDir()
		if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=64m"); err != nil {
			t.Skip(noMounts)
		}
		t.Cleanup(func() { require.NoError(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
		dir := filepath.Join(disk, "db")
		require.NoError(t, os.CopyFS(dir, os.DirFS(empty)))

		output, err := writer(t, dir).CombinedOutput()
		require.NoError(t, err)
		require.Regexp(t, "(?i)no space left", string(output))
		require.ErrorIs(t, os.WriteFile(filepath.Join(disk, "rest"), make([]byte, 64<<20), 0o600), syscall.ENOSPC)
		_, _, err = look(t, dir, store.ReadWrite)
		require.Regexp(t, "(?i)no space left", err)
		require.NotErrorIs(t, err, store.ErrDamaged)
		_, warnings, err := look(t, dir, store.Read)
		require.NoError(t, err)
		require.Empty(t, warnings)

		require.NoError(t, store.Erase(t.Context(), dir, engines...))
		requireEmpty(t, dir)
		_, w := write(t, dir)
		require.NoError(t, w.Commit(batch(4)))
	})
}

const noMounts = "this system lets no test mount a disk"
