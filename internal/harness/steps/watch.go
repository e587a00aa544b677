package steps

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// A pulse shows that work goes on.
type pulse struct{ beats, slot atomic.Uint64 }

type pulseKey struct{}

// Beat tells the [Watch] that ctx came from, if any, that work on a slot begins.
func Beat(ctx context.Context, slot uint64) {
	if p, ok := ctx.Value(pulseKey{}).(*pulse); ok {
		p.slot.Store(slot)
		p.beats.Add(1)
	}
}

// patience is how many seconds one step may take. It is far above any real use, so
// that a busy machine is not taken for a loop.
const patience = 60

// A HangError is work that has not ended. Go cannot stop it, so it is still running.
type HangError struct{ Slot uint64 }

func (e *HangError) Error() string {
	return fmt.Sprintf("the backend, an invariant or the generator has not returned for %d s, at slot %d", patience, e.Slot)
}

// Watch is [Guard], but returns a [*HangError] if f goes too long without taking a step.
func Watch(ctx context.Context, f func(context.Context) error) error {
	var p pulse
	ctx, cancel := context.WithCancel(context.WithValue(ctx, pulseKey{}, &p))
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- Guard(func() error { return f(ctx) }) }()
	// Ticks are counted, since the time passes too while a debugger holds the process.
	ticks := time.Tick(time.Second)
	for quiet, seen := 0, uint64(0); quiet < patience; quiet++ {
		select {
		case err := <-done:
			return err
		case <-ticks:
		}
		if beats := p.beats.Load(); beats != seen {
			quiet, seen = 0, beats
		}
	}
	return &HangError{p.slot.Load()}
}
