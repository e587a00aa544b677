package archive_test

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/archive"
)

type tick struct {
	Time  int64
	Names []string
}

// A clock is a chain of 100 ticks.
type clock struct{ served *atomic.Int64 }

func (clock) Identity(context.Context) (chain.Identity, error) {
	return chain.Identity{Kind: "clock", ID: "main"}, nil
}

func (c clock) Status(ctx context.Context) (chain.Status, error) {
	head, err := c.Header(ctx, 100)
	return chain.Status{Head: head.Point(), First: 1}, err
}

func (clock) Header(_ context.Context, n uint64) (chain.Header, error) {
	return chain.Header{Slot: n, Height: n, Hash: chain.Hash(fmt.Sprint(n)), Parent: chain.Hash(fmt.Sprint(n - 1))}, nil
}

func (c clock) Fetch(ctx context.Context, span chain.Span) (run chain.Run[tick], err error) {
	for n := span.From; n <= span.To; n++ {
		header, _ := c.Header(ctx, n)
		run.Blocks = append(run.Blocks, chain.Fetched[tick]{Header: header, Body: tick{Time: int64(n)}})
		c.served.Add(1)
	}
	return run, nil
}

func ExamplePoll() {
	folder, _ := os.MkdirTemp("", "archive")
	defer os.RemoveAll(folder)
	node, rpc := clock{new(atomic.Int64)}, chain.RPC{Archive: folder}

	format := archive.Format[tick]{Name: "ticks 1", Codec: func(c *archive.Coder, t *tick) {
		archive.Int(c, &t.Time)
		archive.Slice(c, &t.Names, archive.String[string])
	}}
	source := archive.Poll(archive.Open(rpc.ArchiveFolder(false)), format, chain.PollOptions{}, node)

	for range 2 {
		request := chain.Request{Points: []chain.Point{{}}, Window: 10, Until: chain.UntilHead()}
		err := source.Stream(context.Background(), request, func(...chain.Event[tick]) error { return nil })
		fmt.Println("the node served", node.served.Swap(0), err)
	}
	// Output:
	// the node served 100 <nil>
	// the node served 10 <nil>
}
