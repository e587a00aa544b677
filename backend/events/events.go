// Package events is a backend that needs only an ABI: it keeps a table for each
// of a contract's events, with a row for each log.
package events

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
)

// Name is the backend's [backend.Schema.Name].
const Name = "events"

// A Config says what to keep. A database records it, as JSON, in the schema's
// settings. The order of its lists does not count.
type Config struct {
	Contracts []evm.Address `json:"contracts"`
	// Events are signatures, as abi.NewEvent takes them.
	Events []string `json:"events"`
	// Others are the first topics of the contracts' events that are not wanted.
	// They keep those logs from being taken for an anonymous event's.
	Others []evm.Word `json:"others,omitempty"`
}

// ParseSettings returns the Config that a database has recorded.
func ParseSettings(settings string) (c Config, err error) {
	if err := json.Unmarshal([]byte(settings), &c); err != nil {
		return Config{}, fmt.Errorf("the settings of backend %s: %w", Name, err)
	}
	return c, nil
}

// A Position places a log in the chain, and is the key of its row.
type Position struct {
	Block uint64 `json:"block"`
	// Index counts the block's logs that match the filter, from 0, so it orders the
	// rows of all tables. A log's own index is not unique on every chain.
	Index uint32 `json:"index"`
}

// A Skip is a kind of log that fits none of the events.
type Skip struct {
	Contract evm.Address `json:"contract"`
	// Event is the table of the event whose first topic the log has, or empty.
	Event string `json:"event"`
}

// Skipped counts the logs that are in no table, since they fit no signature.
var Skipped = backend.NewTable("_skipped", backend.Ordered[Skip](), backend.Uint64)

// A Backend keeps the tables. Feed it from a source with its [Backend.Filter].
type Backend struct {
	schema    backend.Schema
	contracts []evm.Address
	// byTopic has no tables for a topic of Config.Others. It has several where
	// events differ only in which arguments are indexed.
	byTopic   map[evm.Word][]*table
	anonymous []*table
}

// New returns the backend that c describes.
func New(c Config) (*Backend, error) {
	if len(c.Contracts) == 0 || len(c.Events) == 0 {
		return nil, errors.New("there must be at least one contract and one event")
	}
	named, err := NameTables(c.Events)
	if err != nil {
		return nil, err
	}
	b := &Backend{
		schema:    backend.Schema{Name: Name, Version: 1, Sparse: true, Tables: backend.Tables(Skipped)},
		contracts: sortedSet(c.Contracts, func(a, b evm.Address) int { return bytes.Compare(a[:], b[:]) }),
		byTopic:   map[evm.Word][]*table{},
	}
	canonical := Config{Contracts: b.contracts}
	for _, n := range named {
		e := n.Event
		t, err := newTable(n.Table, e)
		if err != nil {
			return nil, err
		}
		b.schema.Tables = append(b.schema.Tables, t.rows)
		canonical.Events = append(canonical.Events, e.Signature().String())
		if e.Signature().Anonymous {
			b.anonymous = append(b.anonymous, t)
		} else {
			b.byTopic[e.Topic()] = append(b.byTopic[e.Topic()], t)
		}
	}
	for _, topic := range sortedSet(c.Others, compareWords) {
		if _, wanted := b.byTopic[topic]; !wanted && len(b.anonymous) > 0 {
			b.byTopic[topic], canonical.Others = nil, append(canonical.Others, topic)
		}
	}
	settings, err := json.Marshal(canonical)
	b.schema.Settings = string(settings)
	return b, err
}

func compareWords(a, b evm.Word) int { return bytes.Compare(a[:], b[:]) }

func sortedSet[T any](list []T, compare func(a, b T) int) []T {
	return slices.CompactFunc(slices.SortedFunc(slices.Values(list), compare), func(a, b T) bool { return compare(a, b) == 0 })
}

// Schema implements [backend.Backend].
func (b *Backend) Schema() backend.Schema { return b.schema }

// Filter selects the logs of the events, or all of the contracts' if one of the
// events is anonymous.
func (b *Backend) Filter() evm.Filter {
	filter := evm.Filter{Addresses: b.contracts}
	if len(b.anonymous) == 0 {
		filter.Topics = [][]evm.Word{slices.SortedFunc(maps.Keys(b.byTopic), compareWords)}
	}
	return filter
}

// Apply implements [backend.Backend]. Nothing tells two anonymous events of one
// shape apart, so a log gets a row in each table that it fits.
func (b *Backend) Apply(tx *backend.Tx, block chain.Block[evm.Block]) error {
	for i := range block.Body.Logs {
		log := &block.Body.Logs[i]
		tables, skip := b.candidates(log)
		fitsNone := len(tables) > 0
		for _, t := range tables {
			if row, ok := t.rowOf(log, block.Body.Time); ok {
				t.rows.Put(tx, Position{block.Slot, uint32(i)}, row)
				fitsNone = false
			}
		}
		if fitsNone {
			Skipped.Update(tx, skip, func(n uint64) uint64 { return n + 1 })
		}
	}
	return nil
}

// candidates returns the tables that a log may belong in, and how it is counted
// if it fits none.
func (b *Backend) candidates(log *evm.Log) ([]*table, Skip) {
	skip := Skip{Contract: log.Address}
	if len(log.Topics) == 0 {
		return b.anonymous, skip
	}
	tables, known := b.byTopic[log.Topics[0]]
	if !known {
		return b.anonymous, skip
	}
	if len(tables) > 0 {
		skip.Event = tables[0].rows.Name()
	}
	return tables, skip
}
