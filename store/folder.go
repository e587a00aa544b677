package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

// Beside the engine's own files, a folder has a lock and a marker, which holds
// the engine's name and a newline. The marker has its pending name until the
// engine has made the database. So a creation that was cut short is taken up
// again, while a database that has lost files is never replaced by an empty one.
const (
	lockFile    = "chainfollow.lock"
	markerFile  = "chainfollow.engine"
	pendingFile = "chainfollow.engine.new"
)

// A writer waits this long for readers, so that a status check which happens to
// be running does not keep a follower from starting.
const readerPatience = 3 * time.Second

// clutter is what a folder may hold and still count as empty.
var clutter = []string{
	lockFile, pendingFile,
	"lost+found", ".DS_Store", ".gitkeep", ".keep", ".gitignore", ".snapshot", ".zfs", "Thumbs.db", "desktop.ini",
}

// A folder is a store that holds its folder's lock.
type folder struct {
	Store
	lock *flock.Flock
}

func (f folder) Close() error { return errors.Join(f.Store.Close(), f.lock.Close()) }

func openFolder(ctx context.Context, dir string, mode Mode, engines []Engine) (Store, error) {
	// Looking before locking leaves no trace in a folder that is refused.
	if _, _, err := inspect(dir, mode, engines); err != nil {
		return nil, err
	}
	if err := makeDir(dir); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, lockFile), flock.SetPermissions(0o644))
	if err := acquire(ctx, lock, mode); err != nil {
		return nil, err
	}
	s, err := openLocked(ctx, dir, mode, engines)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return folder{s, lock}, nil
}

func openLocked(ctx context.Context, dir string, mode Mode, engines []Engine) (Store, error) {
	engine, exists, err := inspect(dir, mode, engines)
	if err != nil {
		return nil, err
	}
	if !exists {
		return create(ctx, dir, engine)
	}
	s, err := engine.Open(ctx, dir, min(mode, ReadWrite))
	if errors.Is(err, ErrNotExist) {
		return nil, fmt.Errorf("the %s database has lost some of its files: restore a backup, or sync into a new folder", engine.Name)
	}
	return s, err
}

// inspect returns the engine for a folder, and whether its database exists yet.
func inspect(dir string, mode Mode, engines []Engine) (engine Engine, exists bool, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, syscall.ENOTDIR) {
		return engine, false, errors.New("it is not a directory: name a new or empty folder")
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return engine, false, err
	}
	exists = slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == markerFile })
	marker := pendingFile
	if exists {
		marker = markerFile
	}
	content, err := os.ReadFile(filepath.Join(dir, marker))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return engine, false, err
	}
	name := strings.Trim(string(content), "\x00\r\n ")
	foreign := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return !slices.Contains(clutter, e.Name()) })

	switch {
	case name == "" && foreign >= 0:
		err = fmt.Errorf("the folder holds %q and is not a chainfollow database: name a new or empty folder", entries[foreign].Name())
	case !exists && mode != Create:
		err = ErrNotExist
	case foreign < 0: // no engine has written anything yet
		engine, err = pick(engines, "folders", func(e Engine) bool { return len(e.Schemes) == 0 })
	default:
		engine, err = pick(engines, fmt.Sprintf("a %.40q database", name), func(e Engine) bool { return e.Name == name })
	}
	return engine, exists, err
}

func create(ctx context.Context, dir string, engine Engine) (Store, error) {
	pending := filepath.Join(dir, pendingFile)
	if err := os.WriteFile(pending, []byte(engine.Name+"\n"), 0o644); err != nil {
		return nil, err
	}
	if err := syncPaths(pending, dir); err != nil {
		return nil, err
	}
	s, err := engine.Open(ctx, dir, Create)
	if err != nil {
		return nil, err
	}
	if err = os.Rename(pending, filepath.Join(dir, markerFile)); err == nil {
		err = syncPaths(dir)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// acquire takes the lock: shared to read, and exclusive to write.
func acquire(ctx context.Context, lock *flock.Flock, mode Mode) error {
	// Only a writer stands in the way of a shared lock.
	held, err := lock.TryRLock()
	if held && mode != Read {
		wait, cancel := context.WithTimeout(ctx, readerPatience)
		defer cancel()
		if err = lock.Unlock(); err == nil {
			held, err = lock.TryLockContext(wait, 20*time.Millisecond)
		}
		if errors.Is(err, wait.Err()) {
			err = ctx.Err()
		}
	}
	if err == nil && !held {
		return fmt.Errorf("%w: stop that process, or wait for it to end", ErrLocked)
	}
	return err
}

// makeDir is os.MkdirAll with a result that survives a power loss.
func makeDir(dir string) error {
	parent := filepath.Dir(filepath.Clean(dir))
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return syncPaths(parent)
}

func syncPaths(paths ...string) error {
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		if err := errors.Join(f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	return nil
}
