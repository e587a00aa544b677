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
	mu sync.RWMutex
	// rank is how many children were known before each.
	rank map[child]int
	of   map[int]brood // by selection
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
}

// Add makes an address a child of the selection with that index.
func (c *Children) Add(selection int, address Address) { c.add(child{selection, address}) }

// add returns how many children must be known to include this one.
func (c *Children) add(k child) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.rank == nil {
		c.rank, c.of = map[child]int{}, map[int]brood{}
	}
	if rank, known := c.rank[k]; known {
		return rank + 1
	}
	b := c.of[k.selection]
	c.of[k.selection] = brood{append(b.addresses, k.address), append(b.bits, bitsOf(k.address[:]))}
	c.rank[k] = len(c.rank)
	return len(c.rank)
}

// Has reports whether an address is known as a child of the selection with that index.
func (c *Children) Has(selection int, address Address) bool {
	_, known := c.rankOf(child{selection, address})
	return known
}

func (c *Children) rankOf(k child) (int, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	rank, known := c.rank[k]
	return rank, known
}

// fill returns the parts with the children that are known now, and how many those are.
func (c *Children) fill(fixed wanted) (wanted, int) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	parts, known := slices.Clone(fixed), len(c.rank)
	for i := range parts {
		if p := &parts[i]; p.isChild != nil {
			p.listed, p.bloom = c.of[i].addresses, append(bloomQuery{c.of[i].bits}, p.bloom[1:]...)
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
