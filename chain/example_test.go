package chain_test

import (
	"context"
	"fmt"
	"strconv"

	"github.com/chainfollow/chainfollow/chain"
)

// clock is a chain whose block n holds the number n. A real node would put each
// of these questions to its server.
type clock struct{ head uint64 }

func hashOf(n uint64) chain.Hash { return chain.Hash(strconv.FormatUint(n, 10)) }

func (c clock) Identity(context.Context) (chain.Identity, error) {
	return chain.Identity{Kind: "clock", ID: "main"}, nil
}

func (c clock) Status(context.Context) (chain.Status, error) {
	return chain.Status{Head: chain.Point{Slot: c.head, Hash: hashOf(c.head)}, First: 1}, nil
}

func (c clock) Fetch(_ context.Context, span chain.Span) (run chain.Run[uint64], err error) {
	for n := span.From; n <= min(span.To, c.head) && run.Bytes < span.MaxBytes; n++ {
		header := chain.Header{Slot: n, Height: n, Hash: hashOf(n), Parent: hashOf(n - 1)}
		run.Blocks = append(run.Blocks, chain.Fetched[uint64]{Header: header, Body: n})
		run.Bytes += 8
	}
	return run, nil
}

func ExamplePoll() {
	numbers := chain.Poll(chain.PollOptions{}, clock{head: 3})
	squares := chain.Map(numbers, func(_ context.Context, b chain.Block[uint64]) (string, error) {
		return fmt.Sprint(b.Body * b.Body), nil
	})

	req := chain.Request{Points: []chain.Point{{}}, Window: 1, Until: chain.UntilHead()}
	err := squares.Stream(context.Background(), req, func(events ...chain.Event[string]) error {
		for _, e := range events {
			fmt.Printf("block %d holds %s, with %d ahead\n", e.Slot, e.Body, e.Ahead)
		}
		return nil
	})
	fmt.Println(err)
	// Output:
	// block 1 holds 1, with 2 ahead
	// block 2 holds 4, with 1 ahead
	// block 3 holds 9, with 0 ahead
	// <nil>
}
