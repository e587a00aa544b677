package steps

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/chainfollow/chainfollow/store"
)

// errInjected is what a write of a faultyStore fails with.
var errInjected = errors.New("the write was made to fail")

// A Fault says which write fails. Its zero value is none.
type Fault struct {
	// Write counts commits, and the clears of a wipe, from 1.
	Write int
	// Landed has the write reach the disk before it reports failure. Without it
	// a commit leaves nothing, and a clear, which is not atomic, does half its job.
	Landed bool
}

func (f Fault) String() string {
	if f.Landed {
		return fmt.Sprintf("commit %d fails after it lands", f.Write)
	}
	return fmt.Sprintf("commit %d fails before it lands", f.Write)
}

// A faultyStore fails writes on demand.
type faultyStore struct {
	store.Store

	mu     sync.Mutex
	fault  Fault
	writes int
}

// arm replaces the fault, and counts writes from zero again. Once the fault has
// struck, every write fails and leaves nothing, until the next arm.
func (f *faultyStore) arm(fault Fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fault, f.writes = fault, 0
}

// count returns how many writes were tried since arm, and whether one failed.
func (f *faultyStore) count() (n int, struck bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.writes, f.fault.Write > 0 && f.writes >= f.fault.Write
}

// landedAnyway reports whether the last write failed only after it had landed.
func (f *faultyStore) landedAnyway() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.fault.Landed && f.writes == f.fault.Write
}

// write calls whole, or torn if the write is the one that fails before it lands.
func (f *faultyStore) write(whole, torn func() error) error {
	f.mu.Lock()
	f.writes++
	n, fault := f.writes, f.fault
	f.mu.Unlock()
	switch {
	case fault.Write == 0 || n < fault.Write:
		return whole()
	case n > fault.Write:
		return errInjected
	case fault.Landed:
		return errors.Join(errInjected, whole())
	default:
		return errors.Join(errInjected, torn())
	}
}

// Writer implements [store.Store].
func (f *faultyStore) Writer(ctx context.Context) (store.Writer, error) {
	w, err := f.Store.Writer(ctx)
	if err != nil {
		return nil, err
	}
	return faultyWriter{w, f}, nil
}

type faultyWriter struct {
	store.Writer
	faults *faultyStore
}

func (w faultyWriter) Commit(b store.Batch) error {
	return w.faults.write(func() error { return w.Writer.Commit(b) }, func() error { return nil })
}

func (w faultyWriter) Clear(ctx context.Context, c store.Column, r store.Range) error {
	return w.faults.write(func() error { return w.Writer.Clear(ctx, c, r) }, func() error {
		var keys []string
		err := w.Scan(c, r, func(key, _ []byte) bool {
			keys = append(keys, string(key))
			return true
		})
		if err != nil || len(keys) < 2 {
			return err
		}
		return w.Writer.Clear(ctx, c, r.Intersect(store.Range{End: []byte(keys[len(keys)/2])}))
	})
}
