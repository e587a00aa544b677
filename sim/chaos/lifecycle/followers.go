package lifecycle

import (
	"context"
	"fmt"
	"time"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/cometindex"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/sim/chaos"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

const (
	followers = 2
	// patience is how long a follower may take to reach the tip.
	patience = time.Minute
)

// A watcher is a follower that runs from the first step to the last.
type watcher struct {
	store     store.Store
	committed chan struct{} // full after a commit that nobody has looked at
	ended     chan struct{}
	err       error // once it has ended
	cancel    context.CancelFunc
}

func watch(ctx context.Context, url string) *watcher {
	w := &watcher{store: memory.New(), committed: make(chan struct{}, 1), ended: make(chan struct{})}
	ctx, w.cancel = context.WithCancel(ctx)
	go func() {
		defer close(w.ended)
		w.err = follow(ctx, w.store, url, follower.Options{OnCommit: func(follower.Commit) {
			select {
			case w.committed <- struct{}{}:
			default:
			}
		}})
	}()
	return w
}

func follow(ctx context.Context, s store.Store, url string, o follower.Options) error {
	source, err := cometbft.New(cometbft.Config{RPC: chain.RPC{URLs: []string{url}}})
	if err != nil {
		return err
	}
	return follower.Follow(ctx, s, cometindex.New(), source, o)
}

func (w *watcher) stop() {
	w.cancel()
	<-w.ended
}

func (w *watcher) await(tip chain.Point) error {
	deadline := time.After(patience)
	for {
		status, err := follower.Inspect(w.store)
		if err != nil || status.Tip == tip {
			return err
		}
		select {
		case <-w.committed:
		case <-w.ended:
			return fmt.Errorf("it has stopped: %w", w.err)
		case <-deadline:
			return fmt.Errorf("it is at %s after %s, and the chain at %s", status.Tip, patience, tip)
		}
	}
}

// compare checks that the stored blocks name the sets of validators in history.
func (w *watcher) compare(history []chain.Hash) error {
	reader, err := follower.NewReader(w.store, cometindex.New())
	if err != nil {
		return err
	}
	return reader.View(func(v *backend.View) error {
		for i, want := range history {
			if b, _ := cometindex.Blocks.Get(v, uint64(i+1)); b.Header.ValidatorsHash != want {
				return fmt.Errorf("the validators of its block %d have the hash %s, not %s", i+1, b.Header.ValidatorsHash, want)
			}
		}
		return nil
	})
}

func (r *run) checkFollowers() error {
	status := r.net.Status()
	for i, w := range r.followers {
		if err := w.await(chain.Point{Slot: uint64(status.Height), Hash: chain.Hash(status.Hash)}); err != nil {
			return r.fail(chaos.Progress, "follower %d: %w", i, err)
		}
		if err := w.compare(r.history); err != nil {
			return r.fail(chaos.State, "follower %d: %w", i, err)
		}
	}
	r.logf("the chain and its followers are at height %d", status.Height)
	return nil
}

// compareDigests holds each follower to one that syncs the finished chain.
func (r *run) compareDigests(ctx context.Context) error {
	clean := memory.New()
	if err := follow(ctx, clean, r.net.URL(), follower.Options{Until: chain.UntilSlot(uint64(len(r.history)))}); err != nil {
		return fmt.Errorf("a clean sync: %w", err)
	}
	want, _, err := follower.Digest(ctx, clean)
	if err != nil {
		return err
	}
	for i, w := range r.followers {
		got, _, err := follower.Digest(ctx, w.store)
		if err != nil {
			return err
		}
		if got != want {
			return r.fail(chaos.State, "follower %d has the digest %.16s, and a clean sync %.16s", i, got, want)
		}
	}
	return nil
}
