package sourcetest_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/laws/sourcetest"
)

// modelNode reads the model directly. A real test puts a server in front of the
// model, and the source's own client in front of that.
type modelNode struct{ model *sourcetest.Node }

func (n modelNode) Identity(context.Context) (chain.Identity, error) {
	_, err := n.model.Answer()
	return chain.Identity{Kind: "model", ID: "one"}, err
}

func (n modelNode) Status(context.Context) (chain.Status, error) {
	c, err := n.model.Answer()
	return chain.Status{Head: c.Head().Point(), First: c.Genesis().Slot, Earliest: c.Earliest()}, err
}

func (n modelNode) Fetch(_ context.Context, span chain.Span) (run chain.Run[string], err error) {
	c, err := n.model.Answer()
	if span.From > c.Head().Slot {
		return run, chain.ErrNotReady
	}
	run.Through = min(span.To, c.Head().Slot)
	for b, ok := c.From(span.From); ok && b.Slot <= span.To; b, ok = c.From(b.Slot + 1) {
		run.Blocks = append(run.Blocks, chain.Fetched[string]{Header: b.Header, Body: b.Data})
	}
	return run, err
}

func TestConformance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		require.NoError(t, sourcetest.Check(t.Context(), sourcetest.Subject[string]{
			Open: func(_ context.Context, node *sourcetest.Node) (chain.Source[string], error) {
				return chain.Poll(chain.PollOptions{}, modelNode{node}), nil
			},
			Data: func(body string) string { return body },
		}))
	})
}
