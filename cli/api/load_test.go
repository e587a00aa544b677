package api_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/cli/api"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/pebble"
)

const readers = 64

func startOnDisk(t testing.TB, window int) *server {
	db, err := store.Open(t.Context(), t.TempDir(), store.Create, pebble.Engine())
	require.NoError(t, err)
	return startOn(t, db, window, api.Config{Limits: api.Limits{Timeout: patience}})
}

func word(n int) string { return fmt.Sprintf("w%06d", n) }

// A forker forks a server's chain, and keeps the words of every point in a plain map.
type forker struct {
	*server
	random *rand.Rand
	states sync.Map // chain.Point to map[string]string
	newest atomic.Pointer[chain.Point]
}

const forkedWords = 24

func (f *forker) state(p chain.Point) (map[string]string, bool) {
	stored, _ := f.states.Load(p)
	state, ok := stored.(map[string]string)
	return state, ok || p.IsOrigin()
}

func (f *forker) grow() {
	set, deleted, value := word(f.random.IntN(forkedWords)), word(f.random.IntN(forkedWords)), strconv.Itoa(f.blocks)
	block := f.next(f.Tip().Slot+1+f.random.Uint64N(2), func(tx *backend.Tx) {
		words.Delete(tx, deleted)
		put(value, set, word(0))(tx)
	})
	parent, _ := f.state(f.Tip())
	state := map[string]string{}
	maps.Copy(state, parent)
	delete(state, deleted)
	state[set], state[word(0)] = value, value
	f.states.Store(block.Point(), state)
	require.NoError(f, f.Apply(chain.Forward(block, f.Tip().Hash, 0)))
	f.newest.Store(new(block.Point()))
}

// read walks the table, or reads one row, and returns what came of it.
func (f *forker) read(random *rand.Rand, replies *atomic.Int64) (outcome string, err error) {
	newest := *f.newest.Load()
	at := []string{"", "confirmations=" + strconv.Itoa(random.IntN(9)), "at=" + text(newest), fmt.Sprint("at=", newest.Slot-2)}[random.IntN(4)]
	ask := func(target string) (a answer, err error) {
		response, body, err := f.fetch(target + "&" + at)
		if err != nil {
			return a, err
		}
		replies.Add(1)
		a.status, a.body = response.StatusCode, string(body)
		return a, json.Unmarshal(body, &a)
	}
	key, got := word(random.IntN(forkedWords)), map[string]string{}
	target, whole := "/tables/words/row?key="+key, random.IntN(2) == 0
	if whole {
		target = "/tables/words/rows?limit=5"
	}
	first, err := ask(target)
	for a := first; ; a, err = ask(target + "&page=" + a.Next) {
		switch {
		case err != nil:
			return "", err
		case a.status == http.StatusConflict || a.status == http.StatusGone:
			return a.Error.Code, nil
		case a.status != http.StatusOK && a.status != http.StatusNotFound, a.Point != first.Point:
			return "", fmt.Errorf("after a reply at %s: %s", first.Point, a.body)
		case a.Value != nil:
			got[strconv.Quote(key)] = string(a.Value)
		}
		for _, row := range a.Rows {
			got[string(row.Key)] = string(row.Value)
		}
		if a.Next == "" {
			break
		}
	}
	state, known := f.state(first.Point)
	want := map[string]string{}
	for k, v := range state {
		if whole || k == key {
			want[strconv.Quote(k)] = strconv.Quote(v)
		}
	}
	if !known || !maps.Equal(want, got) {
		return "", fmt.Errorf("%s&%s at %s gave %v, not %v", target, at, first.Point, got, want)
	}
	return "equal", nil
}

// watch checks that the events of a stream link up, until they reach the end.
func watch(l listener, end *atomic.Pointer[chain.Point]) error {
	points := []chain.Point{{}}
	for last := end.Load(); last == nil || points[len(points)-1] != *last; last = end.Load() {
		switch e := l.next(); {
		case e.kind == "forward" && e.Parent == points[len(points)-1].Hash:
			points = append(points, e.Point)
		case e.kind == "rollback" && slices.Contains(points, e.Point):
			points = points[:slices.Index(points, e.Point)+1]
		case e.kind != "":
			return fmt.Errorf("%s %s does not follow %s", e.kind, e.data, points[len(points)-1])
		}
	}
	return nil
}

func TestEveryReplyEqualsTheModelThroughForks(t *testing.T) {
	forks := testsize.Pick(100, 1000)
	f := &forker{server: startOnDisk(t, 10*forks), random: rand.New(rand.NewPCG(1, 1))}
	for range 20 {
		f.grow()
	}
	var (
		replies  atomic.Int64
		end      atomic.Pointer[chain.Point]
		mu       sync.Mutex
		outcomes = map[string]int{}
	)
	clients, ctx := errgroup.WithContext(t.Context())
	stream := f.listen("from=origin", "")
	clients.Go(func() error { return watch(stream, &end) })
	for i := range uint64(readers) {
		clients.Go(func() error {
			for random := rand.New(rand.NewPCG(2, i)); end.Load() == nil; {
				outcome, err := f.read(random, &replies)
				if err != nil {
					return err
				}
				mu.Lock()
				outcomes[outcome]++
				mu.Unlock()
			}
			return nil
		})
	}
	for fork := 0; fork < forks && ctx.Err() == nil; fork++ {
		depth := 1 + f.random.IntN(5)
		require.NoError(t, f.RollBack(f.Points()[depth]))
		for range depth + f.random.IntN(2) {
			f.grow()
		}
		require.Eventually(t, func() bool { return replies.Load() > int64(fork*readers) || ctx.Err() != nil }, patience, often)
	}
	last := f.next(f.Tip().Slot+1, put(""))
	state, _ := f.state(f.Tip())
	f.states.Store(last.Point(), state)
	end.Store(new(last.Point()))
	require.NoError(t, f.Apply(chain.Forward(last, f.Tip().Hash, 0)))
	require.NoError(t, clients.Wait())

	t.Logf("%d forks, %d replies: %v", forks, replies.Load(), outcomes)
	assert.Greater(t, outcomes["equal"], forks)
	assert.Positive(t, outcomes["not_held"], "no reader met a fork")
}

// BenchmarkReadsBesideAFollower has 64 clients ask as fast as they can, over
// loopback and in this process, while a follower commits a block of 100 writes to
// 100,000 rows every 20 ms and forks at every tenth. It reports how long a block
// takes to apply and commit, alone and under that load.
func BenchmarkReadsBesideAFollower(b *testing.B) {
	const rows = 100_000
	for _, load := range []struct{ name, target string }{
		{"row", "/tables/words/row?key="},
		{"page of 100", "/tables/words/rows?from="},
		{"row 6 blocks back", "/tables/words/row?confirmations=6&key="},
	} {
		b.Run(load.name, func(b *testing.B) {
			s := startOnDisk(b, 1000)
			s.restore(func(tx *backend.Tx) {
				for n := range rows {
					words.Put(tx, word(n), word(n))
				}
			})
			follow := func(ctx context.Context, most int) (took []time.Duration) {
				pace := time.NewTicker(20 * time.Millisecond)
				defer pace.Stop()
				for ; len(took) < most && (len(took) == 0 || ctx.Err() == nil); <-pace.C {
					if len(took)%10 == 9 {
						require.NoError(b, s.RollBack(s.Points()[2]))
					}
					began := time.Now()
					s.follow(func(tx *backend.Tx) {
						for range 100 {
							words.Put(tx, word(rand.IntN(rows)), word(s.blocks))
						}
					})
					took = append(took, time.Since(began))
				}
				return took
			}
			alone := follow(b.Context(), 100)

			b.ResetTimer()
			var asked atomic.Int64
			replies := make([]time.Duration, b.N)
			clients, ctx := errgroup.WithContext(b.Context())
			for range readers {
				clients.Go(func() error {
					for n := asked.Add(1); n <= int64(b.N); n = asked.Add(1) {
						began := time.Now()
						response, body, err := s.fetch(load.target + word(rand.IntN(rows)))
						if err != nil || response.StatusCode != http.StatusOK {
							return fmt.Errorf("%s: %w", body, err)
						}
						replies[n-1] = time.Since(began)
					}
					return nil
				})
			}
			done := make(chan error)
			go func() { done <- clients.Wait() }()
			loaded := follow(ctx, rows)
			require.NoError(b, <-done)

			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "req/s")
			b.ReportMetric(percentile(replies, 99), "req-p99-ms")
			b.ReportMetric(percentile(alone, 50), "block-alone-ms")
			b.ReportMetric(percentile(loaded, 50), "block-loaded-ms")
			b.ReportMetric(percentile(loaded, 99), "block-loaded-p99-ms")
		})
	}
}

func percentile(times []time.Duration, p int) float64 {
	slices.Sort(times)
	return times[len(times)*p/100].Seconds() * 1000
}
