package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
)

func (a *app) backup() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup DEST",
		Short: "Copy a database, to any engine",
		Long: `DEST is a new folder or a server's URL. The copy is of one commit, with its
rollback points, and opens as a database. One that was cut short refuses to be
read, and the same command starts it afresh.`,
		Example: "  $0 backup --db data backups/monday",
		Args:    arguments("a destination"),
	}
	var engine string
	a.engineFlag(cmd, &engine, "`engine` of the copy, by default the first that is built in")
	return a.onDatabase(cmd, func(ctx context.Context, args []string) error {
		if inside(a.db, args[0]) {
			return errors.New("the destination is inside the database's folder, and would be lost with it: name one outside")
		}
		return a.read(ctx, func(from store.Store, status follower.Status) error {
			if err := hasState(status); err != nil {
				return err
			}
			to, err := a.create(ctx, args[0], engine)
			if errors.Is(err, store.ErrLocked) {
				return fmt.Errorf("the destination %q is a database in use: name a new one", store.Redact(args[0]))
			}
			if err != nil {
				return fmt.Errorf("the destination: %w", err)
			}
			at, err := follower.Copy(ctx, to, from)
			if err := closeAfter(to, err); err != nil {
				return err
			}
			_, err = fmt.Fprintf(a.stdout, "copied the database at %s to %q, on %s\n", at, store.Redact(args[0]), to.Engine())
			return err
		})
	})
}

// inside reports whether path is below the folder dir.
func inside(dir, path string) bool {
	if anyURL.MatchString(dir) || anyURL.MatchString(path) {
		return false
	}
	dir, _ = filepath.Abs(dir) // with no working directory, opening them fails too
	path, _ = filepath.Abs(path)
	below, err := filepath.Rel(dir, path)
	return err == nil && below != "." && filepath.IsLocal(below)
}
