package follower

import (
	"context"
	"errors"
	"fmt"

	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/internal/core/wire"
	"github.com/chainfollow/chainfollow/store"
)

// Reset wipes every table, the rollback points, the cursor and the identity, so
// that any chain and backend can use the database. If it is cut short, views
// are refused and the next writer finishes it. It refuses a database of an
// unknown format, but not a damaged one.
func Reset(ctx context.Context, s store.Store) error {
	w, err := s.Writer(ctx)
	if err != nil {
		return err
	}
	defer w.Close()
	if _, err := readHead(w); err != nil && !errors.Is(err, wire.ErrDamaged) {
		return err
	}
	if err := wipe(ctx, w, 0); err != nil {
		return err
	}
	return w.Commit(store.Batch{store.State: {{Key: headKey}}})
}

// tableRows is the part of the State column above the follower's own records.
var tableRows = store.Range{Start: state.Prefix(0)}

// wipe leaves only a head that marks the database unfinished, and keeps a window.
func wipe(ctx context.Context, w store.Writer, window int) error {
	err := ctx.Err()
	if err == nil {
		err = w.Commit(store.Batch{store.State: {head{phase: Unfinished, window: window}.write(), {Key: identityKey}}})
	}
	if err == nil {
		err = w.Clear(ctx, store.Inverse, store.Range{})
	}
	if err == nil {
		err = w.Clear(ctx, store.State, tableRows)
	}
	if err != nil {
		return fmt.Errorf("wipe the database: %w", err)
	}
	return nil
}
