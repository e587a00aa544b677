package cometindex

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
)

const (
	// DefaultLimit is the length of a page whose Limit is zero.
	DefaultLimit = 100
	// MaxLimit is the most transactions on one page.
	MaxLimit = 1000
	// maxPageBytes ends a page of large transactions early.
	maxPageBytes = 16 << 20
	// readAhead is the most transactions in one read of the engine.
	readAhead = 64
)

// A Page picks a part of a look-up's answer. The zero value is the first.
type Page struct {
	// After is the [Found.Next] of the page before.
	After *Position
	// Limit is the most transactions to return, up to [MaxLimit].
	Limit int
	// Reverse goes from the newest to the oldest.
	Reverse bool
}

// Found is one page of transactions, in the chain's order or its reverse.
type Found struct {
	Txs []Tx `json:"txs"`
	// Next is nil on the last page.
	Next *Position `json:"next"`
}

// A Tx is a transaction and where it is.
type Tx struct {
	Position
	cometbft.Tx
}

// ByHash finds the transactions with a hash. There can be several, since nothing
// in CometBFT keeps a transaction from being in another block again.
func ByHash(r backend.Reader, hash chain.Hash, page Page) (Found, error) {
	d := shorten(hash)
	scan := txsByHash.Scan(r).Under(hashKey{Hash: d}, 1)
	return page.fill(r, func(yield func(Position) bool) {
		for k := range resume(scan, page, func(p Position) hashKey { return hashKey{d, p.Height, p.Index} }) {
			if !yield(Position{k.Height, k.Index}) {
				return
			}
		}
	}, func(tx cometbft.Tx) bool { return tx.Hash == hash })
}

// ByEvent finds the transactions that have an event of a type with an attribute.
// All three strings are matched exactly, and may be any bytes of any length.
func ByEvent(r backend.Reader, eventType, key, value string, page Page) (Found, error) {
	d := digestOf(hashAttribute(eventType, key, value))
	scan := txsByEvent.Scan(r).Under(eventKey{Attribute: d}, 1)
	return page.fill(r, func(yield func(Position) bool) {
		for k, indexes := range resume(scan, page, func(p Position) eventKey { return eventKey{d, p.Height} }) {
			if page.Reverse {
				slices.Reverse(indexes)
			}
			for _, index := range indexes {
				if !yield(Position{k.Height, index}) {
					return
				}
			}
		}
	}, func(tx cometbft.Tx) bool {
		return slices.ContainsFunc(tx.Result.Events, func(e cometbft.Event) bool {
			return e.Type == eventType && slices.ContainsFunc(e.Attributes, func(a cometbft.Attribute) bool {
				return a.Key == key && a.Value == value
			})
		})
	})
}

// resume scans in the page's direction, from the row that holds its After.
func resume[K, V any](scan backend.Scan[K, V], page Page, keyOf func(Position) K) iter.Seq2[K, V] {
	switch {
	case page.After == nil:
	case page.Reverse:
		scan = scan.Through(keyOf(*page.After))
	default:
		scan = scan.From(keyOf(*page.After))
	}
	if page.Reverse {
		scan = scan.Reverse()
	}
	return scan.All()
}

// fill reads the candidates that belong on the page, and keeps those that match.
func (p Page) fill(r backend.Reader, candidates iter.Seq[Position], matches func(cometbft.Tx) bool) (Found, error) {
	if p.Limit < 0 || p.Limit > MaxLimit {
		return Found{}, fmt.Errorf("a page holds 1 to %d transactions, not %d", MaxLimit, p.Limit)
	}
	limit, size := cmp.Or(p.Limit, DefaultLimit), 0
	found := Found{Txs: []Tx{}}
	var pending []Position
	flush := func() {
		txs, _ := Txs.GetMany(r, pending)
		for i, tx := range txs {
			if !matches(tx) {
				continue
			}
			if len(found.Txs) == limit || size > maxPageBytes {
				found.Next = new(found.Txs[len(found.Txs)-1].Position)
				break
			}
			found.Txs, size = append(found.Txs, Tx{pending[i], tx}), size+sizeOf(tx)
		}
		pending = pending[:0]
	}
	for at := range candidates {
		if p.passed(at) {
			continue
		}
		// One match past the limit shows that there is a next page.
		if pending = append(pending, at); len(pending) == min(readAhead, limit+1-len(found.Txs)) {
			if flush(); found.Next != nil {
				break
			}
		}
	}
	if len(pending) > 0 {
		flush()
	}
	if err := r.Err(); err != nil {
		return Found{}, err
	}
	return found, nil
}

// passed reports whether a position belongs to an earlier page.
func (p Page) passed(at Position) bool {
	if p.After == nil {
		return false
	}
	order := cmp.Or(cmp.Compare(at.Height, p.After.Height), cmp.Compare(at.Index, p.After.Index))
	return order == 0 || order < 0 != p.Reverse
}

func sizeOf(tx cometbft.Tx) int {
	size := len(tx.Bytes) + len(tx.Result.Data) + len(tx.Result.Log) + len(tx.Result.Info)
	for _, event := range tx.Result.Events {
		for _, a := range event.Attributes {
			size += len(a.Key) + len(a.Value)
		}
	}
	return size
}

// Cursor writes the position as HEIGHT.INDEX, for a URL that asks for the next page.
func (p Position) Cursor() string { return fmt.Sprintf("%d.%d", p.Height, p.Index) }

// ParseCursor reads what [Position.Cursor] wrote. Empty text gives nil, which as
// [Page.After] is the first page.
func ParseCursor(cursor string) (*Position, error) {
	if cursor == "" {
		return nil, nil
	}
	heightText, indexText, _ := strings.Cut(cursor, ".")
	height, badHeight := strconv.ParseUint(heightText, 10, 64)
	index, badIndex := strconv.ParseUint(indexText, 10, 32)
	if badHeight != nil || badIndex != nil {
		return nil, fmt.Errorf("the cursor %.40q is not HEIGHT.INDEX", cursor)
	}
	return &Position{height, uint32(index)}, nil
}
