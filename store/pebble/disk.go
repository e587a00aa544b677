package pebble

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/chainfollow/chainfollow/store/internal/files"
)

// A disk keeps write errors away from Pebble, which meets them by ending the
// process, often in ways that cannot be recovered from, or by retrying for ever.
//
// The first error freezes the disk. Every later change is dropped and reported
// to Pebble as done, so the files stay as a crash at that moment would have left
// them and Pebble can still be closed. Whoever calls Pebble must therefore ask
// failure before believing it.
type disk struct {
	vfs.FS
	// inPlace fails if paths now lead into another folder, which must be left alone.
	inPlace  func() error
	readOnly bool
	first    atomic.Pointer[error]
	// damage is the first that a compaction has met in a table. It fails the next
	// write, and neither an open that is under way nor reads of other rows.
	damage atomic.Pointer[error]
}

func (d *disk) fail(err error) {
	if err != nil {
		d.first.CompareAndSwap(nil, &err)
	}
}

func (d *disk) failure() error {
	if err := d.first.Load(); err != nil {
		return *err
	}
	return nil
}

// writable is failure for a call that is about to write.
func (d *disk) writable() error {
	if damage := d.damage.Load(); damage != nil {
		d.fail(*damage)
	}
	return d.failure()
}

// explain returns the error to report for a call of Pebble that returned err.
func (d *disk) explain(err error) error {
	if failure := d.failure(); failure != nil || err == nil {
		return failure
	}
	if pebble.IsCorruptionError(err) || errors.Is(err, os.ErrNotExist) {
		return files.Damaged(err)
	}
	return err
}

// must makes a change that Pebble cannot do without.
func (d *disk) must(change func() error) error {
	if d.failure() == nil {
		d.fail(change())
	}
	return nil
}

// may makes a change whose failure Pebble copes with.
func (d *disk) may(change func() error) error {
	if d.failure() != nil {
		return nil
	}
	return change()
}

func (d *disk) create(open func() (vfs.File, error)) (vfs.File, error) {
	d.fail(d.inPlace())
	if d.failure() == nil {
		f, err := open()
		if err == nil {
			return file{f, d}, nil
		}
		d.fail(err)
	}
	f, err := vfs.NewMem().Create("nowhere", vfs.WriteCategoryUnspecified)
	return file{f, d}, err
}

func (d *disk) Create(name string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return d.create(func() (vfs.File, error) { return d.FS.Create(name, c) })
}

func (d *disk) ReuseForWrite(from, to string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return d.create(func() (vfs.File, error) { return d.FS.ReuseForWrite(from, to, c) })
}

func (d *disk) OpenDir(name string) (vfs.File, error) {
	f, err := d.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return file{f, d}, nil
}

func (d *disk) Rename(from, to string) error {
	d.fail(d.inPlace())
	return d.must(func() error { return d.FS.Rename(from, to) })
}

func (d *disk) Link(from, to string) error {
	d.fail(d.inPlace())
	return d.may(func() error { return d.FS.Link(from, to) })
}

func (d *disk) Remove(name string) error {
	d.fail(d.inPlace())
	return d.may(func() error { return d.FS.Remove(name) })
}

// Lock lets readers share a database, where Pebble would rewrite its lock file
// and admit only one. The folder's own lock keeps writers out meanwhile.
func (d *disk) Lock(name string) (io.Closer, error) {
	if d.readOnly {
		return io.NopCloser(nil), nil
	}
	return d.FS.Lock(name)
}

func (d *disk) Unwrap() vfs.FS { return d.FS }

// removeStale removes a file that may not be there, even from a frozen disk.
func (d *disk) removeStale(name string) error {
	if err := d.inPlace(); err != nil {
		return err
	}
	if err := d.FS.Remove(name); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// The disk is also Pebble's logger, since Fatalf is one more way to fail.

func (*disk) Infof(string, ...any)  {}
func (*disk) Errorf(string, ...any) {}

func (d *disk) Fatalf(format string, args ...any) { d.fail(fmt.Errorf(format, args...)) }

type file struct {
	vfs.File
	disk *disk
}

func (f file) Write(p []byte) (int, error) {
	return len(p), f.disk.must(func() error {
		_, err := f.File.Write(p)
		return err
	})
}

func (f file) Sync() error     { return f.disk.must(f.File.Sync) }
func (f file) SyncData() error { return f.disk.must(f.File.SyncData) }

func (f file) SyncTo(length int64) (full bool, _ error) {
	err := f.disk.must(func() (err error) {
		full, err = f.File.SyncTo(length)
		return err
	})
	return full, err
}

func (f file) Preallocate(offset, length int64) error {
	return f.disk.may(func() error { return f.File.Preallocate(offset, length) })
}

func (f file) Close() error {
	f.disk.fail(f.File.Close())
	return nil
}
