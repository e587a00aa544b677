package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/chainfollow/chainfollow/cli/internal/share"
	"github.com/chainfollow/chainfollow/store"
)

// A folder has one writer or any number of readers, and serve is a reader that never
// ends. So a writer that wants the database locks the folder itself, as a signal, and
// serve lets go when it sees that lock. Safety rests on the store's own lock alone.

func folderLock(dir string) *flock.Flock { return flock.New(dir, flock.SetFlag(os.O_RDONLY)) }

// announceWriter asks servers to let go of the database, until done is called.
func (a *app) announceWriter(ctx context.Context) (done func()) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	lock := folderLock(a.db)
	_, _ = lock.TryLockContext(ctx, retryEvery/10) // there may be no folder, or another writer that asks already
	return func() { lock.Close() }
}

func writerAnnounced(dir string) bool {
	lock := folderLock(dir)
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// A yieldingStore reads a folder without keeping a writer out of it. It opens the
// database itself while no writer wants it, and otherwise reads through the follower.
type yieldingStore struct {
	dir, engine string
	open        func() (store.Store, error)
	stop        func()

	mu      sync.Mutex
	current store.Store // nil after it has given way
}

// giveWayToWriters takes over s, which [app.openToRead] has returned.
func (a *app) giveWayToWriters(ctx context.Context, s store.Store) store.Store {
	ctx, cancel := context.WithCancel(ctx)
	y := &yieldingStore{dir: a.db, engine: s.Engine(), current: s, stop: cancel}
	y.open = func() (store.Store, error) { return a.openToRead(ctx) }
	go func() {
		for pause(ctx, 2*retryEvery) == nil {
			if writerAnnounced(y.dir) {
				_ = y.release() // a reader has nothing to lose
			}
		}
	}()
	return y
}

func (y *yieldingStore) Engine() string                               { return y.engine }
func (y *yieldingStore) Writer(context.Context) (store.Writer, error) { return nil, store.ErrReadOnly }

func (y *yieldingStore) Close() error {
	y.stop()
	return y.release()
}

func (y *yieldingStore) release() error {
	y.mu.Lock()
	defer y.mu.Unlock()
	if y.current == nil {
		return nil
	}
	s := y.current
	y.current = nil
	return s.Close()
}

func (y *yieldingStore) Snapshot() (store.Snapshot, error) {
	s, err := y.reach(nil)
	if err != nil {
		return nil, err
	}
	snapshot, err := s.Snapshot()
	if !errors.Is(err, share.ErrNobody) {
		return snapshot, err
	}
	if s, err = y.reach(s); err != nil {
		return nil, err
	}
	return s.Snapshot()
}

// reach returns the store to read from. It opens one if there is none, or only dead,
// whose follower has ended.
func (y *yieldingStore) reach(dead store.Store) (store.Store, error) {
	y.mu.Lock()
	defer y.mu.Unlock()
	if y.current != nil && y.current != dead {
		return y.current, nil
	}
	open := y.open
	if writerAnnounced(y.dir) {
		open = func() (store.Store, error) { return share.Open(y.dir) }
	}
	s, err := open()
	if errors.Is(err, store.ErrLocked) { // by a writer that answers nobody, such as rollback
		err = fmt.Errorf("%w: %w", store.ErrUnavailable, err)
	}
	y.current = s
	return s, err
}
