package storetest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/chainfollow/chainfollow/store"
)

func modes(t *testing.T, p place) {
	for _, mode := range []store.Mode{store.Read, store.ReadWrite, store.Read} {
		_, err := p.try(mode)
		require.ErrorIs(t, err, store.ErrNotExist)
	}
	s, w := p.write(t)
	assert.Equal(t, p.engine.Name, s.Engine())
	require.NoError(t, w.Commit(set("key", "value")))
	require.NoError(t, s.Close())

	s = p.open(t, store.ReadWrite)
	assert.Equal(t, "value", string(get(t, snapshot(t, s), "key")))
	require.NoError(t, s.Close())

	for _, reader := range []store.Store{p.open(t, store.Read), p.open(t, store.Read)} {
		assert.Equal(t, "value", string(get(t, snapshot(t, reader), "key")))
		_, err := reader.Writer(t.Context())
		assert.ErrorIs(t, err, store.ErrReadOnly)
	}
}

func oneWriter(t *testing.T, p place) {
	s, w := p.write(t)
	rival, err := p.try(store.ReadWrite)
	if err == nil {
		_, err = rival.Writer(t.Context())
		require.NoError(t, rival.Close())
	}
	require.ErrorIs(t, err, store.ErrLocked)
	require.NoError(t, w.Commit(set("key", "first")), "a refused rival must not disturb the writer")

	require.NoError(t, s.Close())
	_, w = p.write(t)
	assert.Equal(t, "first", string(get(t, w, "key")))
}

func fencing(t *testing.T, p place) {
	s, old := p.write(t)
	var reported atomic.Int64
	var racing errgroup.Group
	busy := make(chan struct{})
	racing.Go(func() error {
		notify := sync.OnceFunc(func() { close(busy) })
		defer notify()
		for i := 1; ; i++ {
			if err := old.Commit(set("key", string(number(i)))); err != nil {
				return err
			}
			reported.Store(int64(i))
			notify()
		}
	})
	<-busy

	w, err := s.Writer(t.Context())
	require.NoError(t, err)
	atTakeover := get(t, w, "key")
	require.ErrorIs(t, racing.Wait(), store.ErrFenced)
	assert.Equal(t, number(int(reported.Load())), atTakeover)

	for name, err := range use(old) {
		assert.ErrorIs(t, err, store.ErrFenced, name)
	}
	assert.Equal(t, atTakeover, get(t, w, "key"))
	require.NoError(t, old.Close())
	require.NoError(t, w.Commit(set("key", "new")), "closing an old writer leaves the new one alone")

	require.NoError(t, w.Close())
	for name, err := range use(w) {
		assert.ErrorIs(t, err, store.ErrFenced, name)
	}
	w, err = s.Writer(t.Context())
	require.NoError(t, err)
	require.NoError(t, w.Commit(set("key", "newer")))
}

// use calls each method of a reader or writer.
func use(r store.Reader) map[string]error {
	errs := map[string]error{}
	_, errs["Get"] = r.Get(store.State, number(1))
	_, errs["GetMany"] = r.GetMany(store.State, [][]byte{number(1), number(2)})
	errs["Scan"] = r.Scan(store.State, store.Range{}, func(_, _ []byte) bool { return true })
	if w, ok := r.(store.Writer); ok {
		errs["Commit"] = w.Commit(set("key", "used"))
		errs["Clear"] = w.Clear(context.Background(), store.State, store.Prefix([]byte("key")))
	}
	return errs
}

// atomicity moves a counter in many keys and both columns, under readers' eyes.
func atomicity(t *testing.T, p place) {
	s, w := p.write(t)
	commit := func(i int) error {
		writes := numbered(20, 0, 0)
		for k := range writes {
			writes[k].Value = number(i)
		}
		return w.Commit(store.Batch{writes, writes})
	}
	require.NoError(t, commit(0))

	var commits atomic.Int64
	var looks errgroup.Group
	for range 2 {
		looks.Go(func() error {
			for commits.Load() < 30 {
				if err := lookWhole(s, int(commits.Load())); err != nil {
					return err
				}
			}
			return nil
		})
	}
	for i := 1; i <= 30; i++ {
		assert.NoError(t, commit(i))
		commits.Store(int64(i))
	}
	require.NoError(t, looks.Wait())
}

func lookWhole(s store.Store, reported int) error {
	snap, err := s.Snapshot()
	if err != nil {
		return err
	}
	defer snap.Close()
	seen := map[string]int{}
	for c := range store.Columns {
		if err := snap.Scan(c, store.Range{}, func(_, value []byte) bool { seen[string(value)]++; return true }); err != nil {
			return err
		}
	}
	for value, n := range seen {
		if n != 40 || value < string(number(reported)) {
			return fmt.Errorf("after commit %d a snapshot holds these values, this often: %x", reported, seen)
		}
	}
	return nil
}

func callsFromAScan(t *testing.T, p place) {
	const n = 5000
	s, w := p.write(t)
	require.NoError(t, w.Commit(store.Batch{store.State: numbered(n, 4, 0)}))
	snap := snapshot(t, s)
	for _, r := range []store.Reader{w, snap} {
		require.NoError(t, r.Scan(store.State, store.Range{End: number(3)}, func(key, value []byte) bool {
			kept := string(key) + string(value)
			for _, inner := range []store.Reader{w, snap, snapshot(t, s)} {
				for name, err := range use(inner) {
					require.NoError(t, err, name)
				}
			}
			return assert.Equal(t, kept, string(key)+string(value))
		}))
	}

	closing := func(closer func() error) func(_, _ []byte) bool {
		return func(key, value []byte) bool {
			return assert.NoError(t, closer()) && assert.Equal(t, key[len(key)-1], value[0])
		}
	}
	assert.ErrorIs(t, snap.Scan(store.State, store.Range{}, closing(snap.Close)), store.ErrClosed)
	assert.Panics(t, func() { _ = w.Scan(store.State, store.Range{}, func(_, _ []byte) bool { panic("yield") }) })
	assert.ErrorIs(t, w.Scan(store.State, store.Range{}, closing(s.Close)), store.ErrClosed)
}

func useAfterClose(t *testing.T, p place) {
	s, w := p.write(t)
	closed, open := snapshot(t, s), snapshot(t, s)
	require.NoError(t, closed.Close())
	for name, err := range use(closed) {
		assert.ErrorIs(t, err, store.ErrClosed, name)
	}
	require.NoError(t, s.Close())
	for _, r := range []store.Reader{w, open, closed} {
		for name, err := range use(r) {
			assert.ErrorIs(t, err, store.ErrClosed, name)
		}
	}
	_, err := s.Snapshot()
	assert.ErrorIs(t, err, store.ErrClosed)
	_, err = s.Writer(t.Context())
	assert.ErrorIs(t, err, store.ErrClosed)
	assert.NoError(t, errors.Join(closed.Close(), open.Close(), s.Close()))
}

func closeDuringUse(t *testing.T, p place) {
	for range 5 {
		s, w := p.write(t)
		require.NoError(t, w.Commit(store.Batch{store.State: numbered(200, 100, 0)}))
		shared := snapshot(t, s)
		var busy, done sync.WaitGroup
		for _, r := range []store.Reader{w, w, shared, shared, snapshot(t, s)} {
			busy.Add(1)
			done.Go(func() {
				notify := sync.OnceFunc(busy.Done)
				for closed := false; !closed; notify() {
					errs := use(r)
					var snap store.Snapshot
					if snap, errs["Snapshot"] = s.Snapshot(); errs["Snapshot"] == nil {
						assert.NoError(t, snap.Close())
					}
					for name, err := range errs {
						if err != nil {
							assert.ErrorIs(t, err, store.ErrClosed, name)
							closed = true
						}
					}
				}
			})
		}
		busy.Wait()
		for _, closer := range []func() error{shared.Close, s.Close, s.Close} {
			done.Go(func() { assert.NoError(t, closer()) })
		}
		done.Wait()
	}
}
