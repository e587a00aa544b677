package follower_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
)

// These benchmarks run awkward inputs at two sizes, one ten times the other. The
// time per item shows whether anything grows faster than the job.

type order struct {
	Owner  [20]byte
	Amount *big.Int
	Note   string
	Tags   []string
}

var (
	numbers = backend.NewTable("numbers", backend.Uint64, backend.Uint64)
	blobs   = backend.NewTable("blobs", backend.Uint64, backend.Bytes)
	orders  = backend.NewTable("orders", backend.Uint64, backend.Struct[order]())
)

func scatter(n uint64) uint64 { return n * 0x9e3779b97f4a7c15 }

// A load is a chain whose blocks do something for each of their items.
type load struct {
	items, perBlock int
	ahead           uint64
	window          int
	item            func(tx *backend.Tx, n uint64)
}

func (l load) backend() backend.Backend[string] {
	schema := backend.Schema{Name: "load", Tables: backend.Tables(numbers, blobs, orders)}
	return backend.New(schema, func(tx *backend.Tx, b chain.Block[string]) error {
		for i := range uint64(l.perBlock) {
			l.item(tx, (b.Slot-1)*uint64(l.perBlock)+i)
		}
		return nil
	})
}

func (l load) follow(ctx context.Context, s store.Store) error {
	source := stream(func(_ context.Context, req chain.Request, emit emitter) error {
		tip, run := req.Points[0], make([]event, 0, 100)
		for left := l.items / l.perBlock; left > 0; left -= len(run) {
			for run = run[:0]; len(run) < min(left, cap(run)); tip = run[len(run)-1].Point() {
				hash := chain.Hash(binary.BigEndian.AppendUint64(make([]byte, 24, 32), tip.Slot))
				run = append(run, chain.Forward(chain.Block[string]{Slot: tip.Slot + 1, Hash: hash}, tip.Hash, l.ahead))
			}
			if err := emit(run...); err != nil {
				return err
			}
		}
		return nil
	})
	return follower.Follow(ctx, s, l.backend(), source, follower.Options{Window: l.window})
}

func put(tx *backend.Tx, n uint64) { numbers.Put(tx, scatter(n), n) }

func atTwoSizes(b *testing.B, name string, items int, run func(b *testing.B, items int)) {
	for _, items := range []int{items / 10, items} {
		b.Run(fmt.Sprintf("%s/%d", name, items), func(b *testing.B) {
			run(b, items)
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*items), "ns/item")
		})
	}
}

func BenchmarkWriting(b *testing.B) {
	noise := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails
	for _, c := range []struct {
		name string
		load
	}{
		{"empty blocks restored", load{1e6, 1, deep, 0, func(*backend.Tx, uint64) {}}},
		{"empty blocks followed", load{1e6, 1, 0, 0, func(*backend.Tx, uint64) {}}},
		{"a window of a million", load{1e6, 1, 0, 1e6, put}},
		{"one followed block", load{1e6, 0, 0, 0, put}},
		{"100 KB values", load{10_000, 10, 0, 0, func(tx *backend.Tx, n uint64) { blobs.Put(tx, scatter(n), noise[scatter(n)%(7<<20):][:100_000]) }}},
		{"struct values", load{1e6, 100, deep, 0, func(tx *backend.Tx, n uint64) {
			orders.Update(tx, scatter(n/2), func(o order) order {
				return order{Owner: [20]byte{byte(n)}, Amount: new(big.Int).SetUint64(n), Note: "limit order", Tags: append(o.Tags, "tag")}
			})
		}}},
		{"a scan after each write", load{1e6, 100, deep, 0, func(tx *backend.Tx, n uint64) {
			put(tx, n)
			numbers.Scan(tx).From(scatter(n + 1)).First()
		}}},
		{"a queue", load{1e6, 100, deep, 0, func(tx *backend.Tx, n uint64) {
			numbers.Put(tx, n, n)
			if first, _, _ := numbers.Scan(tx).First(); n%10 > 0 {
				numbers.Delete(tx, first)
			}
		}}},
	} {
		atTwoSizes(b, c.name, c.items, func(b *testing.B, items int) {
			l := c.load
			if l.items = items; l.perBlock == 0 {
				l.perBlock = items
			}
			for b.Loop() {
				b.StopTimer()
				s := diskOf(b, bestEngine())()
				b.StartTimer()
				require.NoError(b, l.follow(b.Context(), s))
			}
		})
	}
}

func BenchmarkALargeDatabase(b *testing.B) {
	for _, c := range []struct {
		name string
		run  func(*testing.B, disk, store.Store)
	}{
		{"open", func(b *testing.B, reopen disk, _ store.Store) {
			_, err := follower.Open(b.Context(), reopen(), load{}.backend(), follower.Config{})
			require.NoError(b, err)
		}},
		{"digest", func(b *testing.B, _ disk, s store.Store) { digestOf(b, s) }},
		{"reset", func(b *testing.B, _ disk, s store.Store) { require.NoError(b, follower.Reset(b.Context(), s)) }},
	} {
		atTwoSizes(b, c.name, 5e6, func(b *testing.B, items int) {
			for b.Loop() {
				b.StopTimer()
				reopen := diskOf(b, bestEngine())
				s := reopen()
				require.NoError(b, load{items, 100, deep, 0, put}.follow(b.Context(), s))
				require.NoError(b, load{100_000, 100, 0, 0, put}.follow(b.Context(), s))
				b.StartTimer()
				c.run(b, reopen, s)
			}
		})
	}
}

func BenchmarkViewsDuringASync(b *testing.B) {
	const rows = 1e6
	s, l := diskOf(b, bestEngine())(), load{rows, 100, deep, 0, put}
	require.NoError(b, l.follow(b.Context(), s))
	reader, err := follower.NewReader(s, l.backend())
	require.NoError(b, err)
	ctx, stop := context.WithCancel(b.Context())
	stopped := make(chan error)
	l.items = 1 << 30
	go func() { stopped <- l.follow(ctx, s) }()
	defer func() {
		stop()
		require.ErrorIs(b, <-stopped, context.Canceled)
	}()
	for _, limit := range []int{1, 100} {
		b.Run(fmt.Sprint(limit, " rows"), func(b *testing.B) {
			for b.Loop() {
				key, seen := scatter(rand.Uint64N(rows)), 0
				require.NoError(b, reader.View(func(v *backend.View) error {
					if limit == 1 {
						numbers.Get(v, key)
						return nil
					}
					for range numbers.Scan(v).From(key).All() {
						if seen++; seen == limit {
							break
						}
					}
					return nil
				}))
			}
		})
	}
}
