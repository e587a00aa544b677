package follower_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

// The sleeps in this file are on the virtual clock of package synctest.

type emitter = func(...event) error

// A stream is a source of testChain.
type stream func(ctx context.Context, req chain.Request, emit emitter) error

func (stream) Identity(context.Context) (chain.Identity, error) { return testChain, nil }

func (s stream) Stream(ctx context.Context, req chain.Request, emit emitter) error {
	return s(ctx, req, emit)
}

func follow(t *testing.T, s store.Store, o follower.Options, source stream) error {
	return follower.Follow(t.Context(), s, scripted, source, o)
}

func TestFollowCommitsWhenIdleAndAtTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := memory.New()
		var commits []string
		o := follower.Options{Window: 5, Until: chain.UntilHead(), OnCommit: func(c follower.Commit) {
			commits = append(commits, fmt.Sprint(c.Phase, " ", c.Tip.Slot, " +", c.Blocks, " -", c.RolledBack))
		}}
		require.NoError(t, follow(t, s, o, func(_ context.Context, req chain.Request, emit emitter) error {
			report := req.Report
			req.Report, req.Log = nil, nil
			require.Equal(t, chain.Request{Chain: testChain, Points: []chain.Point{{}}, Window: 5, Until: chain.UntilHead()}, req)
			commits = nil
			restored := grow(chain.Point{}, deep, "a+1", "a+2")
			require.NoError(t, emit(restored[0]))
			time.Sleep(50 * time.Millisecond)
			require.NoError(t, emit(restored[1]))
			time.Sleep(300 * time.Millisecond)
			fork := restored[1].Point()
			followed := grow(fork, 0, "a+3", "a+4")
			report(chain.Health{Head: 100})
			require.NoError(t, emit(followed[0]))
			time.Sleep(50 * time.Millisecond)
			report(chain.Health{Head: 5})
			require.NoError(t, emit(followed[1]))
			time.Sleep(5 * time.Millisecond)
			require.Equal(t, uint64(4), statusOf(t, s).Tip.Slot)
			return emit(slices.Concat([]event{chain.RollBack[string](fork)}, grow(fork, 0, "a+5"))...)
		}))
		require.Equal(t, []string{"restoring 2 +2 -0", "following 4 +2 -0", "following 2 +0 -2", "following 3 +1 -0"}, commits)
		require.Equal(t, rows{"a": "125"}, stateOf(t, open(t, s, 0)))
	})
}

func TestRestoredBlocksCommitApartFromFollowedOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var blocks []int
		o := follower.Options{OnCommit: func(c follower.Commit) { blocks = append(blocks, c.Blocks) }}
		require.NoError(t, follow(t, memory.New(), o, func(_ context.Context, _ chain.Request, emit emitter) error {
			events := grow(chain.Point{}, deep, "a+1", "a+2", "a+3")
			blocks, events[2].Ahead = nil, 0
			return emit(events...)
		}))
		require.Equal(t, []int{2, 1}, blocks)
	})
}

// A kill in a long restoration loses a second or two, even inside one emit.
func TestFollowCommitsEverySecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := backend.New(kvSchema, func(*backend.Tx, chain.Block[string]) error {
			time.Sleep(301 * time.Millisecond)
			return nil
		})
		var tips []uint64
		o := follower.Options{OnCommit: func(c follower.Commit) { tips = append(tips, c.Tip.Slot) }}
		require.NoError(t, follower.Follow(t.Context(), memory.New(), slow, stream(func(_ context.Context, _ chain.Request, emit emitter) error {
			return emit(grow(chain.Point{}, deep, make([]string, 9)...)...)
		}), o))
		require.Equal(t, []uint64{0, 4, 7, 9}, tips)
	})
}

func TestBlocksRunBesideACommitAndShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &spy{Store: memory.New()}
		var blocks []int
		o := follower.Options{OnCommit: func(c follower.Commit) { blocks = append(blocks, c.Blocks) }}
		require.NoError(t, follow(t, s, o, func(_ context.Context, _ chain.Request, emit emitter) error {
			blocks, s.write = nil, func(_ int64, _ store.Batch, land func() error) error {
				time.Sleep(100 * time.Millisecond)
				return land()
			}
			start := time.Now()
			for _, e := range grow(chain.Point{}, 0, "a+1", "a+2", "a+3", "a+4") {
				require.NoError(t, emit(e))
				time.Sleep(10 * time.Millisecond)
			}
			require.Equal(t, 40*time.Millisecond, time.Since(start))
			time.Sleep(200 * time.Millisecond)
			require.Equal(t, uint64(4), statusOf(t, s).Tip.Slot)
			return nil
		}))
		require.Equal(t, []int{1, 3}, blocks)
	})
}

func TestFollowKeepsWhatCameBeforeAStop(t *testing.T) {
	s := memory.New()
	ctx, cancel := context.WithCancel(t.Context())
	events := grow(chain.Point{}, deep, "a+1", "a+2", "a+3 fail")
	err := follower.Follow(ctx, s, scripted, stream(func(_ context.Context, _ chain.Request, emit emitter) error {
		require.NoError(t, emit(events[0]))
		cancel()
		return emit(events[1])
	}), follower.Options{})
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, events[0].Point(), statusOf(t, s).Tip)

	require.ErrorIs(t, follow(t, s, follower.Options{}, func(_ context.Context, _ chain.Request, emit emitter) error {
		return emit(events[1:]...)
	}), errBackend)
	require.Equal(t, events[1].Point(), statusOf(t, s).Tip)
}

func TestAFailedCommitStopsAnIdleFollower(t *testing.T) {
	s := &spy{Store: memory.New()}
	var reported chain.Point
	o := follower.Options{OnCommit: func(c follower.Commit) { reported = c.Tip }}
	err := follow(t, s, o, func(ctx context.Context, _ chain.Request, emit emitter) error {
		s.failAt(1, false)
		require.NoError(t, emit(grow(chain.Point{}, 0, "a=1")...))
		<-ctx.Done()
		return ctx.Err()
	})
	require.ErrorIs(t, err, errDisk)
	require.NotErrorIs(t, err, context.Canceled)
	require.Zero(t, reported)
}

func TestADeepForkWipesOnlyWhenAskedAndSafe(t *testing.T) {
	s := memory.New()
	r := open(t, s, 2)
	require.NoError(t, r.Bind(testChain))
	extend(t, r, 0, "old=1", "", "")
	before := bytesOf(t, s)
	forked := func(unsafe error) stream {
		return func(_ context.Context, req chain.Request, emit emitter) error {
			if oldest := req.Points[len(req.Points)-1]; !oldest.IsOrigin() {
				return &chain.DeepForkError{Oldest: oldest, MayResync: unsafe == nil, NoResync: unsafe}
			}
			return emit(grow(chain.Point{}, 0, "new=1")...)
		}
	}
	var fork *chain.DeepForkError
	require.ErrorAs(t, follow(t, s, follower.Options{}, forked(nil)), &fork)
	err := follow(t, s, follower.Options{Resync: true}, forked(errors.New("the endpoints disagree")))
	require.ErrorAs(t, err, &fork)
	require.ErrorContains(t, err, "the endpoints disagree")
	require.Equal(t, before, bytesOf(t, s))

	require.NoError(t, follow(t, s, follower.Options{Resync: true}, forked(nil)))
	require.Equal(t, rows{"new": "1"}, stateOf(t, open(t, s, 0)))
	require.Equal(t, testChain, statusOf(t, s).Chain)
}

func TestTheWrongChainPrunesNothing(t *testing.T) {
	s := memory.New()
	r := open(t, s, 5)
	require.NoError(t, r.Bind(chain.Identity{Kind: "test", ID: "two"}))
	extend(t, r, 0, "", "", "")
	before := bytesOf(t, s)
	require.ErrorIs(t, follow(t, s, follower.Options{Window: 1, Resync: true}, nil), follower.ErrWrongDatabase)
	require.Equal(t, before, bytesOf(t, s))
}

// leased is a remote database whose writer is somebody else at first.
type leased struct {
	store.Store
	until time.Time
}

func (l leased) Writer(ctx context.Context) (store.Writer, error) {
	if time.Now().Before(l.until) {
		return nil, store.ErrLocked
	}
	return l.Store.Writer(ctx)
}

func TestFollowStandsByAndRereadsTheCursorAfterAnUnknownOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &spy{Store: memory.New()}
		s.write = func(n int64, _ store.Batch, land func() error) error {
			if err := land(); err != nil || n != 2 {
				return err
			}
			return store.ErrUnavailable
		}
		events := grow(chain.Point{}, 0, "a+1", "a+2")
		var reasons []error
		o := follower.Options{OnHealth: func(h chain.Health) {
			if h.Err != nil {
				require.Zero(t, h.Head, "the head of an earlier stream is out of date")
			}
			reasons = append(reasons, h.Err)
		}}
		require.NoError(t, follow(t, leased{s, time.Now().Add(time.Minute)}, o, func(_ context.Context, req chain.Request, emit emitter) error {
			if req.Points[0].IsOrigin() {
				req.Report(chain.Health{Head: 1})
			}
			return emit(events[req.Points[0].Slot])
		}))
		require.ErrorIs(t, reasons[0], store.ErrLocked)
		require.ErrorIs(t, reasons[len(reasons)-2], store.ErrUnavailable)
		require.NoError(t, reasons[len(reasons)-1])
		require.Equal(t, rows{"a": "12"}, stateOf(t, open(t, s, 0)))
	})
}

// late is a source whose node is down at first.
type late struct {
	stream
	until time.Time
	err   error
}

func (l late) Identity(context.Context) (chain.Identity, error) {
	if time.Now().Before(l.until) {
		return chain.Identity{}, l.err
	}
	return testChain, nil
}

func TestOnlyARestartWaitsForItsNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, down := memory.New(), errors.New("connection refused")
		run := func(o follower.Options, err error) error {
			done := func(context.Context, chain.Request, emitter) error { return nil }
			return follower.Follow(t.Context(), s, scripted, late{done, time.Now().Add(time.Hour), err}, o)
		}
		require.ErrorIs(t, run(follower.Options{}, down), down)
		require.Empty(t, bytesOf(t, s))
		require.NoError(t, open(t, s, 5).Bind(testChain))
		require.ErrorIs(t, run(follower.Options{Until: chain.UntilHead()}, down), down)
		require.ErrorIs(t, run(follower.Options{}, chain.Fatal(down)), down)
		require.NoError(t, run(follower.Options{}, down))
	})
}

func TestAGenesisRunsBesideItsCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rows atomic.Int64
		overlaps := 0
		s := &spy{Store: memory.New(), write: func(_ int64, _ store.Batch, land func() error) error {
			before := rows.Load()
			time.Sleep(100 * time.Millisecond)
			if rows.Load() > before {
				overlaps++
			}
			return land()
		}}
		b := slowGenesis{scripted, &rows}
		var o observer
		options := o.options()
		options.Memory = 40_000
		require.NoError(t, follower.Follow(t.Context(), s, b, threeBlocks, options))
		require.Greater(t, overlaps, 3)
		require.Empty(t, o.log.String(), "it is long, but not stuck")
	})
}

type slowGenesis struct {
	backend.Backend[string]
	rows *atomic.Int64
}

func (g slowGenesis) Genesis(_ context.Context, tx *backend.Tx) error {
	for g.rows.Load() < 1000 {
		time.Sleep(10 * time.Millisecond)
		kv.Put(tx, fmt.Sprint(g.rows.Add(1)), "value")
	}
	return nil
}

func TestRollbacksAndWipesAreLogged(t *testing.T) {
	var o observer
	options, streams := o.options(), 0
	options.Resync, options.Memory = true, 1
	require.NoError(t, follow(t, memory.New(), options, func(_ context.Context, _ chain.Request, emit emitter) error {
		if streams++; streams > 1 {
			return nil
		}
		events := grow(chain.Point{}, 0, "a=1", "a=2", "a=3")
		return errors.Join(emit(append(events, chain.RollBack[string](events[0].Point()))...), &chain.DeepForkError{MayResync: true})
	}))
	require.Regexp(t, `^.*INFO msg="rolled back" blocks=2 .*\n.*WARN msg="wiping the database to resync".*\n$`, o.log.String())
}
