package follower

import (
	"context"
	"errors"
	"fmt"

	"github.com/chainfollow/chainfollow/internal/state"
	"github.com/chainfollow/chainfollow/internal/wire"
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
	if _, err := readHead(w); err != nil && !errors.Is(err, wire.ErrDamaged) {
		return err
	}
	return wipe(ctx, w)
}

// markUnfinished is the commit that comes before any change in many steps.
func markUnfinished(w store.Writer) error {
	return w.Commit(store.Batch{store.State: {head{phase: Unfinished}.write(), {Key: identityKey}}})
}

// tableRows is the part of the State column above the follower's own records.
var tableRows = store.Range{Start: state.Prefix(0)}

func wipe(ctx context.Context, w store.Writer) error {
	err := ctx.Err()
	if err == nil {
		err = markUnfinished(w)
	}
	if err == nil {
		err = w.Clear(ctx, store.Inverse, store.Range{})
	}
	if err == nil {
		err = w.Clear(ctx, store.State, tableRows)
	}
	if err == nil {
		err = w.Commit(store.Batch{store.State: {{Key: headKey}}})
	}
	if err != nil {
		return fmt.Errorf("wipe the database: %w", err)
	}
	return nil
}
