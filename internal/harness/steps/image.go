package steps

import (
	"bytes"
	"context"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
)

// Image returns all that has been committed, for [TakeBack] in another process.
func (r *Run[B]) Image() (image store.Batch, err error) {
	snapshot, err := r.store.Snapshot()
	if err != nil {
		return image, err
	}
	defer snapshot.Close()
	for c := store.State; c < store.Columns && err == nil; c++ {
		err = snapshot.Scan(c, store.Range{}, func(key, value []byte) bool {
			image[c] = append(image[c], store.Write{Key: bytes.Clone(key), Value: append([]byte{}, value...)})
			return true
		})
	}
	return image, err
}

// TakeBack opens a copy of a database, and rolls it back to the origin.
func TakeBack[B any](ctx context.Context, newBackend func() backend.Backend[B], image store.Batch) error {
	db, err := Place{}.create(ctx)
	if err != nil {
		return err
	}
	return db.with(func(s store.Store) error {
		w, err := s.Writer(ctx)
		if err != nil {
			return err
		}
		if err := w.Commit(image); err != nil {
			return err
		}
		r, err := follower.Open(ctx, s, newBackend(), follower.Config{})
		if err != nil {
			return refused(err)
		}
		return refused(r.RollBack(chain.Point{}))
	})
}
