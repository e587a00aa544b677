package follower

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/rollback"
	"github.com/chainfollow/chainfollow/store"
)

// A Reader reads what has been committed to a database, without blocking its
// writer. It is safe for concurrent use.
type Reader struct {
	store   store.Store
	schema  *schema
	checked atomic.Uint64 // the checksum of an identity that matches the schema
	commit  atomic.Pointer[chan struct{}]
	pasts   pastCache
}

// NewReader returns a reader of b's tables in s. It needs no follower. Its views
// are refused with [ErrWrongDatabase] if s is another backend's.
func NewReader[B any](s store.Store, b backend.Backend[B]) (*Reader, error) {
	schema, err := newSchema(b)
	if err != nil {
		return nil, err
	}
	return newReader(s, schema), nil
}

func newReader(s store.Store, schema *schema) *Reader { return &Reader{store: s, schema: schema} }

// atState calls read with a snapshot that holds the schema's tables.
func (r *Reader) atState(read func(store.Reader, cursor) error) error {
	return atCursor(r.store, func(from store.Reader, cur cursor) error {
		if err := cur.readable(); err != nil {
			return err
		}
		if r.checked.Load() != cur.identity {
			id, err := readIdentity(from, cur)
			if err == nil {
				err = id.checkBackend(r.schema.id)
			}
			if err != nil {
				return err
			}
			r.checked.Store(cur.identity)
		}
		return read(from, cur)
	})
}

// Tables returns the backend's tables in name order.
func (r *Reader) Tables() []backend.AnyTable {
	return slices.SortedFunc(slices.Values(r.schema.declared), func(a, b backend.AnyTable) int { return cmp.Compare(a.Name(), b.Name()) })
}

// History returns the rollback points, oldest first.
func (r *Reader) History() (entries []rollback.Entry, err error) {
	err = r.atState(func(from store.Reader, cur cursor) error {
		return cur.span.Walk(from, func(e rollback.Entry) bool {
			entries = append(entries, e)
			return true
		})
	})
	slices.Reverse(entries)
	return entries, err
}

// Points returns the points that a rollback or a view can reach, the tip first, as
// [Runner.Points] does. They are all of one commit.
func (r *Reader) Points() (points []chain.Point, err error) {
	err = r.atState(func(from store.Reader, cur cursor) error {
		points, err = cur.span.Points(from)
		return err
	})
	return points, err
}

// View calls read with the state at the newest commit. It returns the view's
// first error if there was one, and otherwise read's.
func (r *Reader) View(read func(*backend.View) error) error { return r.ViewAt(At{}, read) }

// ViewAt is [Reader.View] for any point in the window, whose state it computes
// from the inverse ops, and verifies, at a cost proportional to the changes
// since. It refuses other points with [rollback.ErrTooDeep] or
// [rollback.ErrNotHeld], and changes of over 128 MiB with [ErrTooFarBack].
func (r *Reader) ViewAt(at At, read func(*backend.View) error) error {
	return r.atState(func(from store.Reader, cur cursor) error {
		point, later, err := at.find(from, cur)
		var past *state.Buffer
		if err == nil && len(later) > 0 {
			past, err = r.pastOf(from, cur, later)
		}
		if err != nil {
			return fmt.Errorf("read at %s: %w", at, err)
		}
		session := state.NewSession(r.schema.layout, point)
		defer session.End()
		if past != nil {
			session.BeginUncached(past)
		} else {
			session.BeginRead(from)
		}
		err = read(state.Attach(new(backend.View), session))
		return cmp.Or(session.Err(), err)
	})
}
