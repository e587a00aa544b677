package evm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// An answer by range may be cut without a word: to so many blocks, logs or bytes,
// from either end, to the blocks that a lagging or pruned node has, or to nothing.
// What is left is always an unbroken part of the truth. So the blocks between its
// first log and its last are whole, and the doubt lies at its edges: those two
// blocks, and the gaps from them to the ends of the range.
//
// If every header is wanted anyway, the edges are asked for again by hash. A
// sparse span exists to do without those headers, and has checks of its own: see
// sparse.go. Either way some blocks are also held against their receipts, which
// catches answers that are wrong in other ways.

// An answer is what one query gave for a range, not yet believed.
type answer struct {
	query logQuery
	logs  []wireLog // in the order of their blocks
}

// of returns the logs of the blocks from one slot to another.
func (a *answer) of(from, to uint64) []wireLog {
	find := func(slot uint64) int {
		i, _ := slices.BinarySearchFunc(a.logs, slot, func(l wireLog, slot uint64) int { return cmp.Compare(l.number, slot) })
		return i
	}
	return a.logs[find(from):find(to+1)]
}

// edges returns the blocks of the first log and of the last, if there are any.
func (a *answer) edges() (first, last uint64, ok bool) {
	if len(a.logs) == 0 {
		return 0, 0, false
	}
	return a.logs[0].number, a.logs[len(a.logs)-1].number, true
}

// A logRange holds the answers to all of a fetch's queries for one range.
type logRange struct {
	from, to uint64
	answers  []answer
}

// at returns the logs of one block.
func (r *logRange) at(slot uint64) []wireLog {
	logs := r.answers[0].of(slot, slot)
	for i := range r.answers[1:] {
		logs = append(slices.Clip(logs), r.answers[1+i].of(slot, slot)...)
	}
	return logs
}

// slots returns the blocks that have logs, in order.
func (r *logRange) slots() (slots []uint64) {
	for _, a := range r.answers {
		for i := range a.logs {
			if i == 0 || a.logs[i].number != a.logs[i-1].number {
				slots = append(slots, a.logs[i].number)
			}
		}
	}
	slices.Sort(slots)
	return slices.Compact(slots)
}

// fullest returns the logs of the block that has the most. If the endpoint limits
// what it returns for one block, that block shows it.
func (r *logRange) fullest() (most []wireLog) {
	for _, slot := range r.slots() {
		if logs := r.at(slot); len(logs) >= len(most) {
			most = logs
		}
	}
	return most
}

// inside reports whether slot lies between the edges of every answer.
func (r *logRange) inside(slot uint64) bool {
	return !slices.ContainsFunc(r.answers, func(a answer) bool {
		first, last, ok := a.edges()
		return !ok || slot <= first || slot >= last
	})
}

// inOneRange fetches the span with one query for its logs.
func (f *fetch) inOneRange(ctx context.Context) ([]*draft, error) {
	from, to := f.span.From, f.span.To
	head := f.head.Load()
	if safe := head - min(head, margin); f.span.Sparse && from < safe {
		return f.sparse(ctx, from, min(to, safe))
	}
	to = min(to, from+maxHeaders-1)
	calls := f.rangeCalls(from, to)
	blocks, err := f.headers(ctx, appendSlots(nil, from, to), pointers(calls)...)
	r, rangeErr := f.readRange(ctx, calls, from, to)
	if rangeErr != nil || len(blocks) == 0 {
		return nil, cmp.Or(rangeErr, err)
	}
	return f.dense(ctx, r, blocks, err)
}

func (f *fetch) rangeCalls(from, to uint64) []jsonrpc.Call {
	calls := make([]jsonrpc.Call, len(f.queries))
	for i, query := range f.queries {
		calls[i] = rangeCall(query, from, to)
	}
	return calls
}

// readRange takes the outcomes of [fetch.rangeCalls].
func (f *fetch) readRange(ctx context.Context, calls []jsonrpc.Call, from, to uint64) (*logRange, error) {
	r := &logRange{from: from, to: to}
	for i, query := range f.queries {
		logs, err := logsIn(&calls[i])
		if err != nil {
			// A refusal of so short a range is not about its length.
			if refused(err) && to-from < 2 && !f.shortenLists(ctx, from) {
				f.byRange.note(err)
			}
			return nil, rangeError(err, from, to)
		}
		byNumber := func(a, b wireLog) int { return cmp.Compare(a.number, b.number) }
		if !slices.IsSortedFunc(logs, byNumber) {
			slices.SortStableFunc(logs, byNumber)
		}
		a := answer{query, logs}
		if first, last, ok := a.edges(); ok && (first < from || last > to) {
			return nil, mismatch("asked for the logs of blocks %d to %d, the node sent some of %d to %d", from, to, first, last)
		}
		f.bytes += calls[i].Size
		r.answers = append(r.answers, a)
	}
	f.byRange.note(nil)
	return r, nil
}

// rangeError takes any refusal to be about the range's length. A wrong guess costs
// a few requests: the range shrinks to one block, which is asked for in other ways.
func rangeError(err error, from, to uint64) error {
	if refused(err) && !errors.Is(err, errOverflow) {
		// What the node said is not wrapped, as it may be marked for a retry.
		err = fmt.Errorf("%w: %s", chain.ErrTooLarge, err.Error())
	}
	return fmt.Errorf("the logs of blocks %d to %d: %w", from, to, err)
}

// dense checks a range, given the headers of all its blocks up to some point, and
// why there are no more.
func (f *fetch) dense(ctx context.Context, r *logRange, blocks []*draft, headersErr error) ([]*draft, error) {
	for _, b := range blocks {
		empty := len(r.at(b.Number)) == 0
		if f.span.Deep {
			b.wantLogs = !r.inside(b.Number) && (b.used() || !empty)
		} else {
			// An empty answer by range may be of another branch.
			b.wantLogs = !r.inside(b.Number) || empty
			b.wantReceipts = empty && f.mayMatch(b) || f.isFresh(b.Number) && b.used()
		}
	}
	if len(r.slots()) == 0 {
		// An endpoint whose index of logs is broken agrees with itself that there are
		// none. So it is asked for all logs of some block, whatever the filter.
		for _, b := range slices.Backward(blocks) {
			if len(b.txs) > 0 {
				b.allLogsCall = new(blockLogsCall(logQuery{}, &b.Header, f.byHash.closed() == nil))
				break
			}
		}
		if f.span.Sparse {
			f.seekLandmark(blocks)
		}
	}
	blocks, err := f.audit(ctx, r, blocks, nil)
	return blocks, cmp.Or(err, headersErr)
}

const (
	// auditOneIn is the share of a range's blocks that are held against their receipts
	// because of their blooms. In a busy chain most blooms admit any filter.
	auditOneIn = 32
	// However short the range, so many are if they have no logs under a bloom with
	// fewer than lightBloom bits.
	likelySuspects = 4
	lightBloom     = 512
)

// audit gives the blocks their logs from r, and holds some against their receipts.
// Those of one block may have been asked for already.
func (f *fetch) audit(ctx context.Context, r *logRange, blocks []*draft, asked *jsonrpc.Call) ([]*draft, error) {
	var suspects []*draft
	fullest, unpruned := r.fullest(), false
	for _, b := range blocks {
		if err := f.add(b, r.at(b.Number)); err != nil {
			return nil, err
		}
		// Nodes answer by range from an index, which can have holes, and by hash without it.
		b.wantLogs = b.wantLogs || len(b.Logs) == 0 && f.wanted.admittedBy(&b.bloom)
		switch {
		case asked != nil && asked.Params.([]Hash)[0] == b.Hash:
			b.wantReceipts, b.receiptsCall = true, asked
		case len(fullest) > 0 && b.Number == fullest[0].number:
			b.wantReceipts = true
		case !b.used():
			continue
		case f.extras.receipts, !unpruned && !f.trust.unpruned(b.Number):
			b.wantReceipts = true
		case !b.wantReceipts && f.mayMatch(b) && (len(b.Logs) == 0 || b.bloom.outnumbers(b.Logs)):
			suspects = append(suspects, b)
		}
		unpruned = true // or the receipts of this block will show otherwise
	}
	// The emptier a bloom, the less likely it is to admit the filter by chance.
	slices.SortStableFunc(suspects, func(a, b *draft) int {
		return cmp.Or(cmp.Compare(min(len(a.Logs), 1), min(len(b.Logs), 1)), cmp.Compare(a.bloom.ones(), b.bloom.ones()))
	})
	for i, b := range suspects {
		likely := len(b.Logs) == 0 && b.bloom.ones() < lightBloom
		b.wantReceipts = i < (len(blocks)+auditOneIn/2)/auditOneIn || likely && i < likelySuspects
	}

	done, err := f.complete(ctx, blocks)
	if i := slices.IndexFunc(blocks, func(b *draft) bool { return b.short }); i >= 0 {
		return nil, fmt.Errorf("%w for blocks %d to %d: another for block %d differs", errShort, r.from, r.to, blocks[i].Number)
	}
	return done, err
}
