package follower_test

import (
	"context"
	"errors"
	"fmt"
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

// hooked calls hook with the name of each of its methods.
type hooked struct {
	backend.Backend[string]
	hook func(method string) error
}

func (h hooked) Genesis(context.Context, *backend.Tx) error { return h.hook("Genesis") }
func (h hooked) Init(*backend.View, backend.Phase) error    { return h.hook("Init") }

func (h hooked) Restore(tx *backend.Tx, b chain.Block[string]) error {
	return errors.Join(h.Apply(tx, b), h.hook(fmt.Sprint("Restore ", b.Slot)))
}

func (h hooked) Follow(tx *backend.Tx, b chain.Block[string]) ([]byte, error) {
	old, _ := kv.Get(tx, "a")
	return []byte(old), errors.Join(h.Apply(tx, b), h.hook(fmt.Sprint("Follow ", b.Slot)))
}

func (h hooked) ApplyInverse(tx *backend.Tx, old []byte) error {
	kv.Put(tx, "a", string(old))
	return h.hook("ApplyInverse")
}

// threeBlocks restores two blocks and follows one. It hides what emit returns.
var threeBlocks = stream(func(_ context.Context, _ chain.Request, emit emitter) error {
	events := grow(chain.Point{}, deep, "a+1", "a+2", "a+3")
	events[2].Ahead = 0
	_ = emit(events...)
	return nil
})

// misleading are the errors that mean something to a follower, from the right place.
var misleading = []error{store.ErrLocked, store.ErrUnavailable, context.Canceled, &chain.DeepForkError{MayResync: true}}

// followBriefly gives up after a virtual minute, so that endless retries fail a test.
func followBriefly(t *testing.T, s store.Store, b backend.Backend[string], source chain.Source[string]) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return follower.Follow(ctx, s, b, source, follower.Options{Window: 2, Resync: true})
}

func TestABackendsErrorStopsTheFollowerWhateverItWraps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, method := range []string{"Genesis", "Init", "Restore 2", "Follow 3", "ApplyInverse"} {
			for _, cause := range misleading {
				calls := 0
				err := followBriefly(t, memory.New(), hooked{scripted, func(called string) error {
					if called != method {
						return nil
					}
					calls++
					time.Sleep(time.Second)
					return fmt.Errorf("mine: %w", cause)
				}}, threeBlocks)
				require.ErrorIs(t, err, cause, method)
				require.ErrorAs(t, err, new(*follower.BackendError), method)
				require.Equal(t, 1, calls, method)
			}
		}
	})
}

// unwritable is a value whose encoding fails with the error of a store.
type unwritable struct{}

func (unwritable) MarshalBinary() ([]byte, error) { return nil, store.ErrUnavailable }
func (*unwritable) UnmarshalBinary([]byte) error  { return nil }

func TestATablesErrorIsTheStoresOnlyIfItCameFromThere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := backend.NewTable("t", backend.String, backend.Struct[struct{ U unwritable }]())
		b := backend.New(backend.Schema{Name: "t", Tables: backend.Tables(table)}, func(tx *backend.Tx, _ chain.Block[string]) error {
			table.Put(tx, "k", struct{ U unwritable }{})
			return nil
		})
		require.ErrorAs(t, followBriefly(t, memory.New(), b, threeBlocks), new(*follower.BackendError))

		s := &spy{Store: memory.New()}
		open(t, s, 2)
		streams := 0
		require.NoError(t, followBriefly(t, s, scripted, stream(func(ctx context.Context, req chain.Request, emit emitter) error {
			if streams++; streams == 1 {
				s.readFail = store.ErrUnavailable
				defer func() { s.readFail = nil }()
			}
			return threeBlocks(ctx, req, emit)
		})))
		require.Equal(t, rows{"a": "123"}, stateOf(t, open(t, s, 0)))
	})
}

func TestASourcesErrorIsNotTheStores(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, cause := range misleading[:2] {
			require.ErrorIs(t, followBriefly(t, memory.New(), scripted, late{nil, time.Now().Add(time.Hour), cause}), cause)
			var health chain.Health
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			require.ErrorIs(t, follower.Follow(ctx, memory.New(), scripted, stream(func(_ context.Context, req chain.Request, _ emitter) error {
				req.Report(chain.Health{Err: cause})
				return cause
			}), follower.Options{OnHealth: func(h chain.Health) { health = h }}), cause)
			require.EqualError(t, health.Err, cause.Error())
			require.NotErrorIs(t, health.Err, cause)
		}
	})
}

func TestAWipeNeedsLeaveAndCannotRepeat(t *testing.T) {
	leave := chain.DeepForkError{MayResync: true}
	for want, c := range map[string]struct {
		fork    chain.DeepForkError
		lengths []int // of each stream before its fork
	}{
		"does not allow one":    {chain.DeepForkError{}, []int{5}},
		"the disk fails":        {chain.DeepForkError{MayResync: true, NoResync: errDisk}, []int{5}},
		"holds no block":        {leave, []int{0}},
		"at 5 (353a), has not":  {leave, []int{5, 5}},
		"at 6 (363a), has not ": {leave, []int{5, 6, 4}},
	} {
		s, streams := memory.New(), 0
		err := followBriefly(t, s, scripted, stream(func(_ context.Context, _ chain.Request, emit emitter) error {
			require.Less(t, streams, len(c.lengths), want)
			streams++
			return errors.Join(emit(grow(chain.Point{}, 0, make([]string, c.lengths[streams-1])...)...), &c.fork)
		}))
		require.ErrorContains(t, err, want)
		require.Len(t, c.lengths, streams)
		require.Equal(t, uint64(c.lengths[streams-1]), statusOf(t, s).Tip.Slot)
	}
}

func TestAResyncKeepsTheIdentityThroughAKillAtAnyStep(t *testing.T) {
	b, o := seeded{scripted, 50}, follower.Options{Window: 1, Memory: 20_000, Resync: true}
	forking := stream(func(_ context.Context, req chain.Request, _ emitter) error {
		if req.Points[0].IsOrigin() {
			return nil
		}
		return &chain.DeepForkError{MayResync: true}
	})
	other := kvSchema
	other.Settings = "other"
	for n := int64(2); ; n++ {
		s := &spy{Store: memory.New()}
		require.NoError(t, follower.Follow(t.Context(), s, b, threeBlocks, o))
		want := statusOf(t, s).Identity
		s.failAt(n/2, n%2 == 1)
		if follower.Follow(t.Context(), s, b, forking, o) == nil {
			require.Greater(t, n/2, int64(5), "the wipe, and a genesis of several commits")
			return
		}
		s.write = nil
		require.Equal(t, want, statusOf(t, s).Identity)
		_, err := follower.Open(t.Context(), s, backend.New(other, scripted.Apply), follower.Config{})
		require.ErrorIs(t, err, follower.ErrWrongDatabase)
		src := memory.New()
		open(t, src, 1)
		_, err = follower.Copy(t.Context(), s, src)
		require.ErrorContains(t, err, "holds a state already")

		require.NoError(t, follower.Follow(t.Context(), s, b, forking, o))
		require.Equal(t, follower.Status{Phase: backend.Restoring, Window: 1, Identity: want}, statusOf(t, s))
		require.Len(t, stateOf(t, open(t, s, 0)), 51)
	}
}

func TestAForkAfterABackendsErrorWipesNothing(t *testing.T) {
	s := memory.New()
	require.ErrorIs(t, followBriefly(t, s, scripted, stream(func(_ context.Context, _ chain.Request, emit emitter) error {
		_ = emit(grow(chain.Point{}, 0, "a=1", "fail")...)
		return &chain.DeepForkError{MayResync: true}
	})), errBackend)
	require.Equal(t, uint64(1), statusOf(t, s).Tip.Slot)
}

func TestAStopIsReportedUnlessItsLastCommitFails(t *testing.T) {
	for _, want := range []error{context.Canceled, errDisk} {
		synctest.Test(t, func(t *testing.T) {
			s := &spy{Store: memory.New()}
			ctx, cancel := context.WithCancel(t.Context())
			err := follower.Follow(ctx, s, scripted, stream(func(_ context.Context, _ chain.Request, emit emitter) error {
				events := grow(chain.Point{}, deep, "a+1", "a+2")
				require.NoError(t, emit(events[0]))
				if errors.Is(want, errDisk) {
					s.failAt(1, false)
				}
				cancel()
				_ = emit(events[1])
				return nil
			}), follower.Options{})
			require.ErrorIs(t, err, want)
			require.Equal(t, errors.Is(want, context.Canceled), errors.Is(err, context.Canceled))
		})
	}
}
