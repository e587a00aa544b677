package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/gofrs/flock"
)

// engineFile matches the names that RocksDB and Pebble give their files.
var engineFile = regexp.MustCompile(`^(\d+\.(sst|log|blob)|(MANIFEST|OPTIONS)-\d+|CURRENT|IDENTITY|LOCK|LOG(\.old\.\d+)?|marker\..+|.+\.dbtmp|ingest-\d\.tmp)$`)

// Erase replaces the database in a folder by an empty one of the same engine.
// It reads none of the engine's files and removes them before it writes, so it
// also works on a damaged database and on a full disk.
func Erase(ctx context.Context, dir string, engines ...Engine) error {
	if err := erase(ctx, dir, engines); err != nil {
		return fmt.Errorf("erase %q: %w", Redact(dir), err)
	}
	return nil
}

func erase(ctx context.Context, dir string, engines []Engine) error {
	engine, _, err := inspect(dir, ReadWrite, engines)
	if err != nil {
		return err
	}
	lock := flock.New(filepath.Join(dir, lockFile), flock.SetPermissions(0o644))
	if err := acquire(ctx, lock, ReadWrite); err != nil {
		return err
	}
	defer lock.Close()
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if engineFile.MatchString(entry.Name()) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	s, err := create(ctx, dir, engine)
	if err != nil {
		return err
	}
	return s.Close()
}
