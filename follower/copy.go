package follower

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/store"
)

const copyBatch = 32 << 20

// Copy copies a database, rollback points and all, as it is at the point that it
// returns. A follower may be writing to it meanwhile. The destination, of any
// engine, must be [Empty] or [Unfinished], and is the latter until Copy is done.
func Copy(ctx context.Context, dst, src store.Store) (at chain.Point, err error) {
	err = atHead(src, func(from store.Reader, h head) error {
		if err := h.readable(); err != nil {
			return err
		}
		if _, err := readIdentity(from, h); err != nil {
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
		at = h.span.Tip
		return store.CommitAs(w, store.Batch{store.State: {h.write(), {Key: identityKey, Value: records[0]}, {Key: instanceKey, Value: records[1]}}}, label(at))
	})
	return at, err
}

// claim marks a database that holds no state as unfinished, and returns its writer.
func claim(ctx context.Context, s store.Store) (store.Writer, error) {
	vacant := func(_ store.Reader, h head) error {
		if h.readable() == nil || h.identity != 0 { // the latter is in the middle of a resync
			return errors.New("it holds a state already: name another, or reset it")
		}
		return nil
	}
	// Look first, so that a follower that is writing there is not fenced.
	if err := atHead(s, vacant); err != nil {
		return nil, err
	}
	w, err := s.Writer(ctx)
	if err != nil {
		return nil, err
	}
	h, err := readHead(w)
	if err == nil {
		err = vacant(w, h)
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

func copyRows(ctx context.Context, to store.Writer, from store.Reader, c store.Column, r store.Range) error {
	var (
		batch  store.Batch
		bytes  []byte
		failed error
	)
	commit := func() {
		if failed = ctx.Err(); failed == nil && len(batch[c]) > 0 {
			failed = to.Commit(batch)
		}
		batch[c], bytes = batch[c][:0], bytes[:0]
	}
	err := from.Scan(c, r, func(key, value []byte) bool {
		bytes = append(append(bytes, key...), value...)
		row := bytes[len(bytes)-len(key)-len(value):]
		batch[c] = append(batch[c], store.Write{Key: row[:len(key)], Value: row[len(key):]})
		if len(bytes)+64*len(batch[c]) >= copyBatch {
			commit()
		}
		return failed == nil
	})
	if err == nil && failed == nil {
		commit()
	}
	return cmp.Or(failed, err)
}
