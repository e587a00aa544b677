package evm

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/archive"
)

// A blockQuery is the [archive.Query] for blocks with some logs and extras.
type blockQuery struct {
	node *node
	logs wanted
	with extras
}

func (q *blockQuery) Fetch(ctx context.Context, span chain.Span) (chain.Run[Block], error) {
	return q.node.askForRun(ctx, span, q.logs, q.with)
}

func (q *blockQuery) FetchBlank(ctx context.Context, slots []uint64) (chain.Run[Block], error) {
	if err := q.node.hushed(); err != nil {
		return chain.Run[Block]{}, err
	}
	f := q.node.newFetch(chain.Span{From: slots[0], To: slots[len(slots)-1], Deep: true}, nil)
	f.extras = q.with
	f.extras.logTransactions = false // there are no logs
	blocks, err := f.headers(ctx, slots)
	if err == nil {
		blocks, err = f.withExtras(ctx, blocks, nil)
	}
	if err != nil {
		return chain.Run[Block]{}, q.node.explain(ctx, slots[0], err)
	}
	return f.run(blocks), nil
}

func (q *blockQuery) IsBlank(b *Block) bool { return len(b.Logs) == 0 }

// Contents rests on this: a fetch has a part's logs in all of its span, also before the
// part's own first block.
func (q *blockQuery) Contents(through uint64) []byte {
	c := contents{extras: q.with, byHash: q.node.cfg.LogsByHash}
	for _, p := range q.logs.through(through) {
		c.boxes = append(c.boxes, p.box(maxSlot).store(q.node.archive))
	}
	return contentsCodec.Append([]byte{layout}, &c)
}

// boxesOf returns what a segment holds, and false if its blocks lack something else
// that is asked for.
func (q *blockQuery) boxesOf(data []byte) ([]storedBox, bool) {
	if len(data) == 0 || data[0] != layout {
		return nil, false
	}
	held, ok := contentsCodec.Decode(data[1:])
	lacks := q.with.receipts && !held.receipts || q.with.transactions && !held.transactions || q.with.traces && !held.traces ||
		q.with.logTransactions && !held.logTransactions && !held.transactions || q.node.cfg.LogsByHash && !held.byHash
	return held.boxes, ok && !lacks
}

func (q *blockQuery) Overlaps(data []byte) bool {
	boxes, ok := q.boxesOf(data)
	return ok && (len(boxes) == 0 || slices.ContainsFunc(boxes, func(held storedBox) bool {
		return slices.ContainsFunc(q.logs, held.mayShareLogsWith)
	}))
}

// maxBoxes is the most parts into which what is left of one filter may fall.
const maxBoxes = 16

func (q *blockQuery) Without(segments [][]byte, through uint64) (archive.Query[Block], []bool) {
	parts, used := q.logs.through(through), make([]bool, len(segments))
	left, touched := make([][]box, len(parts)), make([]bool, len(parts))
	for i := range parts {
		if b := parts[i].box(through); parts[i].isChild == nil || len(b.addresses) > 0 {
			left[i] = []box{b}
		}
	}
	for s, data := range segments {
		boxes, _ := q.boxesOf(data)
		for _, stored := range boxes {
			held := stored.load(q.node.archive)
			for i := range parts {
				if rest, helps := allWithout(left[i], held); helps && len(rest) <= maxBoxes {
					left[i], touched[i], used[s] = rest, true, true
				}
			}
		}
	}
	var rest wanted
	for i, p := range parts {
		if !touched[i] && left[i] != nil {
			rest = append(rest, p)
			continue
		}
		for _, b := range left[i] {
			rest = append(rest, p.shrunkTo(b))
		}
	}
	if rest == nil {
		return nil, used
	}
	return &blockQuery{q.node, rest, q.with}, used
}

func (q *blockQuery) Merge(bodies []Block) Block {
	b := bodies[0]
	for _, other := range bodies[1:] {
		// A filter selects all of a block's logs that are alike, or none of them.
		b.Logs = slices.Concat(b.Logs, surplus(other.Logs, b.Logs))
		slices.SortStableFunc(b.Logs, comparePlaces)
		if q.with.logTransactions {
			b.Transactions = slices.Concat(b.Transactions, other.Transactions)
			slices.SortStableFunc(b.Transactions, func(x, y Transaction) int {
				return cmp.Or(cmp.Compare(x.Index, y.Index), compareWords(x.Hash, y.Hash))
			})
			b.Transactions = slices.CompactFunc(b.Transactions, func(x, y Transaction) bool { return x.Hash == y.Hash })
		}
	}
	b.Logs = q.logs.among(b.Logs)
	switch {
	case q.with.logTransactions:
		b.keepLogTransactions()
	case !q.with.transactions:
		b.Transactions = nil
	}
	for i := 0; i < len(b.Transactions) && !q.with.receipts; i++ {
		b.Transactions[i].Receipt = nil
	}
	if !q.with.traces {
		b.Traces = nil
	}
	return b
}

// calls asks the node only for the results that the archive lacks.
func (n *node) calls(ctx context.Context, at chain.Point, requests []Request) ([]Result, error) {
	kind := archive.Questions[Request, callOutcome]{
		Name: func(r Request) []byte {
			return slices.Concat(fmt.Appendf(nil, "eth_call %d ", n.cfg.CallGas), r.To[:], r.Input)
		},
		Codec: codeOutcome,
		Lasts: func(o callOutcome) bool { return !o.timedOut },
	}
	outcomes, err := kind.Ask(n.archive, at, requests, func(missing []Request) ([]callOutcome, error) { return n.askForCalls(ctx, at, missing) })
	results := make([]Result, len(outcomes))
	for i := range outcomes {
		results[i] = outcomes[i].Result
	}
	return results, err
}
