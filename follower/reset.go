package follower

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/internal/core/wire"
	"github.com/chainfollow/chainfollow/store"
)

// Reset wipes every table, the rollback points, the cursor and the identity, so
// that any chain and backend can use the database. If it is cut short, views
// are refused and the next writer finishes it. It refuses a database of an
// unknown format, but not a damaged one.
func Reset(ctx context.Context, s store.Store) error {
	return asWriter(ctx, s, wire.ErrDamaged, func(w store.Writer, _ cursor) error {
		if err := wipe(ctx, w, 0, Identity{}); err != nil {
			return err
		}
		return store.CommitAs(w, store.Batch{store.State: {{Key: cursorKey}}}, "a reset")
	})
}

// MoveStart corrects the start of a database that holds no block yet, and keeps the
// rest of its identity. The next writer runs the backend's Genesis again, which may
// depend on the start. It refuses a database that holds a block with
// [ErrWrongDatabase], and does nothing to one that is bound to no chain.
func MoveStart(ctx context.Context, s store.Store, start uint64) error {
	return asWriter(ctx, s, nil, func(w store.Writer, cur cursor) error {
		id, err := readIdentity(w, cur)
		if err != nil || id.Chain == (chain.Identity{}) || id.Chain.Start == start {
			return err
		}
		if !cur.span.Tip.IsOrigin() {
			return wrongDatabase(fmt.Sprintf("it holds blocks already, so its start cannot move from %d to %d", id.Chain.Start, start))
		}
		id.Chain.Start = start
		return wipe(ctx, w, cur.window, id)
	})
}

// Rebuild wipes every table and rollback point, and hands the database to this backend
// and chain. It keeps the window. If it is cut short, the next writer finishes it.
func Rebuild[B any](ctx context.Context, s store.Store, b backend.Backend[B], c chain.Identity) error {
	schema, err := newSchema(b)
	if err != nil {
		return err
	}
	return asWriter(ctx, s, nil, func(w store.Writer, cur cursor) error {
		return wipe(ctx, w, cur.window, Identity{Chain: c, Backend: schema.id})
	})
}

// asWriter takes over as the writer of s for one call of change, which gets the cursor too.
// If reading that fails with the tolerated error, change gets the zero one.
func asWriter(ctx context.Context, s store.Store, tolerated error, change func(store.Writer, cursor) error) error {
	w, err := s.Writer(ctx)
	if err != nil {
		return err
	}
	defer w.Close()
	cur, err := readCursor(w)
	if err != nil && !errors.Is(err, tolerated) {
		return err
	}
	return change(w, cur)
}

// tableRows is the part of the State column above the follower's own records.
var tableRows = store.Range{Start: state.Prefix(0)}

// wipe leaves only a cursor that marks the database unfinished, with the given window
// and identity.
func wipe(ctx context.Context, w store.Writer, window int, id Identity) error {
	record, checksum, err := id.write()
	err = cmp.Or(err, ctx.Err())
	if err == nil {
		err = store.CommitAs(w, store.Batch{store.State: {{Key: burstKey}, cursor{phase: Unfinished, window: window, identity: checksum}.write(), record, {Key: instanceKey}}}, "a wipe")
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
