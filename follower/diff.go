package follower

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/internal/core/wire"
	"github.com/chainfollow/chainfollow/rollback"
	"github.com/chainfollow/chainfollow/store"
)

// MaxTrackedBytes is the most bytes of keys that a [Tracker] holds, or [Diff.Since] returns.
const MaxTrackedBytes = 64 << 20

// recentKeys is how many bytes of the newest blocks' keys are worth reading in case
// they are needed later.
const recentKeys = 4 << 20

// A Step is a block or a commit: the point that it started from, and the rows that it
// may have changed.
type Step struct {
	From chain.Point
	// Keys names those rows, in a form that only [Diff.Rows] reads. A copy may store it
	// for a later call.
	Keys []byte
}

// size returns about how much memory the step takes.
func (s Step) size() int { return len(s.Keys) + 128 }

func keysOf(rows []store.Write) []byte {
	size := 0
	for _, w := range rows {
		size += len(w.Key) + 2
	}
	keys := make([]byte, 0, size)
	for _, w := range rows {
		if tableRows.Contains(w.Key) {
			keys = wire.AppendBytes(keys, w.Key)
		}
	}
	return keys
}

// A Diff is the state at one commit, and what is known of how it differs from earlier
// states. It serves a program that keeps a copy of the state, as package mirror does.
type Diff struct {
	Status
	// Instance tells this database and its backups from any other, and from itself before
	// a wipe. Within one instance a point stands for one state. It is empty if no
	// [Tracker] has been used on the database.
	Instance string
	View     *backend.View

	schema  *schema
	from    store.Reader
	span    rollback.Span
	tracker *Tracker
}

// InstanceOf returns a database's [Diff.Instance]. It needs no backend.
func InstanceOf(s store.Store) (instance string, err error) {
	err = atCursor(s, func(from store.Reader, _ cursor) error {
		stored, err := from.Get(store.State, instanceKey)
		instance = string(stored)
		return err
	})
	return instance, err
}

// Diff is [Reader.View] for a program that keeps a copy of the state.
func (r *Reader) Diff(t *Tracker, read func(*Diff) error) error {
	d := &Diff{schema: r.schema, tracker: t}
	return r.atState(func(from store.Reader, cur cursor) (err error) {
		if d.Status, err = statusOf(from, cur); err != nil {
			return err
		}
		instance, err := from.Get(store.State, instanceKey)
		if err != nil {
			return err
		}
		session := state.NewSession(r.schema.layout, cur.span.Tip)
		session.BeginRead(from)
		defer session.End()
		d.Instance, d.View, d.from, d.span = string(instance), state.Attach(new(backend.View), session), from, cur.span
		err = read(d)
		return cmp.Or(session.Err(), err)
	})
}

// Since finds where a copy can go on from, given the points that it has been at, newest
// first. It returns the index of that point, and steps that name every row which has
// changed between there and the tip. The index is -1 if there is no such point, and the
// copy has to be made anew.
func (d *Diff) Since(points []chain.Point) (index int, steps []Step, err error) {
	if len(points) == 0 {
		return -1, nil, nil
	}
	trail := chain.NewTrail(points)
	shared, _, err := d.span.Until(d.from, func(p chain.Point) bool {
		_, held := trail.Find(p)
		return held
	})
	if err != nil {
		return -1, nil, err
	}
	if index = slices.Index(points, shared); index >= 0 {
		steps, err = d.schema.steps(d.from, d.span, shared, MaxTrackedBytes)
		if err != nil || shared == d.Tip || len(steps) > 0 && steps[0].From == shared {
			return index, steps, err
		}
	}
	index, steps = d.tracker.between(d.Instance, points, d.Tip)
	return index, steps, nil
}

// Recent returns the newest blocks of the window, oldest first: those after p, or as many
// as have 4 MiB of keys. A copy keeps them, to find its way back after a fork.
func (d *Diff) Recent(p chain.Point) ([]Step, error) {
	return d.schema.steps(d.from, d.span, p, recentKeys)
}

// Rows calls yield with each row that some steps name, as it is at the tip: with its
// encoded key, and a nil value if it is absent. A row may come more than once, but in
// one batch only once. The rows of a batch are followed by a call of endBatch.
func (d *Diff) Rows(steps []Step, yield func(table string, key, value []byte) error, endBatch func() error) error {
	const batchKeys, readKeys = 1 << 16, 256
	var keys [][]byte
	batch := func() error {
		slices.SortFunc(keys, bytes.Compare)
		for some := range slices.Chunk(slices.CompactFunc(keys, bytes.Equal), readKeys) {
			values, err := d.from.GetMany(store.State, some)
			for i := 0; i < len(some) && err == nil; i++ {
				table, key := d.schema.layout.Split(some[i])
				err = yield(table, key, values[i])
			}
			if err != nil {
				return err
			}
		}
		keys = keys[:0]
		return endBatch()
	}
	tables := store.Range{Start: state.Prefix(0), End: state.Prefix(len(d.schema.tables))}
	for _, s := range steps {
		for r := wire.Read(s.Keys); r.More(); {
			key := r.Bytes()
			if len(key) < state.PrefixSize || !tables.Contains(key) {
				return wire.ErrDamaged
			}
			if keys = append(keys, key); len(keys) < batchKeys {
				continue
			}
			if err := batch(); err != nil {
				return err
			}
		}
	}
	return batch()
}

// steps returns the blocks of a span after p, oldest first. It leaves out the oldest once
// their keys are more than the budget.
func (s *schema) steps(from store.Reader, span rollback.Span, p chain.Point, budget int) (steps []Step, failed error) {
	var undone *state.Buffer // only a hand-written inverse needs the rows to say what it changes
	if slices.ContainsFunc(s.inverses, func(f func(*backend.Tx, []byte) error) bool { return f != nil }) {
		undone = state.NewBuffer(from, pastMemory, false)
	}
	oldest := span.Base
	err := span.Walk(from, func(e rollback.Entry) bool {
		if e.Point == p || budget <= 0 || undone != nil && undone.Spent() {
			oldest = e.Point
			return false
		}
		var step Step
		step.Keys, failed = s.keysChanged(e, from, undone)
		if len(steps) > 0 {
			steps[len(steps)-1].From = e.Point
		}
		steps, budget = append(steps, step), budget-step.size()
		return failed == nil
	})
	if len(steps) > 0 {
		steps[len(steps)-1].From = oldest
	}
	slices.Reverse(steps)
	return steps, cmp.Or(failed, err)
}

// keysChanged returns the keys of e's step. It takes the block back in undone, if that is set.
func (s *schema) keysChanged(e rollback.Entry, from store.Reader, undone *state.Buffer) (keys []byte, err error) {
	if undone == nil {
		err = rollback.Displaced(from, e, func(key []byte) { keys = wire.AppendBytes(keys, key) })
		return keys, err
	}
	defer undone.Keep()
	u := undoing{s, undone, undone.Mark()}
	if err := rollback.Undo(from, e, u); err != nil {
		return nil, err
	}
	err = u.Changes(func(key, _, _ []byte) { keys = wire.AppendBytes(keys, key) })
	return keys, err
}
