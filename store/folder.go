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

	"github.com/chainfollow/chainfollow/store/internal/files"
)

// Beside the engine's own files, a folder has a lock and a marker, which holds
// the engine's name and a newline. The marker has its pending name until the
// engine has made the database. So a creation that was cut short is taken up
// again, while a database that has lost files is never replaced by an empty one.
// It has a third name while [Erase] is removing the engine's files.
const (
	lockFile    = files.Lock
	markerFile  = "chainfollow.engine"
	pendingFile = "chainfollow.engine.new"
	erasingFile = "chainfollow.erasing"
)

// ArchiveFolder is the name, within a database's folder, that is left for an archive
// of the chain. It is no part of the database.
const ArchiveFolder = "chainfollow.archive"

// A writer waits this long for readers, so that a status check which happens to
// be running does not keep a follower from starting.
const readerPatience = 3 * time.Second

// clutter is what a folder may hold and still count as empty.
var clutter = []string{
	lockFile, pendingFile, erasingFile, ArchiveFolder,
	"lost+found", ".DS_Store", ".gitkeep", ".keep", ".gitignore", ".snapshot", ".zfs", "Thumbs.db", "desktop.ini",
}

// A folder is a store that holds its folder's lock.
type folder struct {
	Store
	lock *flock.Flock
}

func (f folder) Close() error { return errors.Join(f.Store.Close(), f.lock.Close()) }

func openFolder(ctx context.Context, dir string, mode Mode, engines []Engine) (Store, error) {
	var holds content
	engine, lock, err := lockFolder(ctx, dir, mode, func() (engine Engine, err error) {
		engine, holds, err = inspect(dir, engines)
		switch {
		case holds == unmarked:
			err = files.Damaged(fmt.Errorf("%s is missing, or names no engine", markerFile))
		case holds != database && holds != foreign && mode != Create:
			err = ErrNotExist
		}
		return engine, err
	})
	if err != nil {
		return nil, err
	}
	s, err := openLocked(ctx, dir, mode, engine, holds)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return folder{s, lock}, nil
}

// lockFolder locks a folder that look accepts, and returns the engine it chose.
func lockFolder(ctx context.Context, dir string, mode Mode, look func() (Engine, error)) (Engine, *flock.Flock, error) {
	// Looking before locking leaves no trace in a folder that is refused.
	if _, err := look(); err != nil {
		return Engine{}, nil, err
	}
	if err := makeDir(dir); err != nil {
		return Engine{}, nil, err
	}
	lock := flock.New(filepath.Join(dir, lockFile), flock.SetPermissions(0o644))
	if err := acquire(ctx, lock, mode); err != nil {
		return Engine{}, nil, err
	}
	engine, err := look()
	if err != nil {
		return Engine{}, nil, errors.Join(err, lock.Close())
	}
	return engine, lock, nil
}

func openLocked(ctx context.Context, dir string, mode Mode, engine Engine, holds content) (Store, error) {
	if holds == halfErased {
		if err := finishErasing(dir); err != nil {
			return nil, err
		}
	}
	if holds != database {
		return create(ctx, dir, engine)
	}
	s, err := engine.Open(ctx, dir, min(mode, ReadWrite))
	if errors.Is(err, ErrNotExist) {
		return nil, files.Damaged(fmt.Errorf("%s has lost some of its files", engine.Name))
	}
	return s, err
}

// content is what a folder holds.
type content int

const (
	foreign    content = iota // something else, or it cannot be read
	nothing                   // at most a database whose creation was cut short
	halfErased                // what is left of a database when Erase is cut short
	unmarked                  // a database whose marker is damaged
	database
)

// inspect returns what a folder holds, and the engine for it.
func inspect(dir string, engines []Engine) (Engine, content, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, syscall.ENOTDIR) {
		return Engine{}, foreign, errors.New("it is not a directory: name a new or empty folder")
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Engine{}, foreign, err
	}
	var all []string
	for _, entry := range entries {
		all = append(all, entry.Name())
	}
	holds, marker := nothing, pendingFile
	switch {
	case slices.Contains(all, markerFile): // also in a backup that was copied over a half-erased folder
		holds, marker = database, markerFile
	case slices.Contains(all, erasingFile):
		holds, marker = halfErased, erasingFile
	}
	locked := slices.Contains(all, lockFile)
	names := slices.DeleteFunc(all, func(name string) bool { return slices.Contains(clutter, name) })
	text, err := os.ReadFile(filepath.Join(dir, marker))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Engine{}, foreign, err
	}
	name := strings.Trim(string(text), "\x00\r\n ")

	// A marker may name an engine that this program lacks. It is damaged if it is
	// blank, or if there is a receipt and it names no engine that writes one.
	misnamed := name == "" && locked && slices.ContainsFunc(names, dataFile.MatchString) ||
		!erasable(name) && slices.Contains(names, files.Receipt)
	fits, need := func(e Engine) bool { return len(e.Schemes) == 0 }, "folders"
	switch {
	case holds == halfErased && !erasable(name), len(names) == 0 && holds == nothing: // any engine will do
	case misnamed && !slices.ContainsFunc(engines, func(e Engine) bool { return e.Name == name }):
		holds = unmarked
	case name == "":
		return Engine{}, foreign, fmt.Errorf("the folder holds %q and is not a chainfollow database: name a new or empty folder", names[0])
	default:
		fits, need = func(e Engine) bool { return e.Name == name }, fmt.Sprintf("a %.40q database", name)
	}
	engine, err := pick(engines, need, fits)
	return engine, holds, err
}

func create(ctx context.Context, dir string, engine Engine) (Store, error) {
	pending, text := filepath.Join(dir, pendingFile), engine.Name+"\n"
	// Writing it again would empty it for a moment, beside files that need it.
	if old, _ := os.ReadFile(pending); string(old) != text {
		if err := os.WriteFile(pending, []byte(text), 0o644); err != nil {
			return nil, err
		}
	}
	if err := files.Sync(pending, dir); err != nil {
		return nil, err
	}
	s, err := engine.Open(ctx, dir, Create)
	if err != nil {
		return nil, err
	}
	if err = os.Rename(pending, filepath.Join(dir, markerFile)); err == nil {
		err = files.Sync(dir)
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
	return files.Sync(parent)
}
