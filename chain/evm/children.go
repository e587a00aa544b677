package evm

import (
	"context"
	"slices"
	"sync"
)

// Children holds the addresses that the factories of a source are known to have
// announced. It only grows: a child of an orphaned block stays, which costs an address
// in the queries and nothing else. Its zero value is empty.
//
// A stream that does not begin at the origin must be given, by [WithChildren], all that
// were announced up to its tip. It adds the later ones itself.
type Children struct {
	mu  sync.RWMutex
	all map[child]entry
	// listings counts the children, and once more each that a fork has announced earlier.
	listings int
	of       map[int]brood // by selection
}

type entry struct {
	// rank is how many listings there were before its first, and latest before its last.
	rank, latest int
	since        uint64
}

type child struct {
	selection int
	address   Address
}

// A brood is the children of one selection. Its lists are only appended to, so a copy of
// it stays as it is.
type brood struct {
	addresses []Address
	bits      []bloomBits
	since     []uint64
}

// Add makes an address a child of the selection with that index.
func (c *Children) Add(selection int, address Address) { c.add(child{selection, address}, 0) }

// add returns how many children must be known to include this one from that block on. The
// archive answers without a child for blocks before its announcement, so one that turns
// out to be older is listed anew.
func (c *Children) add(k child, since uint64) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.all == nil {
		c.all, c.of = map[child]entry{}, map[int]brood{}
	}
	e, known := c.all[k]
	switch {
	case !known:
		e.rank = c.listings
	case e.since <= since:
		return e.latest + 1
	}
	b := c.of[k.selection]
	c.of[k.selection] = brood{append(b.addresses, k.address), append(b.bits, bitsOf(k.address[:])), append(b.since, since)}
	c.all[k] = entry{e.rank, c.listings, since}
	c.listings++
	return c.listings
}

// Has reports whether an address is known as a child of the selection with that index.
func (c *Children) Has(selection int, address Address) bool {
	_, known := c.rankOf(child{selection, address})
	return known
}

func (c *Children) rankOf(k child) (int, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	e, known := c.all[k]
	return e.rank, known
}

// fill returns the parts with the children that are known now, and how many those are.
func (c *Children) fill(fixed wanted) (wanted, int) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	parts, known := slices.Clone(fixed), c.listings
	for i := range parts {
		if p := &parts[i]; p.isChild != nil {
			p.listed, p.bloom = c.of[i].addresses, append(bloomQuery{c.of[i].bits}, p.bloom[1:]...)
			p.since = c.of[i].since
			p.isChild = func(a Address) bool {
				rank, ok := c.rankOf(child{i, a})
				return ok && rank < known
			}
		}
	}
	return parts, known
}

type childrenKey struct{}

// WithChildren returns the context for a Stream that is to use c, and add to it.
func WithChildren(ctx context.Context, c *Children) context.Context {
	return context.WithValue(ctx, childrenKey{}, c)
}
