package main

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
)

// An indexer commits each block by itself.
type indexer interface {
	apply(*chain.Event[work]) error
	digest() (string, error)
	close()
}

// A place opens a new database for a side.
type place func(ctx context.Context, dir string) (store.Store, error)

func folderOf(e store.Engine) place {
	return func(ctx context.Context, dir string) (store.Store, error) {
		return store.Open(ctx, dir, store.Create, e)
	}
}

// A queue is a source whose blocks are all waiting, in runs as a node gives them.
type queue iter.Seq[[]chain.Event[work]]

const blocksPerRun = 64

func queueOf(events []chain.Event[work]) queue { return queue(slices.Chunk(events, blocksPerRun)) }

func (queue) Identity(context.Context) (chain.Identity, error) {
	return chain.Identity{Kind: "bench", ID: "bench"}, nil
}

func (q queue) Stream(_ context.Context, _ chain.Request, emit func(...chain.Event[work]) error) error {
	for run := range q {
		if err := emit(run...); err != nil {
			return err
		}
	}
	return nil
}

// followed is chainfollow with its defaults, timed until all is committed.
func followed(open place, q queue, blocks int) side {
	return func(ctx context.Context, dir string) (outcome, error) {
		db, err := open(ctx, dir)
		if err != nil {
			return outcome{}, err
		}
		defer db.Close()
		start := time.Now()
		if err := follower.Follow(ctx, db, worker, q, follower.Options{}); err != nil {
			return outcome{}, err
		}
		speed := rate(blocks, "blocks", time.Since(start))
		digest, _, err := follower.Digest(ctx, db)
		return outcome{digest, []figure{speed}}, err
	}
}

// stepped gives an indexer one block at a time. With latency it also reports
// how long a block takes.
func stepped(open func(ctx context.Context, dir string) (indexer, error), q queue, latency bool) side {
	return func(ctx context.Context, dir string) (outcome, error) {
		ix, err := open(ctx, dir)
		if err != nil {
			return outcome{}, err
		}
		defer ix.close()
		var took []time.Duration
		start := time.Now()
		for run := range q {
			for i := range run {
				before := time.Now()
				if err := ix.apply(&run[i]); err != nil {
					return outcome{}, err
				}
				took = append(took, time.Since(before))
			}
		}
		figures := []figure{rate(len(took), "blocks", time.Since(start))}
		if slices.Sort(took); latency {
			figures = append(figures, elapsed("p50", took[len(took)/2]), elapsed("p99", took[len(took)*99/100]))
		}
		digest, err := ix.digest()
		return outcome{digest, figures}, err
	}
}

func baseline(sync bool) func(context.Context, string) (indexer, error) {
	return func(_ context.Context, dir string) (indexer, error) { return openHandWritten(dir, sync) }
}

// A running is a Runner as an indexer.
type running struct {
	*follower.Runner[work]
	db store.Store
}

func (p place) run(ctx context.Context, dir string) (running, error) {
	db, err := p(ctx, dir)
	if err != nil {
		return running{}, err
	}
	r, err := follower.Open(ctx, db, worker, follower.Config{})
	if err != nil {
		db.Close()
	}
	return running{r, db}, err
}

func (p place) indexer(ctx context.Context, dir string) (indexer, error) { return p.run(ctx, dir) }

func (r running) apply(e *chain.Event[work]) error { return r.Apply(*e) }
func (r running) close()                           { r.db.Close() }

func (r running) digest() (string, error) {
	digest, _, err := follower.Digest(context.Background(), r.db)
	return digest, err
}
