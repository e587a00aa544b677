package follower

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/store"
)

const copyBatch = 32 << 20

// Copy copies a database, rollback points and all, as it is at the point that it
// returns. A follower may be writing to it meanwhile. The destination, of any
// engine, must be [Empty] or [Unfinished], and is the latter until Copy is done.
func Copy(ctx context.Context, dst, src store.Store) (at chain.Point, err error) {
	err = atCursor(src, func(from store.Reader, cur cursor) error {
		if err := cur.readable(); err != nil {
			return err
		}
		if _, err := readIdentity(from, cur); err != nil {
			return err
		}
		records, err := from.GetMany(store.State, [][]byte{identityKey, instanceKey})
		if err != nil {
			return err
		}
		w, err := claim(ctx, dst)
		if err != nil {
			return fmt.Errorf("the destination: %w", err)
		}
		defer w.Close()
		if err := copyRows(ctx, w, from, store.State, tableRows); err != nil {
			return err
		}
		if err := copyRows(ctx, w, from, store.Inverse, store.Range{}); err != nil {
			return err
		}
		at = cur.span.Tip
		return store.CommitAs(w, store.Batch{store.State: {cur.write(), {Key: identityKey, Value: records[0]}, {Key: instanceKey, Value: records[1]}}}, label(at))
	})
	return at, err
}

// claim marks a database that holds no state as unfinished, and returns its writer.
func claim(ctx context.Context, s store.Store) (store.Writer, error) {
	vacant := func(_ store.Reader, cur cursor) error {
		if cur.readable() == nil || cur.identity != 0 { // the latter is in the middle of a resync
			return errors.New("it holds a state already: name another, or reset it")
		}
		return nil
	}
	// Look first, so that a follower that is writing there is not fenced.
	if err := atCursor(s, vacant); err != nil {
		return nil, err
	}
	w, err := s.Writer(ctx)
	if err != nil {
		return nil, err
	}
	cur, err := readCursor(w)
	if err == nil {
		err = vacant(w, cur)
	}
	if err == nil {
		err = wipe(ctx, w, 0, Identity{})
	}
	if err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// copyRows reads each batch while the one before is being written.
func copyRows(ctx context.Context, to store.Writer, from store.Reader, c store.Column, r store.Range) error {
	var (
		filling, landing rowBatch
		commits          errgroup.Group // has one at a time
		failed           error
	)
	commit := func() {
		if failed = cmp.Or(commits.Wait(), ctx.Err()); failed != nil || len(filling.writes) == 0 {
			return
		}
		filling, landing = rowBatch{landing.writes[:0], landing.bytes[:0]}, filling
		var batch store.Batch
		batch[c] = landing.writes
		commits.Go(func() error { return to.Commit(batch) })
	}
	err := from.Scan(c, r, func(key, value []byte) bool {
		if filling.add(key, value) {
			commit()
		}
		return failed == nil
	})
	if err == nil && failed == nil {
		commit()
	}
	return cmp.Or(commits.Wait(), failed, err)
}

// A rowBatch holds copies of rows.
type rowBatch struct {
	writes []store.Write
	bytes  []byte
}

// add reports whether the batch is full.
func (b *rowBatch) add(key, value []byte) bool {
	b.bytes = append(append(b.bytes, key...), value...)
	row := b.bytes[len(b.bytes)-len(key)-len(value):]
	b.writes = append(b.writes, store.Write{Key: row[:len(key)], Value: row[len(key):]})
	return len(b.bytes)+64*len(b.writes) >= copyBatch
}
