package storetest_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/rocksdb"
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
		require.Regexp(t, "(?i)cannot write to the database.*no space left.*free disk space", err)
		require.NotErrorIs(t, err, store.ErrDamaged)
		_, warnings, err := look(t, dir, store.Read)
		require.NoError(t, err)
		require.Empty(t, warnings)

		require.NoError(t, store.Erase(t.Context(), dir, engines...))
		requireEmpty(t, dir)
		s, w := write(t, dir)
		require.NoError(t, w.Commit(batch(4)))
		require.NoError(t, s.Close())
		if s.Engine() == "rocksdb" {
			eraseWithLessThanIsReserved(t, disk, dir)
		}
	})
}

// RocksDB reserves space as it opens, and must not starve its own small files.
func eraseWithLessThanIsReserved(t *testing.T, disk, dir string) {
	free := func() int64 {
		var stat syscall.Statfs_t
		require.NoError(t, syscall.Statfs(disk, &stat))
		return int64(stat.Bavail) * int64(os.Getpagesize())
	}
	require.NoError(t, errors.Join(os.RemoveAll(dir), os.Remove(filepath.Join(disk, "rest"))))
	s, err := rocksdb.Open(dir)
	require.NoError(t, err)
	spare := free()
	require.NoError(t, s.Close())
	rest, err := os.Create(filepath.Join(disk, "rest"))
	require.NoError(t, err)
	defer rest.Close()
	for short := int64(8 << 10); short <= 96<<10; short += 8 << 10 {
		require.NoError(t, syscall.Fallocate(int(rest.Fd()), 0, 0, spare+short))
		require.NoError(t, store.Erase(t.Context(), dir, engines...), "%d bytes short", short)
	}
}

const noMounts = "this system lets no test mount a disk"
