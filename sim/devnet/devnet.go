// Package devnet is a stand-in CometBFT node that tests can steer, and fork.
//
// It replaces only the consensus engine and the network. Blocks are built,
// executed, stored, indexed and served by CometBFT's own packages, against real
// ABCI applications, one for each validator. The devnet holds every validator's
// key, so it signs a block at once, or withholds a signature, signs twice, or
// grows another branch when it is told to. Everything is kept in memory.
//
// [Start] runs one inside a Go program, and [Command] is the same for a shell.
package devnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cometbft/cometbft/types"
)

// ErrStalled is wrapped by the error of a call that needed a block which the
// validators could not agree on. The chain is whole, and resumes after repair.
var ErrStalled = errors.New("the chain is stalled")

var errClosed = errors.New("the devnet is closed")

// closeGrace is how long Close lets a request, or a call to an application, go on.
const closeGrace = 500 * time.Millisecond

// A Net is a running devnet. Its methods may be called concurrently.
type Net struct {
	cfg      Config
	bus      *types.EventBus
	remotes  []*remote
	listener net.Listener
	server   *http.Server
	running  sync.WaitGroup

	// life ends when the devnet is closed, or when it halts because an
	// application failed.
	life context.Context
	stop context.CancelCauseFunc

	// mu is held by whoever changes the chain. The standard RPC reads the
	// stores without it, as it does in a real node.
	mu      sync.Mutex
	node    atomic.Pointer[node]
	down    []bool // by validator, in the order of cfg.Keys
	stalled error  // why the last attempt at a block failed
}

// Start connects to the applications, makes the first block and serves the RPC.
// The context bounds only the start: the devnet runs until Close.
func Start(ctx context.Context, cfg Config) (*Net, error) {
	cfg, err := cfg.complete()
	if err != nil {
		return nil, err
	}
	d := &Net{cfg: cfg, bus: types.NewEventBus(), down: make([]bool, len(cfg.Keys))}
	d.life, d.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	detach := context.AfterFunc(ctx, func() { d.stop(context.Cause(ctx)) })
	err = d.start()
	if !detach() {
		err = context.Cause(ctx)
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (d *Net) start() (err error) {
	// Listen first: a busy port should not cost an application its InitChain.
	if d.listener, err = listen(d.life, d.cfg.Listen); err != nil {
		return err
	}
	for _, address := range d.cfg.Remote {
		r, err := dial(d.life, address, d.cfg.Transport)
		if err != nil {
			return err
		}
		d.remotes = append(d.remotes, r)
		d.running.Go(func() {
			<-d.life.Done()
			r.close()
		})
	}
	if err := d.bus.Start(); err != nil {
		return err
	}
	n, err := d.open(newHome(len(d.cfg.Keys)), newClock(d.cfg.Genesis.GenesisTime, d.cfg.BlockTime))
	if err != nil {
		return err
	}
	d.node.Store(n)
	if err := d.produce(n, contents{}); err != nil {
		return err
	}
	d.serve()
	if d.cfg.Interval > 0 {
		d.running.Go(d.tick)
	}
	return nil
}

// Close stops the devnet and frees its port. It may be called more than once.
func (d *Net) Close() {
	d.stop(errClosed)
	if d.server != nil {
		// The call that halted the chain is still to get its reply, which says why.
		ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
		defer cancel()
		if d.server.Shutdown(ctx) != nil {
			_ = d.server.Close()
		}
	} else if d.listener != nil {
		_ = d.listener.Close()
	}
	d.running.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	_ = d.bus.Stop() // fails only if it is not running
}

// URL is the address of the RPC, such as http://127.0.0.1:26657.
func (d *Net) URL() string {
	address := d.listener.Addr()
	if address.Network() == "unix" {
		return "unix://" + address.String()
	}
	return "http://" + address.String()
}

// Wait blocks until the context ends or the devnet is closed, and returns nil,
// or until the chain halts for good, and returns the reason: an application
// failed, or two of them diverged. A halted devnet still serves its blocks.
func (d *Net) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-d.life.Done():
	}
	if err := context.Cause(d.life); !errors.Is(err, errClosed) {
		return err
	}
	return nil
}

// tick makes a block after each pause of cfg.Interval.
func (d *Net) tick() {
	for {
		select {
		case <-d.life.Done():
			return
		case <-time.After(d.cfg.Interval):
			_ = d.Advance(d.life, 1) // produce logs a stall, and a halt ends the loop
		}
	}
}

// steer runs f with the chain to itself.
func (d *Net) steer(ctx context.Context, f func(*node) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.interrupted(ctx); err != nil {
		return err
	}
	return f(d.node.Load())
}

func (d *Net) interrupted(ctx context.Context) error {
	if err := context.Cause(d.life); err != nil {
		return err
	}
	return ctx.Err()
}

// produce adds a block to the published chain. Any failure but a stall may have
// left the applications half way through the block, so it halts the devnet.
func (d *Net) produce(n *node, c contents) error {
	err := n.decide(c, d.down)
	switch {
	case err == nil:
		n.events.flush(d.bus)
		d.resume()
	case !errors.Is(err, ErrStalled):
		d.stop(fmt.Errorf("the chain has halted at block %d: %w", n.nextHeight(), err))
		return context.Cause(d.life)
	case d.stalled == nil:
		d.cfg.Logger.Warn(err.Error())
	}
	d.stalled = err
	return err
}

func (d *Net) resume() {
	if d.stalled != nil {
		d.cfg.Logger.Info("the chain is no longer stalled")
		d.stalled = nil
	}
}

// drain makes blocks for the waiting transactions, if blocks come per
// transaction. In a stall they go on waiting, which is no error.
func (d *Net) drain(n *node) error {
	for waiting := n.waiting(); d.cfg.AutoTx && waiting > 0; {
		if err := d.produce(n, contents{}); errors.Is(err, ErrStalled) {
			return nil
		} else if err != nil {
			return err
		}
		before := waiting
		if waiting = n.waiting(); waiting == before {
			break // the application leaves them out of its proposals
		}
	}
	return nil
}
