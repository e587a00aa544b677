package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/chainfollow/chainfollow/store/internal/files"
)

// The files of a RocksDB or Pebble database. Neither opens without its index files.
var (
	indexFile = regexp.MustCompile(`^(CURRENT|MANIFEST-\d+|marker\.(manifest|format-version)\..+)$`)
	dataFile  = regexp.MustCompile(`^(\d+\.(sst|log)|OPTIONS-\d+|IDENTITY|LOCK|LOG(\.old\.\d+)?|.+\.dbtmp|ingest-\d\.tmp|` +
		regexp.QuoteMeta(files.Receipt) + `)$`)
)

// erasable reports whether those are the files of the engine of that name.
func erasable(engine string) bool { return engine == "rocksdb" || engine == "pebble" }

// Erase replaces the RocksDB or Pebble database in a folder by an empty one, and
// keeps any other files. It reads none of the database, and removes it before it
// writes, so it also works on a damaged one and on a full disk. If it is cut
// short, the folder holds no database, and making one there finishes the job.
//
// For any other engine it returns [errors.ErrUnsupported].
func Erase(ctx context.Context, dir string, engines ...Engine) error {
	if err := erase(ctx, dir, engines); err != nil {
		return fmt.Errorf("erase %q: %w", Redact(dir), err)
	}
	return nil
}

func erase(ctx context.Context, dir string, engines []Engine) error {
	engine, lock, err := lockToErase(ctx, dir, engines)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := startErasing(dir); err != nil {
		return err
	}
	s, err := openLocked(ctx, dir, Create, engine, halfErased)
	if err != nil {
		return err
	}
	return s.Close()
}

// Remove removes the RocksDB or Pebble database in a folder, if check, which may
// read it, returns nil. No other process can write in between. The folder and any
// other files stay. Like [Erase], it is safe to cut short, and returns
// [errors.ErrUnsupported] for any other engine.
func Remove(ctx context.Context, dir string, check func(Store) error, engines ...Engine) error {
	if err := remove(ctx, dir, check, engines); err != nil {
		return fmt.Errorf("remove %q: %w", Redact(dir), err)
	}
	return nil
}

func remove(ctx context.Context, dir string, check func(Store) error, engines []Engine) error {
	engine, lock, err := lockToErase(ctx, dir, engines)
	if err != nil {
		return err
	}
	defer lock.Close()
	s, err := engine.Open(ctx, dir, Read)
	if err != nil {
		return err
	}
	if err := errors.Join(check(s), s.Close()); err != nil {
		return err
	}
	if err := startErasing(dir); err != nil {
		return err
	}
	if err := removeDatabase(dir); err != nil {
		return err
	}
	return errors.Join(os.Remove(filepath.Join(dir, erasingFile)), os.Remove(lock.Path()))
}

func lockToErase(ctx context.Context, dir string, engines []Engine) (Engine, *flock.Flock, error) {
	return lockFolder(ctx, dir, ReadWrite, func() (Engine, error) {
		engine, holds, err := inspect(dir, engines)
		switch {
		case holds == nothing:
			err = ErrNotExist
		case err == nil && !erasable(engine.Name):
			err = fmt.Errorf("%w for the %s engine", errors.ErrUnsupported, engine.Name)
		}
		return engine, err
	})
}

// startErasing is the one step after which a folder holds no database.
func startErasing(dir string) error {
	err := renameMarker(dir, markerFile, erasingFile)
	if errors.Is(err, syscall.ENOSPC) { // on some file systems even that takes room
		return errors.Join(removeDatabase(dir), renameMarker(dir, markerFile, erasingFile))
	}
	return err
}

// finishErasing leaves a folder in which a database is about to be made.
func finishErasing(dir string) error {
	if err := removeDatabase(dir); err != nil {
		return err
	}
	return renameMarker(dir, erasingFile, pendingFile)
}

// renameMarker does nothing if the marker has been renamed already, or is lost.
func renameMarker(dir, from, to string) error {
	if err := os.Rename(filepath.Join(dir, from), filepath.Join(dir, to)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return files.Sync(dir)
}

// removeDatabase removes the index first, so that no part of a database can open.
func removeDatabase(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, kind := range []*regexp.Regexp{indexFile, dataFile} {
		for _, entry := range entries {
			if !kind.MatchString(entry.Name()) {
				continue
			}
			if err := os.Remove(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
		if err := files.Sync(dir); err != nil {
			return err
		}
	}
	return nil
}
