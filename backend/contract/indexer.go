package contract

import (
	"slices"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/solidity"
)

// A Backend is the [backend.Backend] of some handlers. It keeps nothing in memory, so one
// serves any number of databases.
type Backend struct {
	schema backend.Schema
	// contracts has each factory before its children. Groups are their indexes.
	contracts []*Contract
	group     map[*Contract]uint32
	handlers  []*handler

	// byTopic and anonymous have the handlers of logs, and ofTraces the others, in order.
	byTopic             map[evm.Word][]*handler
	anonymous, ofTraces []*handler
	hasChildren         bool
	senders             bool
}

// Skipped counts, by the name of an event or a function, the logs and calls that had its
// contract and its first topic or selector, but fitted no handler's signature.
var Skipped = backend.NewTable("_skipped", backend.String, backend.Uint64)

// Indexer returns the backend that calls the handlers, in the order of execution. Several
// that match one event run in the order given here. It sets the schema's Sparse, and adds
// to its tables [Skipped] and, if there is a factory, "_children".
func Indexer(schema backend.Schema, handlers ...AnyHandler) *Backend {
	x := &Backend{group: map[*Contract]uint32{}, byTopic: map[evm.Word][]*handler{}}
	for _, h := range handlers {
		x.add(h.erase())
	}
	schema.Tables, schema.Sparse = append(slices.Clip(schema.Tables), Skipped), len(x.ofTraces) == 0
	if x.hasChildren {
		schema.Tables = append(schema.Tables, children)
	}
	x.schema = schema
	return x
}

func (x *Backend) add(h *handler) {
	if _, known := x.group[h.contract]; !known {
		if h.contract.parent != nil {
			x.hasChildren = true
			x.add(h.contract.announcement)
		}
		x.group[h.contract] = uint32(len(x.contracts))
		x.contracts = append(x.contracts, h.contract)
	}
	x.handlers, x.senders = append(x.handlers, h), x.senders || h.sender
	switch topic := h.hash; {
	case !h.ofLogs():
		x.ofTraces = append(x.ofTraces, h)
	case h.signature.Anonymous:
		x.anonymous = append(x.anonymous, h)
		for topic := range x.byTopic {
			x.byTopic[topic] = append(x.byTopic[topic], h)
		}
	case x.byTopic[topic] == nil:
		x.byTopic[topic] = append(slices.Clone(x.anonymous), h)
	default:
		x.byTopic[topic] = append(x.byTopic[topic], h)
	}
}

// Schema implements [backend.Backend].
func (x *Backend) Schema() backend.Schema { return x.schema }

// Addresses returns those that were given to [At].
func (x *Backend) Addresses() (all []evm.Address) {
	for _, c := range x.contracts {
		all = append(all, c.addresses...)
	}
	return all
}

// A Listener says what one handler, or one factory's announcement, is for.
type Listener struct {
	// Signature is that of an event or a function, and zero for transfers.
	Signature solidity.Signature
	// Addresses are the contracts, unless Any is set.
	Addresses []evm.Address
	Any       bool
	From      uint64
}

// Listeners returns what the indexer listens to after the blocks, each of which has its
// Number. It is for generators of blocks, such as that of package evmtest.
func (x *Backend) Listeners(blocks ...Block) []Listener {
	known := childList{}
	for i := range blocks {
		x.adopt(known, blocks[i].Number, blocks[i].Logs)
	}
	listeners := make([]Listener, len(x.handlers))
	for i, h := range x.handlers {
		c := h.contract
		addresses := slices.Concat(c.addresses, known[x.group[c]])
		listeners[i] = Listener{h.signature, addresses, c.parent == nil && c.listed == nil, c.from}
	}
	return listeners
}
