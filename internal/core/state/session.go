package state

import (
	"encoding/binary"
	"fmt"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/store"
)

// maxKey is backend.MaxKey: the longest encoded key of a table.
const maxKey = 1024

// A Session is one use of the tables by a backend or a reader. It remembers its
// first error, so that none can be ignored.
type Session struct {
	// Part tells apart the composed backends that take turns with the session.
	Part     int
	metaPart map[string]int // the Part that set each name in meta

	layout *Layout
	rows   rows    // nil outside Begin and End
	buffer *Buffer // nil for a view of a snapshot
	point  chain.Point
	meta   map[string]string
	err    error
	// storeFailed says that err came from the store.
	storeFailed bool

	spill  func() error
	pinned int // scans and updates under way; a spill would invalidate their rows

	ops int // how many table operations there have been, in all uses
	// tableOps counts them by table, in the session of a [Rehearsal]. It is nil in any other.
	tableOps []int

	lastTable *Table
	lastID    uint16
	key       [128]byte
	value     []byte
}

// A Handle is embedded in backend.Tx and backend.View. It has no exported methods,
// so their users cannot reach the session.
type Handle struct{ session *Session }

func (h *Handle) attach(s *Session) { h.session = s }

// Attach points h, a new Tx or View, at s, and returns it.
func Attach[H interface{ attach(*Session) }](h H, s *Session) H {
	h.attach(s)
	return h
}

// SessionOf returns the session that h was attached to.
func SessionOf(h Handle) *Session { return h.session }

type rows interface {
	Get(key []byte) ([]byte, error)
	GetMany(keys [][]byte) ([][]byte, error)
	Scan(r store.Range, yield func(key, value []byte) bool) error
}

// column is the State column of a store.
type column struct{ from store.Reader }

func (c column) Get(key []byte) ([]byte, error) { return c.from.Get(store.State, key) }

func (c column) GetMany(keys [][]byte) ([][]byte, error) { return c.from.GetMany(store.State, keys) }

func (c column) Scan(r store.Range, yield func(key, value []byte) bool) error {
	return c.from.Scan(store.State, r, yield)
}

// NewSession returns a session that can be begun and ended any number of times. A
// view of it says that it is at p.
func NewSession(l *Layout, p chain.Point) *Session {
	return &Session{layout: l, point: p}
}

// Begin starts a use of b.
func (s *Session) Begin(b *Buffer) { s.rows, s.buffer = b, b }

// BeginUncached starts a use of b that only reads, and adds no rows to it.
func (s *Session) BeginUncached(b *Buffer) { s.rows = uncached{b} }

// BeginRead starts a use of r that only reads.
func (s *Session) BeginRead(r store.Reader) { s.rows = column{r} }

// SpillWith makes the session call commit whenever the buffer is full, until End.
func (s *Session) SpillWith(commit func() error) { s.spill = commit }

// End ends the use. Any table operation panics until the next one begins.
func (s *Session) End() {
	if s.meta != nil {
		clear(s.metaPart)
	}
	s.rows, s.buffer, s.meta, s.err, s.spill, s.pinned, s.storeFailed = nil, nil, nil, nil, nil, 0, false
}

// Meta returns the metadata that was set.
func (s *Session) Meta() map[string]string { return s.meta }

// Point returns the point given to [NewSession].
func (s *Session) Point() chain.Point { return s.point }

// Err returns the first error.
func (s *Session) Err() error { return s.err }

// ErrOrRehearsing returns why what was read cannot be relied on: the first error, or a rehearsal.
func (s *Session) ErrOrRehearsing() error {
	if s.err == nil && s.tableOps != nil {
		return errRehearsing
	}
	return s.err
}

// Ops returns how many table operations there have been, in all uses.
func (s *Session) Ops() int { return s.ops }

// StoreFailed reports whether the first error came from the store.
func (s *Session) StoreFailed() bool { return s.storeFailed }

// checkStore is Check for the result of a call to the store.
func (s *Session) checkStore(t *Table, err error) {
	if err != nil && s.err == nil {
		s.storeFailed = true
		s.fail(t, err)
	}
}

// Check records err, if any, as met in table t, and reports whether all is well.
func (s *Session) Check(t *Table, err error) bool {
	if err != nil {
		s.fail(t, err)
	}
	return s.err == nil
}

func (s *Session) fail(t *Table, err error) {
	if s.err == nil {
		s.err = fmt.Errorf("table %s: %w", t.Name, err)
	}
}

// SetMeta records a piece of a block's metadata. Another part must not have set it.
func (s *Session) SetMeta(name, value string) {
	if s.meta == nil {
		s.meta = map[string]string{}
	}
	if s.metaPart == nil {
		s.metaPart = map[string]int{}
	}
	if _, set := s.meta[name]; set && s.metaPart[name] != s.Part && s.err == nil {
		s.err = fmt.Errorf("two composed backends set the metadata %q: rename it in one of them", name)
	}
	s.meta[name] = value
	s.metaPart[name] = s.Part
}

// Key returns the prefix of t's keys, in scratch space that the next call reuses.
func (s *Session) Key(t *Table) []byte {
	if s.rows == nil {
		panic("chainfollow: a Tx or View was used after the call that it was given to returned")
	}
	s.ops++
	if s.tableOps != nil && s.ops > maxRehearsedOps {
		panic(errRehearsing)
	}
	if t != s.lastTable {
		id, err := s.layout.id(t)
		if err != nil {
			if s.err == nil {
				s.err = err
			}
			return s.key[:PrefixSize]
		}
		s.lastTable, s.lastID = t, id
	}
	if s.tableOps != nil {
		s.tableOps[s.lastID]++
	}
	return binary.BigEndian.AppendUint16(s.key[:0], s.lastID)
}

// Value returns scratch space for the value of the next Set.
func (s *Session) Value() []byte {
	if s.value == nil {
		s.value = make([]byte, 0, 64)
	}
	return s.value[:0]
}

// Fits reports whether a row can have this key. Any other key is absent.
func Fits(key []byte) bool { return len(key) <= PrefixSize+maxKey }

// Get returns the value of key, and nil if it has none or after an error.
func (s *Session) Get(t *Table, key []byte) []byte {
	if s.err != nil || !Fits(key) {
		return nil
	}
	value, err := s.rows.Get(key)
	s.checkStore(t, err)
	s.spillIfFull(t)
	return value
}

// GetMany is Get for keys that fit. After an error it returns no values.
func (s *Session) GetMany(t *Table, keys [][]byte) [][]byte {
	if s.err != nil {
		return nil
	}
	values, err := s.rows.GetMany(keys)
	s.checkStore(t, err)
	s.spillIfFull(t)
	return values
}

// Scan calls yield for each row in r until it returns false or an error is met.
func (s *Session) Scan(t *Table, r store.Range, yield func(key, value []byte) bool) {
	if s.err != nil {
		return
	}
	s.pinned++
	err := s.rows.Scan(r, func(key, value []byte) bool { return yield(key, value) && s.err == nil })
	s.pinned--
	s.checkStore(t, err)
}

// Hold returns the row of key. If ok, the caller must then call Set on it.
func (s *Session) Hold(t *Table, key []byte) (row Row, ok bool) {
	if !Fits(key) {
		s.fail(t, fmt.Errorf("a key of %d bytes is longer than the limit of %d: store a hash of it", len(key)-PrefixSize, maxKey))
	}
	if s.err != nil {
		return 0, false
	}
	s.pinned++
	return s.buffer.Row(key), true
}

// Load returns the value of a held row, and nil if it has none or on an error.
func (s *Session) Load(t *Table, row Row) []byte {
	value, err := s.buffer.Load(row)
	s.checkStore(t, err)
	return value
}

// Set gives a held row a value, or deletes it if that is nil.
func (s *Session) Set(t *Table, row Row, value []byte) {
	s.pinned--
	if len(value) > store.MaxValue {
		s.fail(t, fmt.Errorf("a value of %d bytes is larger than the limit of %d", len(value), store.MaxValue))
	}
	if s.err != nil {
		return
	}
	s.buffer.Set(row, value)
	if cap(value) > cap(s.value) && cap(value) <= maxChunk {
		s.value = value
	}
	s.spillIfFull(t)
}

func (s *Session) spillIfFull(t *Table) {
	if s.spill != nil && s.err == nil && s.pinned == 0 && s.buffer.Full(0) {
		s.checkStore(t, s.spill())
	}
}
