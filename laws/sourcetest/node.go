package sourcetest

import (
	"errors"
	"sync"
)

// ErrFault is the failure that a script injects.
var ErrFault = errors.New("the node failed, as scripted")

// A Node is the model that a test serves through its protocol. Its chain grows,
// forks and fails as a script says, also between two questions.
type Node struct {
	mu      sync.Mutex
	chain   Chain
	changed chan struct{}
	// script, if set, runs before each answer. It may change the chain.
	script func(Chain) (Chain, error)
}

// Answer returns the chain from which to answer one question. Call it for each,
// and for each item of a batch if real nodes do not answer batches atomically.
// If it returns [ErrFault], fail the question in a way that can pass, such as
// HTTP 503 or a dropped connection.
func (n *Node) Answer() (Chain, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.script == nil {
		return n.chain, nil
	}
	next, err := n.script(n.chain)
	n.set(next)
	return next, err
}

// Changed returns a channel that is closed when the head next changes, for a
// server that pushes.
func (n *Node) Changed() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.changed == nil {
		n.changed = make(chan struct{})
	}
	return n.changed
}

func (n *Node) set(next Chain) {
	if n.changed != nil && next.Head() != n.chain.Head() {
		close(n.changed)
		n.changed = nil
	}
	n.chain = next
}

// change replaces the chain by what fn makes of it, and returns that.
func (n *Node) change(fn func(Chain) Chain) Chain {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.set(fn(n.chain))
	return n.chain
}

func (n *Node) current() Chain { return n.change(func(c Chain) Chain { return c }) }

func (n *Node) play(script func(Chain) (Chain, error)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.script = script
}
