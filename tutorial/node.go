package main

import (
	"crypto/sha256"
	"fmt"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/tutorial/balances"
)

type body = []balances.Transfer

func pay(from, to string, amount int64) body { return body{{From: from, To: to, Amount: amount}} }

// A node stands in for a blockchain. A block's slot is its height, from 1.
type node struct{ blocks []chain.Block[body] }

func (n *node) tip() chain.Point {
	if len(n.blocks) == 0 {
		return chain.Point{}
	}
	return n.blocks[len(n.blocks)-1].Point()
}

// add makes a block of each body.
func (n *node) add(bodies ...body) {
	for _, b := range bodies {
		hash := sha256.Sum256(fmt.Append(nil, n.tip().Hash, b))
		n.blocks = append(n.blocks, chain.Block[body]{Slot: n.tip().Slot + 1, Hash: chain.Hash(hash[:]), Body: b})
	}
}

// drop abandons the newest blocks.
func (n *node) drop(count int) { n.blocks = n.blocks[:len(n.blocks)-count] }

// after returns the events that lead from a point on the chain to its tip. Each
// says how many blocks follow it, which is all that decides the Runner's phase.
func (n *node) after(p chain.Point) (events []chain.Event[body]) {
	for _, b := range n.blocks[p.Slot:] {
		events = append(events, chain.Forward(b, p.Hash, n.tip().Slot-b.Slot))
		p = b.Point()
	}
	return events
}
