package evm

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"sort"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

const (
	codeReverted  = 3
	codePruned    = 4444
	codeVMError   = -32015
	codeNoMethod  = -32601
	codeBadParams = -32602
)

// Clients and providers share few codes, so most errors are told by their words.
var (
	unknownText = regexp.MustCompile(`(?i)unknown block|(block|header).*not found|beyond (the )?current head|after last accepted block`)
	prunedText  = regexp.MustCompile(`(?i)pruned|lowest height is`)
	tooManyText = regexp.MustCompile(`(?i)more than|too (many|large|big)|exceed`)
)

func code(err error) int64 {
	if e, ok := errors.AsType[*jsonrpc.Error](err); ok {
		return e.Code
	}
	return 0
}

// says reports whether err is the node's, not a rate limit, and in those words.
func says(err error, words *regexp.Regexp) bool {
	e, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && !e.Busy() && words.MatchString(e.Text())
}

// busy reports whether err is a rate limit.
func busy(err error) bool {
	e, ok := errors.AsType[interface {
		error
		Busy() bool
	}](err)
	return ok && e.Busy()
}

func pruned(err error) bool { return code(err) == codePruned || says(err, prunedText) }

// tooWide reports whether a shorter range of logs might not meet err. No list of
// providers' texts is ever complete, so that is any refusal with no other
// meaning. A wrong guess costs a few requests: the range shrinks to one block,
// which is asked for by hash, and the error then shows as it is.
func tooWide(err error) bool {
	if status, ok := errors.AsType[*jsonrpc.StatusError](err); ok {
		return slices.Contains([]int{
			http.StatusBadRequest, http.StatusRequestTimeout, http.StatusRequestEntityTooLarge, http.StatusGatewayTimeout,
		}, status.Code)
	}
	_, refused := errors.AsType[*jsonrpc.Error](err)
	return refused && !busy(err) && !pruned(err) && !lags(err)
}

// patience is how long a block below the head must stay missing to count as
// pruned. Some nodes answer for a pruned block just as a lagging one does.
const patience = 10 * time.Second

// A gap is the lowest block that the node has failed to find, and since when.
type gap struct {
	slot  uint64
	since time.Time
}

// explain tells the poller what it means that err kept the node from serving slot.
func (n *node) explain(ctx context.Context, slot uint64, err error) error {
	missing := errors.Is(err, jsonrpc.ErrNull) || says(err, unknownText)
	// This can stop the follower, so the node must say it twice, and of slot itself.
	if (pruned(err) || missing && n.longMissing(slot)) && n.lacks(ctx, slot) {
		return &chain.PrunedError{Slot: slot, Lowest: n.lowest(ctx, slot)}
	}
	if says(err, unknownText) {
		return fmt.Errorf("%w: %w", chain.ErrNotReady, err)
	}
	return err
}

func (n *node) longMissing(slot uint64) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if slot >= n.head.Load() {
		return false
	}
	if n.gap.since.IsZero() || slot < n.gap.slot {
		n.gap = gap{slot, time.Now()}
	}
	return slot == n.gap.slot && time.Since(n.gap.since) >= n.patience
}

// served notes that the node has slot. If it has pruned anything, that is lower.
func (n *node) served(slot uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if slot <= n.gap.slot || time.Since(n.gap.since) > 10*n.patience {
		n.gap = gap{}
	}
}

// lacks reports whether the node says that it has pruned slot, or shows a later
// block but not that one.
func (n *node) lacks(ctx context.Context, slot uint64) bool {
	var latest wireHeader
	calls := []jsonrpc.Call{blockCall("latest", &latest), blockCall(quantity(slot), new(wireHeader)), n.rangeCall(slot, slot)}
	if n.cfg.Receipts {
		calls = append(calls, jsonrpc.Call{Method: "eth_getBlockReceipts", Params: []quantity{quantity(slot)}, Result: new([]struct{})})
	}
	if err := n.rpc.Batch(ctx, calls); err != nil {
		return pruned(err)
	}
	later := calls[0].Err == nil && latest.Number != nil && uint64(*latest.Number) > slot
	return slices.ContainsFunc(calls[1:], func(c jsonrpc.Call) bool { return pruned(c.Err) || later && lags(c.Err) })
}

// lowest bisects for the first block after slot that the node has. It is only
// for a message, so a failed request counts as a block that is there.
func (n *node) lowest(ctx context.Context, slot uint64) uint64 {
	head := n.head.Load()
	if head <= slot {
		return 0
	}
	return slot + 1 + uint64(sort.Search(int(min(head-slot-1, 1<<31-1)), func(i int) bool {
		return !n.lacks(ctx, slot+1+uint64(i))
	}))
}
