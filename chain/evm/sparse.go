package evm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// A sparse span has no headers for its gaps, so they are asked for again by range,
// in pieces. Such a piece cannot be cut in the ways that the first answer may be:
//
//   - A limit on logs or bytes would still leave its first log.
//   - It is no longer than a length that the endpoint serves whole at that moment.
//     The distance between the first answer's edges is such a length. Where that is
//     too short, the same batch must find a landmark in the middle of a range that
//     reaches a piece's length to either side.
//   - The endpoint has shown a log or a receipt of an earlier block, so it has not
//     pruned these. Until it has, every header is read.
//   - The range ends well below the head, and both batches show its last header.
//
// Where there is no such evidence, the span is checked as a dense one.
const (
	// margin is how far a node behind a balancer may lag, if the window is less.
	margin = 64
	// A gap is asked for in fewPieces if the landmark has the room, and never in more
	// than maxPieces.
	fewPieces = 4
	maxPieces = 64
	// For every sampleOneIn headers that are needed, one more is read from a gap.
	sampleOneIn = 16
)

// A recheck asks again for a part of a range.
type recheck struct {
	jsonrpc.Call
	from, to uint64
	want     []wireLog
}

// sparse fetches the blocks of a range that have logs, and its first and last.
func (f *fetch) sparse(ctx context.Context, from, to uint64) ([]*draft, error) {
	lastCall, calls := blockCall(quantity(to), new(wireHeader)), f.rangeCalls(from, to)
	f.ask(ctx, append([]*jsonrpc.Call{&lastCall}, pointers(calls)...)...)
	r, err := f.readRange(ctx, calls, from, to)
	if err != nil {
		return nil, err
	}
	last, err := headerOf(lastCall, to)
	if means(err, nullRound) {
		return f.withAllHeaders(ctx, r)
	} else if err != nil {
		return nil, err
	}
	slots, length, mark := f.plan(r)
	if length == 0 {
		return f.withAllHeaders(ctx, r)
	}

	rechecks := f.rechecks(r, &last, length)
	var (
		also           []*jsonrpc.Call
		test, receipts *jsonrpc.Call
	)
	for i := range rechecks {
		also = append(also, &rechecks[i].Call)
	}
	if mark.room > 0 {
		test = mark.call(length)
		also = append(also, test)
	}
	// The receipts of one block come along: the fullest for the audit, or else the
	// last, in case its logs make a better landmark.
	switch fullest := r.fullest(); {
	case f.blockReceipts.closed() != nil:
	case len(fullest) > 0:
		receipts = receiptsCall(fullest[0].block)
		also = append(also, receipts)
	case len(lastCall.Result.(*wireHeader).Txs) > 0 && f.trust.wouldTake(to, f.head.Load()):
		receipts = receiptsCall(last.Hash)
		also = append(also, receipts)
	}
	blocks, headersErr := f.headers(ctx, slots, also...)
	switch n := len(blocks); {
	case n == 0 && headersErr != nil:
		return nil, headersErr
	case n == 0 || blocks[0].Number != from: // the block that links to the span before is a later one
		return f.withAllHeaders(ctx, r)
	case blocks[n-1].Number == to:
		err = sameBlock(lastCall, &blocks[n-1].Header)
	}
	if err := cmp.Or(err, confirm(r, rechecks), f.findLandmark(test, mark, length)); err != nil {
		return nil, err
	}
	if f.trust.distrusted() { // another fetch has caught it meanwhile
		return f.blockByBlock(ctx)
	}
	if mark.room > 0 && receipts == nil {
		f.seekLandmark(blocks)
	}
	blocks, err = f.audit(ctx, r, blocks, receipts)
	return blocks, cmp.Or(err, headersErr)
}

func (f *fetch) withAllHeaders(ctx context.Context, r *logRange) ([]*draft, error) {
	blocks, err := f.headers(ctx, appendSlots(nil, r.from, r.to))
	if len(blocks) == 0 {
		return nil, err
	}
	return f.dense(ctx, r, blocks, err)
}

// seekLandmark asks for the receipts of a block if its logs would make a better
// landmark. The filter's own logs may be too rare for that.
func (f *fetch) seekLandmark(blocks []*draft) {
	for _, b := range slices.Backward(blocks) {
		if len(b.txs) > 0 || b.txs == nil && !b.bloom.blank() {
			b.wantReceipts = b.wantReceipts || f.trust.wouldTake(b.Number, f.head.Load())
			return
		}
	}
}

// plan returns the slots whose headers are needed, the length of the pieces in
// which to ask for the gaps, and the landmark if it has to vouch for that length.
// The length is 0 if nothing can.
func (f *fetch) plan(r *logRange) (slots []uint64, length uint64, mark landmark) {
	var longestGap uint64
	for i := range r.answers {
		if first, last, ok := r.answers[i].edges(); ok {
			length, longestGap = max(length, last-first+1), max(longestGap, first-r.from, r.to-last)
		} else {
			longestGap = r.to - r.from + 1
		}
	}
	if needed := (longestGap + fewPieces - 1) / fewPieces; length < needed {
		if f.trust.serveProbation(r.to - r.from + 1) {
			return nil, 0, landmark{}
		}
		if known := f.trust.currentLandmark(); known.room > length {
			length, mark = min(needed, known.room), known
		}
		if length*maxPieces < longestGap {
			return nil, 0, landmark{}
		}
	}

	withLogs := r.slots()
	slots = []uint64{r.from}
	if !f.trust.unpruned(r.from) {
		if len(withLogs) == 0 {
			return nil, 0, landmark{}
		}
		slots = appendSlots(nil, r.from, withLogs[0])
	}
	for _, slot := range append(withLogs, r.to) {
		if slot > slots[len(slots)-1] {
			slots = appendSlots(slots, slot, slot)
		}
	}
	return withSamples(slots), length, mark
}

// withSamples adds to rising slots the middles of the longest gaps between them, so that
// their blooms are seen too. Logs that the endpoint has lost leave a long gap.
func withSamples(slots []uint64) []uint64 {
	for range min(len(slots)/sampleOneIn, maxHeaders-len(slots)) {
		at, longest := 0, uint64(1)
		for i := 1; i < len(slots); i++ {
			if gap := slots[i] - slots[i-1]; gap > longest {
				at, longest = i, gap
			}
		}
		if at == 0 {
			break
		}
		slots = slices.Insert(slots, at, slots[at-1]+longest/2)
	}
	return slots
}

// rechecks returns the questions about the edges of a range, none of which is for
// more than length blocks.
func (f *fetch) rechecks(r *logRange, last *Header, length uint64) (all []recheck) {
	fullest := r.fullest()
	for i := range r.answers {
		a := &r.answers[i]
		add := func(from, to uint64) {
			all = append(all, recheck{rangeCall(a.query, from, to), from, to, a.of(from, to)})
		}
		gap := func(from, end uint64) {
			for ; from < end; from += length {
				add(from, min(from+length, end)-1)
			}
		}
		firstLog, lastLog, ok := a.edges()
		if !ok {
			gap(r.from, r.to+1)
		} else {
			gap(r.from, firstLog)
			gap(lastLog+1, r.to+1)
			// Each edge block is asked for together with what it can hold of its gap. That
			// is a second look at the gap, in an answer that cannot pass for empty. The last
			// goes first, so that a full reply cannot end where the first answer did.
			if lastLog < r.to || lastLog != fullest[0].number {
				add(lastLog, min(r.to, lastLog+length-1))
			}
			if firstLog > r.from || firstLog != fullest[0].number {
				add(firstLog-min(firstLog-r.from, length-1), firstLog)
			}
		}
		// A node that lacks the end of a range says so only when asked by hash.
		if (!ok || lastLog < r.to) && f.byHash.closed() == nil {
			all = append(all, recheck{blockLogsCall(a.query, last, true), r.to, r.to, nil})
		}
	}
	return all
}

// confirm returns nil if the rechecks agree with the first answers.
func confirm(r *logRange, rechecks []recheck) error {
	for i := range rechecks {
		c := &rechecks[i]
		logs, err := logsIn(&c.Call)
		switch byHash := c.Params.([]logQuery)[0].Block != nil; {
		case byHash && refused(err):
		case err != nil:
			return rangeError(err, c.from, c.to)
		case !maps.Equal(places(logs), places(c.want)):
			return fmt.Errorf("%w for blocks %d to %d: it had %d of blocks %d to %d, and an answer for only those has %d",
				errShort, r.from, r.to, len(c.want), c.from, c.to, len(logs))
		}
	}
	return nil
}

// findLandmark returns nil if the test, if there was one, has found the landmark.
func (f *fetch) findLandmark(test *jsonrpc.Call, mark landmark, length uint64) error {
	if test == nil {
		return nil
	}
	from, to := mark.slot-length+1, mark.slot+length-1
	logs, err := logsIn(test)
	if refused(err) || len(logs) > logsAtOnce {
		f.trust.dropLandmark() // too many logs are like it
	}
	if err != nil {
		return rangeError(err, from, to)
	}
	if !slices.ContainsFunc(logs, func(l wireLog) bool { return l.number == mark.slot }) {
		return fmt.Errorf("%w for blocks %d to %d: it lacks one that block %d is known to have", errShort, from, to, mark.slot)
	}
	return nil
}

// call asks for the logs that are like the landmark, in a range that is so long
// from either end to it.
func (m *landmark) call(length uint64) *jsonrpc.Call {
	filter := Filter{Addresses: []Address{m.Address}}
	for _, topic := range m.Topics[:min(len(m.Topics), maxTopics)] {
		filter.Topics = append(filter.Topics, []Word{topic})
	}
	return new(rangeCall(filter.queries(0)[0], m.slot-length+1, m.slot+length-1))
}

// A place is where a log claims to be.
type place struct {
	block     Hash
	tx, index uint64
}

// places counts the logs in each place.
func places(logs []wireLog) map[place]int {
	counts := make(map[place]int, len(logs))
	for i := range logs {
		counts[place{logs[i].block, logs[i].TxIndex, logs[i].Index}]++
	}
	return counts
}
