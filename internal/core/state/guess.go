package state

import (
	"bytes"
	"errors"
	"runtime"

	"github.com/chainfollow/chainfollow/store"
)

// A guesser is the store of a [Rehearsal]'s scratch buffer, which asks it once for each
// row. It answers from memory if it can. Otherwise it goes by what the same place in the
// backend's code has found before: one place may need its rows to be there, and another not.
//
// Its usual guess is that there is no row, which is what a backend gets after any error
// of the store. It makes up a value only for a place that changes each row that it
// reads: a backend has no use for a cache of those, as it may for rows that stay.
type guesser struct {
	buffer *Buffer
	sites  map[site]*finds

	missing      [][]byte // the keys whose values were guessed
	missingBytes int      // about what those rows will take
	lastGuess    *finds   // in this block
	learning     bool     // the rest of the block gets true rows
	found        []find   // the true rows that it has got since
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
	// highest is the value that sorts highest, which is the likeliest to pass a check
	// such as that for a sufficient balance. It is nil if no row was found.
	highest []byte
	stays   bool // a row was left as it was by the block that read it
	needed  bool // a block has failed when it was told that there is no row
}

// A find is a row that a site has read.
type find struct {
	key []byte
	by  *finds
}

const readsBeforeGuessing = 8

// Forget drops the guesses, so that they are learnt again.
func (g *guesser) Forget() { clear(g.sites) }

func (g *guesser) Get(_ store.Column, key []byte) ([]byte, error) {
	if value, ok := g.buffer.known(key); ok {
		return value, nil
	}
	at := site{table: tableOf(key)}
	runtime.Callers(2, at.calls[:])
	f := g.sites[at]
	if f == nil {
		f = new(finds)
		g.sites[at] = f
	}
	if f.reads < readsBeforeGuessing {
		g.learning = true
	}
	// A scan would find the truth, and disagree with a guess.
	if !g.learning && !f.needed && !g.scanned(key) {
		return g.guess(key, f), nil
	}
	value, err := g.buffer.Get(key)
	f.reads++
	if value != nil && g.learning {
		g.found = append(g.found, find{key, f})
		if bytes.Compare(value, f.highest) >= 0 {
			f.highest = bytes.Clone(value)
		}
	}
	return value, g.note(err)
}

func (g *guesser) guess(key []byte, f *finds) []byte {
	g.missing, g.lastGuess = append(g.missing, key), f
	g.missingBytes += len(key) + len(f.highest) + writeOverhead
	if f.stays {
		return nil
	}
	return f.highest
}

// learn takes in how a block has ended, and which rows it has changed.
func (g *guesser) learn(ok bool, changed func(key []byte) bool) {
	for _, row := range g.found {
		row.by.stays = row.by.stays || !changed(row.key)
	}
	if !ok && g.lastGuess != nil && g.lastGuess.stays {
		g.lastGuess.needed = true
	}
	g.found, g.lastGuess = nil, nil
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
