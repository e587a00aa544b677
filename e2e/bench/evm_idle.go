package main

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"
)

func init() {
	groups["evm/idle"] = func(ctx context.Context, b *bench) error {
		if !b.full {
			return nil
		}
		return denseChain(10).serve(ctx, b, raceIdle)
	}
}

func raceIdle(ctx context.Context, b *bench, _ tokenChain, node string) error {
	binary, err := b.binary(ctx)
	if err != nil {
		return err
	}
	ours, err := b.once(ctx, followIdle(binary, node))
	if err != nil {
		return err
	}
	report("follow an idle node with a websocket", ours, "the target", outcome{figures: []figure{requestCount("", 15_000)}})
	return nil
}

// followIdle counts a minute's requests, once the follower has come to rely on the
// websocket. Opening that anew counts as one.
func followIdle(binary, node string) side {
	const settle, counted = 35 * time.Second, time.Minute
	return func(ctx context.Context, dir string) (outcome, error) {
		var requests atomic.Int64
		began := time.Now()
		counter, err := proxyTo(node, func(*http.Request) {
			if time.Since(began) > settle {
				requests.Add(1)
			}
		})
		if err != nil {
			return outcome{}, err
		}
		defer counter.Close()
		ctx, cancel := context.WithTimeout(ctx, settle+counted)
		defer cancel()
		p := process{binary, dir}
		out, err := p.command(ctx, "follow", "--chain", "evm", "--rpc", counter.URL).CombinedOutput()
		if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return outcome{}, errors.Join(errors.New("follow has ended early: "+string(out)), err)
		}
		return outcome{figures: []figure{requestCount("requests a day", float64(requests.Load())*float64(24*time.Hour/counted))}}, nil
	}
}
