package contract

import (
	"math/big"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/chain/evm/solidity"
)

// A Handler is a function for one kind of event of some contracts, whose arguments are a
// T. Each of its methods returns a changed copy.
type Handler[T any] struct {
	base     handler
	decode   func(*evm.Log, *evm.Trace) (T, error)
	handle   func(*backend.Tx, Event[T]) error // nil for a factory's announcement
	prefetch func(Event[T]) []evm.Request
}

// AnyHandler is a [Handler] of any type.
type AnyHandler interface{ erase() *handler }

// A handler is a [Handler] without its type.
type handler struct {
	contract *Contract
	// signature is of an event or a function, and zero for transfers.
	signature solidity.Signature
	hash      evm.Word // of the signature
	sender    bool

	// run reports whether the occurrence fits the signature, and then handles it.
	run func(*backend.Tx, occurrence) (fits bool, err error)
	// requests returns the calls to fetch ahead. It is nil if there never are any.
	requests func(occurrence) []evm.Request
}

func (h *handler) ofLogs() bool { return h.signature.Keyword == solidity.Event }

// topics selects the logs of the handler's event.
func (h *handler) topics() [][]evm.Word {
	if h.signature.Anonymous {
		return nil
	}
	return [][]evm.Word{{h.hash}}
}

// mayFit reports whether a log has the first topic of the handler's event.
func (h *handler) mayFit(log *evm.Log) bool {
	return h.signature.Anonymous || len(log.Topics) > 0 && log.Topics[0] == h.hash
}

const selectorSize = 4

// On returns a handler for the logs of an event. An error or a panic of handle is that of
// the backend: nothing of the block is kept, and the follower stops.
func On[T any](c *Contract, event *abi.Event[T], handle func(*backend.Tx, Event[T]) error) Handler[T] {
	decode := func(log *evm.Log, _ *evm.Trace) (T, error) { return event.Decode(log) }
	return Handler[T]{base: handler{contract: c, signature: event.Signature()}, decode: decode, handle: handle}
}

// OnCall returns a handler for the calls of a function that succeeded, by transactions or
// by other contracts. It needs the traces of every block.
func OnCall[A, R any](c *Contract, function *abi.Function[A, R], handle func(*backend.Tx, Event[A]) error) Handler[A] {
	signature := function.Signature()
	signature.Keyword = solidity.Function
	decode := func(_ *evm.Log, t *evm.Trace) (A, error) { return function.DecodeInput(t.Input) }
	return Handler[A]{base: handler{contract: c, signature: signature}, decode: decode, handle: handle}
}

// A Transfer is a payment in the chain's own coin.
type Transfer struct {
	From, To evm.Address
	Value    *big.Int
}

// OnTransfer returns a handler for the payments from or to the addresses, which need not
// be contracts. Fees, rewards and withdrawals are not among them. It needs the traces of
// every block.
func OnTransfer(c *Contract, handle func(*backend.Tx, Event[Transfer]) error) Handler[Transfer] {
	decode := func(_ *evm.Log, t *evm.Trace) (Transfer, error) {
		return Transfer{t.From, t.To, new(big.Int).Set(t.Value)}, nil
	}
	return Handler[Transfer]{base: handler{contract: c}, decode: decode, handle: handle}
}

// WithSender lets the handler use [Event.Sender] and [Event.Transaction].
func (h Handler[T]) WithSender() Handler[T] {
	h.base.sender = true
	return h
}

// Prefetch names calls that the handler will [Read], each made by [Ask]. They are then
// sent in batches, while earlier blocks are being applied. That changes only the speed.
// The function is called concurrently, and its event has no ID.
func (h Handler[T]) Prefetch(calls func(Event[T]) []evm.Request) Handler[T] {
	h.prefetch = calls
	return h
}

func (h Handler[T]) erase() *handler {
	erased := h.base
	erased.hash = erased.signature.Hash()
	erased.run = func(tx *backend.Tx, o occurrence) (bool, error) {
		args, err := h.decode(o.Log, o.Trace)
		if err != nil || h.handle == nil {
			return err == nil, nil
		}
		return true, h.handle(tx, Event[T]{args, o})
	}
	if h.prefetch != nil {
		erased.requests = func(o occurrence) []evm.Request {
			args, err := h.decode(o.Log, o.Trace)
			if err != nil {
				return nil
			}
			return h.prefetch(Event[T]{args, o})
		}
	}
	return &erased
}
