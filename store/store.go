// Package store is the contract between chainfollow and a storage engine: two
// ordered key-value columns with atomic, durable batches and snapshots.
//
// Programs open an engine from a package below this one and hand the [Store]
// to the follower. They call none of its methods but Close.
package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/chainfollow/chainfollow/store/internal/files"
)

// A Column is a key space of its own, ordered bytewise.
type Column uint8

// The cursor shares a column with the tables, so that an engine can commit a
// run of restored blocks atomically as one sorted file.
const (
	State   Column = iota // the backend's tables and the follower's own records
	Inverse               // rollback points and their inverse ops
	Columns               // the number of columns
)

// Validate returns an error for a number that names no column.
func (c Column) Validate() error {
	if c >= Columns {
		return fmt.Errorf("there is no column %d", c)
	}
	return nil
}

// Every engine takes keys of 1 to MaxKey bytes and values of up to MaxValue,
// and refuses a batch that holds any other.
const (
	MaxKey   = 2048
	MaxValue = 512 << 20
)

// Reserved starts the keys that an engine may keep for itself, in any column.
// Scans and Clear pass over them, and a batch that holds one is refused.
const Reserved = "\x00\x00store:"

var (
	// ErrClosed is returned by a store, writer or snapshot after Close.
	ErrClosed = errors.New("the database is closed")
	// ErrNotExist is returned by Open when there is no database to open.
	ErrNotExist = errors.New("there is no database there")
	// ErrLocked is returned by Open while another process uses a folder, and by
	// Writer while another process holds the lease of a remote database.
	ErrLocked = errors.New("another process is using the database")
	// ErrFenced is returned by a writer that a later one has replaced.
	ErrFenced = errors.New("another writer has taken over the database")
	// ErrReadOnly is returned by Writer on a store that was opened to Read.
	ErrReadOnly = errors.New("the database is open for reading only")
	// ErrDamaged is returned by Open, or by a later read, when a database's files
	// have lost part of what was committed. [Erase] can still empty its folder.
	ErrDamaged = files.ErrDamaged
	// ErrUnavailable means that a remote engine lost its connection. A commit
	// that returns it may have landed: ask for a new Writer, and only then read
	// what the database holds.
	ErrUnavailable = errors.New("the database is unavailable")
)

// A Store is an open database. It, its writer and its snapshots are safe for
// concurrent use.
type Store interface {
	// Engine returns the name of the engine that keeps the database.
	Engine() string
	// Snapshot returns the state after the newest commit. Neither taking nor
	// holding one blocks the writer.
	Snapshot() (Snapshot, error)
	// Writer returns the store's one writer. No commit of an earlier writer
	// lands after it returns.
	Writer(ctx context.Context) (Writer, error)
	// Close releases the database, its writer and its open snapshots.
	Close() error
}

// A Reader reads columns. It keeps none of its arguments.
type Reader interface {
	// Get returns a value that the caller owns: nil if the key is absent, and
	// empty but not nil if the value is empty.
	Get(c Column, key []byte) ([]byte, error)
	// GetMany is Get for each key, in as few round trips as the engine allows.
	GetMany(c Column, keys [][]byte) ([][]byte, error)
	// Scan calls yield for each row in r until it returns false. The bytes are
	// valid during that call only, and must not be changed. Yield may call any
	// method of the store.
	Scan(c Column, r Range, yield func(key, value []byte) bool) error
}

// A Snapshot is the state after one commit.
type Snapshot interface {
	Reader
	Close() error
}

// A Writer changes the database and reads its newest state. A read that
// overlaps a commit may see each key of that commit as before or as after it.
type Writer interface {
	Reader
	// Commit writes the batch atomically, and returns nil only once it is on
	// disk. After an error the batch has landed whole or not at all.
	//
	// An empty batch writes nothing, and fails if the writer has lost its folder
	// or its lease. That is how an idle program finds out.
	Commit(b Batch) error
	// Clear durably deletes the rows in r, in steps of bounded memory, and lets
	// go of their disk space. It is not atomic.
	Clear(ctx context.Context, c Column, r Range) error
	// Close ends the writer as a later one would, and lets another process take
	// over a remote database. The store stays open.
	Close() error
}

// CommitAs is w.Commit with a few words for the state that the batch leads to,
// such as "block 411". If a folder later loses its newest commits, the warning
// uses these labels to say where it was and where it is.
func CommitAs(w Writer, b Batch, label string) error {
	if labeller, ok := w.(interface{ CommitAs(Batch, string) error }); ok {
		return labeller.CommitAs(b, label)
	}
	return w.Commit(b)
}

// A Batch holds the writes of one commit, each column's in strictly rising key
// order. The engine neither keeps nor changes its bytes.
type Batch [Columns][]Write

// Validate returns an error for a batch that every engine must refuse.
func (b Batch) Validate() error {
	for _, writes := range b {
		var previous []byte
		for _, w := range writes {
			switch {
			case len(w.Key) == 0 || len(w.Key) > MaxKey:
				return fmt.Errorf("a key has %d bytes, and must have 1 to %d", len(w.Key), MaxKey)
			case len(w.Value) > MaxValue:
				return fmt.Errorf("a value has %d bytes, and may have at most %d", len(w.Value), MaxValue)
			case bytes.Compare(previous, w.Key) >= 0:
				return fmt.Errorf("a batch is out of order: key %x follows %x", w.Key, previous)
			}
			previous = w.Key
		}
		if _, found := slices.BinarySearchFunc(writes, Reserved, func(w Write, prefix string) int {
			return bytes.Compare(w.Key[:min(len(w.Key), len(prefix))], []byte(prefix))
		}); found {
			return fmt.Errorf("a key starts with %q, which is reserved", Reserved)
		}
	}
	return nil
}

// A Write sets a key, or deletes it if Value is nil.
type Write struct {
	Key, Value []byte
}

// A Range is the keys from Start up to but not including End. A nil bound is
// open, and a range whose End is not above its Start is empty.
type Range struct {
	Start, End []byte
	Reverse    bool // scan from the highest key down
}

// Prefix returns the range of the keys that start with p.
func Prefix(p []byte) Range {
	for i := len(p) - 1; i >= 0; i-- {
		if p[i] != 0xff {
			end := bytes.Clone(p[:i+1])
			end[i]++
			return Range{Start: p, End: end}
		}
	}
	return Range{Start: p}
}

// Intersect returns the keys that are in both ranges, in r's direction.
func (r Range) Intersect(o Range) Range {
	if bytes.Compare(o.Start, r.Start) > 0 {
		r.Start = o.Start
	}
	if r.End == nil || o.End != nil && bytes.Compare(o.End, r.End) < 0 {
		r.End = o.End
	}
	return r
}

// After returns what is left of the range once a scan has passed key.
func (r Range) After(key []byte) Range {
	if r.Reverse {
		return r.Intersect(Range{End: append([]byte{}, key...)})
	}
	return r.Intersect(Range{Start: append(bytes.Clone(key), 0)})
}

// Contains reports whether key is in the range.
func (r Range) Contains(key []byte) bool {
	return bytes.Compare(key, r.Start) >= 0 && (r.End == nil || bytes.Compare(key, r.End) < 0)
}

// Empty reports whether no key can be in the range.
func (r Range) Empty() bool {
	return r.End != nil && bytes.Compare(r.Start, r.End) >= 0
}
