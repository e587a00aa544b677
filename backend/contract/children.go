package contract

import (
	"slices"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain/evm"
)

// A child is an address that a factory has announced, with the group of its [Contract].
type child struct {
	Group   uint32      `json:"group"`
	Address evm.Address `json:"address"`
}

// children says which addresses count. As a table it follows reorgs and restarts, while a
// source only has to fetch no less.
var children = backend.NewTable("_children", backend.Ordered[child](), backend.Empty)

// A childFinder is some set of children, and a childSet one that can grow.
type (
	childFinder interface{ has(child) bool }
	childSet    interface {
		childFinder
		add(child)
	}
)

type childTable struct{ tx *backend.Tx }

func (t childTable) has(c child) bool { return children.Has(t.tx, c) }
func (t childTable) add(c child)      { children.Put(t.tx, c, struct{}{}) }

// A childList has the few children of a test, by group.
type childList map[uint32][]evm.Address

func (l childList) has(c child) bool { return slices.Contains(l[c.Group], c.Address) }

func (l childList) add(c child) {
	if !l.has(c) {
		l[c.Group] = append(l[c.Group], c.Address)
	}
}

// includes reports whether an address is one of c's at a block.
func (x *Backend) includes(c *Contract, known childFinder, block uint64, address evm.Address) bool {
	switch {
	case block < c.from:
		return false
	case c.parent != nil:
		return known.has(child{x.group[c], address})
	}
	return c.listed == nil || c.listed[address]
}

// adopt adds the children that the logs of a block announce.
func (x *Backend) adopt(known childSet, block uint64, logs []evm.Log) {
	for group, c := range x.contracts {
		if c.parent == nil {
			continue
		}
		for i := range logs {
			log := &logs[i]
			if !c.announcement.mayFit(log) || !x.includes(c.parent, known, block, log.Address) {
				continue
			}
			if address, ok := c.child(log); ok {
				known.add(child{uint32(group), address})
			}
		}
	}
}
