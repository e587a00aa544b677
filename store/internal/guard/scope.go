package guard

import (
	"errors"
	"sync"

	"github.com/chainfollow/chainfollow/store"
)

// A scope is the lifetime of a database, a snapshot or an iterator. Closing it
// waits for the calls inside it and closes its children first, which is what
// keeps an engine written in C from touching freed memory.
type scope struct {
	parent  *scope
	release func() error

	calls  sync.RWMutex // read-locked during a call, which runs no code of the user's
	closed bool

	family   sync.Mutex
	children map[*scope]struct{}
}

// enter keeps the scope, and so its parents, open until leave.
func (s *scope) enter() error {
	s.calls.RLock()
	if s.closed {
		s.calls.RUnlock()
		return store.ErrClosed
	}
	return nil
}

func (s *scope) leave() { s.calls.RUnlock() }

// child returns a scope that ends no later than s, which the caller has entered.
func (s *scope) child(release func() error) *scope {
	c := &scope{parent: s, release: release}
	s.family.Lock()
	defer s.family.Unlock()
	if s.children == nil {
		s.children = map[*scope]struct{}{}
	}
	s.children[c] = struct{}{}
	return c
}

// close returns once the scope is released, by this call or by another.
func (s *scope) close() error {
	s.calls.Lock()
	defer s.calls.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true

	s.family.Lock()
	children := s.children
	s.children = nil
	s.family.Unlock()
	var err error
	for c := range children {
		err = errors.Join(err, c.close())
	}
	err = errors.Join(err, s.release())

	if s.parent != nil {
		s.parent.family.Lock()
		defer s.parent.family.Unlock()
		delete(s.parent.children, s)
	}
	return err
}
