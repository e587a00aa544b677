package cometindex

import (
	"cmp"
	"iter"
	"slices"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/internal/core/paging"
)

const (
	// maxPageBytes ends a page of large transactions early.
	maxPageBytes = 16 << 20
	// readAhead is the most transactions in one read of the engine.
	readAhead = 64
)

// A Page picks a part of a look-up's answer. Its After is the [Found.Next] of the page before.
type Page = backend.Page

// Found is one page of transactions, in the chain's order or its reverse.
type Found struct {
	Txs []Tx `json:"txs"`
	// Next is empty on the last page.
	Next string `json:"next"`
}

// A Tx is a transaction and where it is.
type Tx struct {
	Position
	cometbft.Tx
}

// ByHash finds the transactions with a hash. There can be several, since nothing
// in CometBFT keeps a transaction from being in another block again.
func ByHash(r backend.Reader, hash chain.Hash, page Page) (Found, error) {
	p, err := newPager(page)
	if err != nil {
		return Found{}, err
	}
	d := shorten(hash)
	scan := txsByHash.Scan(r).Under(hashKey{Hash: d}, 1)
	return p.fill(r, func(yield func(Position) bool) {
		for k := range resume(scan, p, func(at Position) hashKey { return hashKey{d, at.Height, at.Index} }) {
			if !yield(Position{k.Height, k.Index}) {
				return
			}
		}
	}, func(tx cometbft.Tx) bool { return tx.Hash == hash })
}

// ByEvent finds the transactions that have an event of a type with an attribute.
// All three strings are matched exactly, and may be any bytes of any length.
func ByEvent(r backend.Reader, eventType, key, value string, page Page) (Found, error) {
	p, err := newPager(page)
	if err != nil {
		return Found{}, err
	}
	d := digestOf(hashAttribute(eventType, key, value))
	scan := txsByEvent.Scan(r).Under(eventKey{Attribute: d}, 1)
	return p.fill(r, func(yield func(Position) bool) {
		for k, indexes := range resume(scan, p, func(at Position) eventKey { return eventKey{d, at.Height} }) {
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

// A pager is a Page whose cursor has been read.
type pager struct {
	Page
	after *Position // nil on the first page
}

func newPager(page Page) (pager, error) {
	if page.After == "" {
		return pager{Page: page}, nil
	}
	height, index, err := paging.ParseCursor(page.After)
	return pager{page, &Position{height, index}}, err
}

// resume scans in the page's direction, from the row that holds its cursor.
func resume[K, V any](scan backend.Scan[K, V], p pager, keyOf func(Position) K) iter.Seq2[K, V] {
	switch {
	case p.after == nil:
	case p.Reverse:
		scan = scan.Through(keyOf(*p.after))
	default:
		scan = scan.From(keyOf(*p.after))
	}
	if p.Reverse {
		scan = scan.Reverse()
	}
	return scan.All()
}

// fill reads the candidates that belong on the page, and keeps those that match.
func (p pager) fill(r backend.Reader, candidates iter.Seq[Position], matches func(cometbft.Tx) bool) (Found, error) {
	limit, size := paging.Rows(p.Limit), 0
	found := Found{Txs: []Tx{}}
	var pending []Position
	flush := func() {
		txs, _ := Txs.GetMany(r, pending)
		for i, tx := range txs {
			if !matches(tx) {
				continue
			}
			if len(found.Txs) == limit || size > maxPageBytes {
				last := found.Txs[len(found.Txs)-1]
				found.Next = paging.Cursor(last.Height, last.Index)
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
			if flush(); found.Next != "" {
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
func (p pager) passed(at Position) bool {
	if p.after == nil {
		return false
	}
	order := cmp.Or(cmp.Compare(at.Height, p.after.Height), cmp.Compare(at.Index, p.after.Index))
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
