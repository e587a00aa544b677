package evm

import (
	"context"
	"math"
	"sync"
	"time"
)

// Naming every child of a factory in every query costs the children times the blocks, for
// us and for the node. So once one query cannot name them all, a fetch is widened: it asks
// for their events from any address, checks that answer like any other, and then drops the
// logs of strangers. Where strangers emit too many such logs, or the endpoint wants an
// address, the children are named after all.
const (
	// strangersPerLog is how many logs of strangers may come with each that is wanted.
	strangersPerLog = 3
	// addressesPerLog is how many addresses in a query cost as much as a log in an answer.
	addressesPerLog = 8
	// tallyLife is how long a tally is relied on.
	tallyLife = time.Minute
)

// A tally says how many logs of strangers the latest widened answers have held, beyond
// those that strangersPerLog allows.
type tally struct {
	mu             sync.Mutex
	excess, blocks float64
	expires        time.Time
}

func (t *tally) add(all, kept int, blocks uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Now().After(t.expires) {
		t.excess, t.blocks = 0, 0
	}
	t.excess = t.excess/2 + float64(all-kept-strangersPerLog*kept)
	t.blocks = t.blocks/2 + float64(blocks)
	t.expires = time.Now().Add(tallyLife)
}

// refuse rules out widened fetches until the tally expires.
func (t *tally) refuse() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.excess, t.blocks, t.expires = math.Inf(1), 1, time.Now().Add(tallyLife)
}

func (t *tally) excessPerBlock() (excess float64, known bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.excess / t.blocks, time.Now().Before(t.expires)
}

// widen makes the fetch ask for any address in place of children, if that is cheaper.
func (f *fetch) widen(ctx context.Context) {
	children, limit := f.wanted.children(), int(f.listLimit.Load())
	if children <= maxAlternatives && (limit == 0 || children <= limit) {
		return
	}
	wide := f.wanted.withoutChildren()
	queries := wide.queries(limit)
	excess, known := f.strangers.excessPerBlock()
	if !known {
		f.sample(ctx, queries)
		excess, known = f.strangers.excessPerBlock()
	}
	blocks := f.span.To - f.span.From + 1
	if f.span.Deep { // it may be short only because strangers have made the runs before it heavy
		blocks = max(blocks, maxHeaders)
	}
	if known && excess*float64(blocks)*addressesPerLog <= float64(children) {
		f.wanted, f.queries, f.kept = wide, queries, f.wanted
	}
}

// sample begins a tally with the span's last block. If a request fails, there is none yet.
func (f *fetch) sample(ctx context.Context, queries []logQuery) {
	blocks, _ := f.newFetch(f.span, nil).headers(ctx, []uint64{f.span.To})
	if len(blocks) == 0 {
		return
	}
	all, kept := 0, 0
	for _, query := range queries {
		call := blockLogsCall(query, &blocks[0].Header, f.byHash.closed() == nil)
		f.ask(ctx, &call)
		logs, err := logsIn(&call)
		if refused(err) {
			f.strangers.refuse()
		}
		if err != nil {
			return
		}
		all += len(logs)
		for i := range logs {
			if f.wanted.matches(&logs[i].Log) {
				kept++
			}
		}
	}
	f.strangers.add(all, kept, 1)
}

// dropStrangers takes their logs out of the blocks of a widened fetch.
func (f *fetch) dropStrangers(blocks []*draft) {
	if f.kept == nil || len(blocks) == 0 {
		return
	}
	all, kept := 0, 0
	for _, b := range blocks {
		all += len(b.Logs)
		b.Logs = f.kept.among(b.Logs)
		kept += len(b.Logs)
	}
	f.strangers.add(all, kept, blocks[len(blocks)-1].Number-blocks[0].Number+1)
}
