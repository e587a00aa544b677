package follower_test

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

// An observer keeps a follower's log and its latest health.
type observer struct {
	mu     sync.Mutex
	log    strings.Builder
	health chain.Health
}

func (o *observer) options() follower.Options {
	return follower.Options{Log: slog.New(slog.NewTextHandler(&o.log, nil)), OnHealth: func(h chain.Health) {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.health = h
	}}
}

// after returns the health once some virtual time has passed.
func (o *observer) after(d time.Duration) chain.Health {
	time.Sleep(d)
	synctest.Wait()
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.health
}

// idling is threeBlocks from a healthy node, whose chain then stands still.
var idling = stream(func(ctx context.Context, req chain.Request, emit emitter) error {
	req.Report(chain.Health{Head: 3})
	if req.Points[0].IsOrigin() {
		_ = threeBlocks(ctx, req, emit)
	}
	<-ctx.Done()
	return ctx.Err()
})

// inBackground runs follow until the function that it returns is called.
func inBackground(t *testing.T, follow func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- follow(ctx) }()
	return func() {
		cancel()
		require.ErrorIs(t, <-ended, context.Canceled)
	}
}

func TestAStuckFollowerSaysWhereAndIsUnhealthy(t *testing.T) {
	for where, want := range map[string]string{
		"Genesis": "starting the backend at origin", "Init": "starting the backend at origin",
		"Restore 2": "applying block 2 ", "Follow 3": "applying block 3 ", "write 3": "the commit at 3 ",
		"write 4": "checking the database at 3 ",
	} {
		synctest.Test(t, func(t *testing.T) {
			var o observer
			var once sync.Once
			hook := func(method string) error {
				if method == where {
					once.Do(func() { time.Sleep(time.Minute) })
				}
				return nil
			}
			s := &spy{Store: memory.New(), write: func(n int64, _ store.Batch, land func() error) error {
				_ = hook(fmt.Sprint("write ", n))
				return land()
			}}
			stop := inBackground(t, func(ctx context.Context) error {
				return follower.Follow(ctx, s, hooked{scripted, hook}, idling, o.options())
			})
			require.NoError(t, o.after(5*time.Second).Err, where)
			require.ErrorContains(t, o.after(2*time.Second).Err, want)
			require.Equal(t, chain.Health{Head: 3}, o.after(2*time.Minute))
			stop()
			require.Equal(t, 1, strings.Count(o.log.String(), `level=WARN msg=stuck reason="`+want), o.log.String())
			require.Contains(t, o.log.String(), "no longer stuck")
		})
	}
}

func TestGoexitInABackendIsAnError(t *testing.T) {
	for where, c := range map[string]struct{ want, kept string }{
		"Genesis":      {"starting the backend", ""},
		"Init":         {"starting the backend", ""},
		"Restore 2":    {"applying block 2 ", "1"},
		"Follow 3":     {"applying block 3 ", "12"},
		"ApplyInverse": {"applying block 3 ", "12"},
	} {
		s, returned := memory.New(), make(chan error)
		go func() {
			defer close(returned)
			returned <- follower.Follow(t.Context(), s, hooked{scripted, func(method string) error {
				if method == where {
					runtime.Goexit()
				}
				return nil
			}}, idling, follower.Options{})
		}()
		require.ErrorContains(t, <-returned, "runtime.Goexit was called while "+c.want)
		require.Equal(t, c.kept, stateOf(t, open(t, s, 0))["a"], where)
	}
}

func TestAnIdleFollowerNoticesThatItIsNoLongerTheWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := memory.New()
		time.AfterFunc(30*time.Second+time.Millisecond, func() { open(t, s, 0) })
		require.ErrorIs(t, followBriefly(t, s, scripted, idling), store.ErrFenced)
	})
}

func TestAFollowerWhoseCommitsKeepFailingIsNeverHealthy(t *testing.T) {
	for _, landed := range []bool{false, true} { // if so, it has nothing left to commit
		synctest.Test(t, func(t *testing.T) {
			var o observer
			s, mended := &spy{Store: memory.New()}, time.Now().Add(time.Minute)
			require.NoError(t, open(t, s, 0).Bind(testChain))
			s.write = func(_ int64, b store.Batch, land func() error) error {
				if time.Now().After(mended) || len(b[store.State]) == 0 && statusOf(t, s).Tip.IsOrigin() {
					return land()
				}
				if landed {
					_ = land()
				}
				time.Sleep(2 * time.Second)
				return store.ErrUnavailable
			}
			source := stream(func(ctx context.Context, req chain.Request, emit emitter) error {
				req.Report(chain.Health{Head: 1})
				time.Sleep(1500 * time.Millisecond)
				if req.Points[0].IsOrigin() {
					_ = emit(grow(chain.Point{}, 0, "a=1")...)
				}
				<-ctx.Done()
				return ctx.Err()
			})
			defer inBackground(t, func(ctx context.Context) error { return follower.Follow(ctx, s, scripted, source, o.options()) })()
			time.Sleep(4 * time.Second)
			for time.Now().Before(mended) {
				require.ErrorIs(t, o.after(100*time.Millisecond).Err, store.ErrUnavailable)
			}
			require.Equal(t, chain.Health{Head: 1}, o.after(10*time.Second))
		})
	}
}

func TestAFollowerThatCommitsIsHealthyAgainBeforeItCatchesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var o observer
		s := &spy{Store: memory.New(), write: func(n int64, _ store.Batch, land func() error) error {
			if n == 1 {
				return store.ErrUnavailable
			}
			return land()
		}}
		defer inBackground(t, func(ctx context.Context) error {
			return follower.Follow(ctx, s, scripted, stream(func(ctx context.Context, req chain.Request, emit emitter) error {
				req.Report(chain.Health{Head: 100})
				time.Sleep(10 * time.Second)
				_ = threeBlocks(ctx, req, emit)
				<-ctx.Done()
				return ctx.Err()
			}), o.options())
		})()
		require.ErrorIs(t, o.after(9*time.Second).Err, store.ErrUnavailable)
		require.Equal(t, chain.Health{Head: 100}, o.after(3*time.Second))
	})
}

func TestAStandbyIsHealthyAsSoonAsItTakesOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var o observer
		require.NoError(t, follow(t, leased{memory.New(), time.Now().Add(time.Minute)}, o.options(), func(_ context.Context, req chain.Request, _ emitter) error {
			req.Report(chain.Health{Head: 100})
			require.Equal(t, chain.Health{Head: 100}, o.after(0))
			return nil
		}))
		require.Regexp(t, `^.*WARN msg="standing by".*\n.*INFO msg="no longer standing by"\n$`, o.log.String())
	})
}
