package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/internal/core/wire"
	"github.com/chainfollow/chainfollow/store"
)

func (a *app) reset() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "reset",
		Short:   "Wipe a database",
		Long:    "It forgets its chain and backend too, so the next follow needs the flags of a first one.\nIt also works on a damaged database, and on a full disk.\nIt removes the archive in the database's folder, and never one that --archive named.",
		Example: "  $0 reset --db data --yes",
	}
	yes := cmd.Flags().Bool("yes", false, "confirm that all of the database is to go")
	return a.onDatabase(cmd, func(ctx context.Context, _ []string) error {
		if !*yes {
			return fmt.Errorf("this wipes all of %q: add --yes to go ahead", store.Redact(a.db))
		}
		if err := a.wipe(ctx); err != nil {
			return err
		}
		if err := removeArchiveIn(a.db); err != nil {
			return err
		}
		_, err := fmt.Fprintln(a.stdout, "the database is empty")
		return err
	})
}

// wipe erases a folder's files, since writing to the database may be impossible. A
// server, or an engine whose files are unknown, has its rows deleted instead.
func (a *app) wipe(ctx context.Context) error {
	if !anyURL.MatchString(a.db) {
		if err := a.erase(ctx); !errors.Is(err, errors.ErrUnsupported) {
			return withWayOut(err)
		}
	}
	return a.write(ctx, func(s store.Store) error { return follower.Reset(ctx, s) })
}

func (a *app) erase(ctx context.Context) error {
	// As [follower.Reset] does, refuse what a newer or another program wrote. Whatever
	// keeps the folder from opening is either damage, or is met by Erase too.
	if s, err := store.Open(ctx, a.db, store.Read, a.Engines...); err == nil {
		_, err = follower.Inspect(s)
		s.Close()
		if err != nil && !errors.Is(err, store.ErrDamaged) && !errors.Is(err, wire.ErrDamaged) {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	defer a.announceWriter(ctx)()
	return store.Erase(ctx, a.db, a.Engines...)
}
