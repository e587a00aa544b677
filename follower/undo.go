package follower

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/rollback"
	"github.com/chainfollow/chainfollow/store"
)

// undo takes e's block back in b, and verifies that. After an error b is of no more use.
func (s *schema) undo(e rollback.Entry, from store.Reader, b *state.Buffer) error {
	defer b.Keep()
	return rollback.Undo(from, e, undoing{s, b, b.Mark()})
}

// undoing is the [rollback.State] of a buffer since a mark.
type undoing struct {
	*schema
	buffer *state.Buffer
	since  state.Mark
}

func (u undoing) Set(key, value []byte) { u.buffer.Set(u.buffer.Row(key), value) }

func (u undoing) Changes(yield func(key, before, after []byte)) error {
	return u.buffer.Changes(u.since, yield)
}

func (s *schema) hasInverse(part int) error {
	if part >= len(s.inverses) || s.inverses[part] == nil {
		return errors.New("they were written by Follow, and the backend no longer has ApplyInverse")
	}
	return nil
}

func (u undoing) ApplyInverse(part int, inverse []byte) error {
	if err := u.hasInverse(part); err != nil {
		return err
	}
	session := state.NewSession(u.layout, chain.Point{})
	session.Begin(u.buffer)
	defer session.End()
	return guard(session, func() error { return u.inverses[part](state.Attach(new(backend.Tx), session), inverse) })
}

// try checks that a part's inverse takes back the changes since the mark, and leaves
// them in place.
func (u undoing) try(part int, inverse []byte) error {
	defer u.buffer.Revert(u.buffer.Mark())
	if err := u.ApplyInverse(part, bytes.Clone(inverse)); err != nil {
		return fmt.Errorf("%w: %w", rollback.ErrWrongInverse, err)
	}
	var wrongKey, want, got []byte
	err := u.Changes(func(key, before, after []byte) {
		if wrongKey == nil || bytes.Compare(key, wrongKey) < 0 {
			wrongKey, want, got = key, before, after
		}
	})
	if wrongKey != nil {
		return fmt.Errorf("%w: %s", rollback.ErrWrongInverse, u.describe(wrongKey, want, got))
	}
	return err
}

// describe shows a wrong row as the backend's author knows it.
func (s *schema) describe(key, want, got []byte) string {
	table, key := s.layout.Split(key)
	shownKey := fmt.Sprintf("%x", key)
	show := func(value []byte) string {
		if value == nil {
			return "absent"
		}
		row, err := s.tables[table].Row(key, value)
		if err != nil {
			return fmt.Sprintf("%.200x", value)
		}
		shownKey = string(row.Key)
		return fmt.Sprintf("%.200s", row.Value)
	}
	shownGot, shownWant := show(got), show(want)
	return fmt.Sprintf("it leaves key %s of table %s %s, which was %s", shownKey, table, shownGot, shownWant)
}
