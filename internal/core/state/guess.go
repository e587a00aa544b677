package state

import (
	"bytes"
	"errors"
	"runtime"

	"github.com/chainfollow/chainfollow/store"
)

// A guesser is the store of a [Rehearsal]'s scratch buffer, which asks it once for each
// row. It answers from memory if it can, and otherwise with what the same place in the
// backend's code has found before: one place may need its rows to be there, and another not.
type guesser struct {
	buffer *Buffer
	sites  map[site]*finds

	missing      [][]byte // the keys whose values were guessed
	missingBytes int      // about what those rows will take
	learning     bool     // a site had no guess yet, so the rest of the block gets true rows
	failed       error    // why the answers cannot be relied on
}

// A site is a place in the backend's code that reads a table. It is the innermost calls
// on the stack: up to four of ours, and then the backend's.
type site struct {
	table uint16
	calls [7]uintptr
}

// finds is what the true reads from a site have found.
type finds struct {
	reads int
	// guess is nil if none found a row. Otherwise it is the value that sorts highest,
	// which is the likeliest to pass a check such as that for a sufficient balance.
	guess []byte
}

const readsBeforeGuessing = 8

// Forget drops the guesses, so that they are learnt again.
func (g *guesser) Forget() { clear(g.sites) }

func (g *guesser) Get(_ store.Column, key []byte) ([]byte, error) {
	if value, ok := g.buffer.known(key); ok {
		return value, nil
	}
	if g.scanned(key) { // a scan would find the truth, and disagree with a guess
		value, err := g.buffer.Get(key)
		return value, g.note(err)
	}
	at := site{table: tableOf(key)}
	runtime.Callers(2, at.calls[:])
	f := g.sites[at]
	if f == nil {
		f = new(finds)
		g.sites[at] = f
	}
	if f.reads >= readsBeforeGuessing && !g.learning {
		g.missing = append(g.missing, key)
		g.missingBytes += len(key) + len(f.guess) + writeOverhead
		return f.guess, nil
	}
	value, err := g.buffer.Get(key)
	if value != nil && bytes.Compare(value, f.guess) >= 0 {
		f.guess = bytes.Clone(value)
	}
	f.reads++
	g.learning = true
	return value, g.note(err)
}

// GetMany makes no guesses, as it is in bulk already.
func (g *guesser) GetMany(_ store.Column, keys [][]byte) ([][]byte, error) {
	values, err := g.buffer.GetMany(keys)
	return values, g.note(err)
}

var errScanAfterGuess = errors.New("a table is scanned for the first time, and may hold guesses")

func (g *guesser) Scan(_ store.Column, r store.Range, yield func(key, value []byte) bool) error {
	if !g.scanned(r.Start) && len(g.missing) > 0 {
		return g.note(errScanAfterGuess)
	}
	return g.note(g.buffer.Scan(r, yield))
}

// scanned reports whether blocks scan the table of key.
func (g *guesser) scanned(key []byte) bool {
	return g.buffer.order != nil && g.buffer.order.tables[tableOf(key)]
}

func (g *guesser) note(err error) error {
	if err != nil {
		g.failed = err
	}
	return err
}
