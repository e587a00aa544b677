package postgres

import (
	"context"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/sim/devnet"
)

// A world is a chain that grows and forks, and a model of every branch it has had.
type world struct {
	*devnet.Net
	random *rand.Rand

	mu        sync.Mutex // held while a block is made, so the model is never behind a reply
	canonical []chain.Point
	blocks    map[chain.Point]block
	forks     int
}

type block struct {
	made time.Time
	txs  []string // of the whole branch up to here, in hexadecimal
}

func newWorld(t *testing.T) *world {
	net, err := devnet.Start(t.Context(), devnet.Config{Seed: 1, Powers: []int64{1}})
	require.NoError(t, err)
	t.Cleanup(net.Close)
	w := &world{Net: net, random: rand.New(rand.NewPCG(1, 1)), blocks: map[chain.Point]block{}}
	w.record(nil)
	return w
}

func (w *world) record(txs []string) {
	status := w.Status()
	tip := chain.Point{Slot: uint64(status.Height), Hash: chain.Hash(status.Hash)}
	w.canonical, w.blocks[tip] = append(w.canonical, tip), block{time.Now(), txs}
}

// step makes a block with a transaction of its own, in place of the last drop.
func (w *world) step(t *testing.T, drop int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	tx := fmt.Appendf(nil, "key=%d", len(w.blocks))
	if drop > 0 {
		assert.NoError(t, w.Fork(context.Background(), drop, 1, tx))
		w.forks++
	} else {
		assert.NoError(t, w.Commit(context.Background(), tx))
	}
	w.canonical = w.canonical[:len(w.canonical)-drop]
	parent := w.blocks[w.canonical[len(w.canonical)-1]]
	w.record(append(slices.Clip(parent.txs), hex.EncodeToString(tx)))
}

// wander is a step that forks now and then, by up to three blocks.
func (w *world) wander(t *testing.T) {
	if drop := w.random.IntN(16); drop <= 3 && drop < len(w.chain()) {
		w.step(t, drop)
	} else {
		w.step(t, 0)
	}
}

func (w *world) chain() []chain.Point {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.canonical)
}

func (w *world) block(p chain.Point) (block, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	b, ok := w.blocks[p]
	return b, ok
}

// repeat calls do again and again, with pauses between, until stop is called.
func repeat(t *testing.T, pause time.Duration, do func()) (stop func()) {
	stopped := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-stopped:
				return
			case <-time.After(pause):
				do()
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(stopped)
		running.Wait()
	})
	t.Cleanup(stop)
	return stop
}
