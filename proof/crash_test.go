package proof

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/chainfollow/chainfollow/store"
)

var errCrashed = errors.New("the process has died")

// A dyingStore is a store as one process sees it, which can do only so many more writes.
type dyingStore struct {
	store.Store
	writesLeft atomic.Int64
}

func (s *dyingStore) write(do func() error) error {
	if s.writesLeft.Add(-1) < 0 {
		return errCrashed
	}
	return do()
}

func (s *dyingStore) Writer(ctx context.Context) (store.Writer, error) {
	w, err := s.Store.Writer(ctx)
	return dyingWriter{w, s}, err
}

type dyingWriter struct {
	store.Writer
	store *dyingStore
}

func (w dyingWriter) Commit(b store.Batch) error {
	return w.store.write(func() error { return w.Writer.Commit(b) })
}

func (w dyingWriter) Clear(ctx context.Context, c store.Column, r store.Range) error {
	return w.store.write(func() error { return w.Writer.Clear(ctx, c, r) })
}
