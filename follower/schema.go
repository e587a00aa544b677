package follower

import (
	"errors"
	"fmt"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/rollback"
	"github.com/chainfollow/chainfollow/store"
)

// A schema is the side of a backend that does not depend on the type of its
// blocks: all that a reader needs. It is safe for concurrent use.
type schema struct {
	id     BackendIdentity
	layout *state.Layout
	tables map[string]backend.AnyTable
	// inverses has the ApplyInverse of each part, or nil.
	inverses []func(*backend.Tx, []byte) error
}

func newSchema[B any](b backend.Backend[B]) (*schema, error) {
	declared := b.Schema()
	if declared.Name == "" {
		return nil, errors.New("the backend's Schema has no Name")
	}
	s := &schema{tables: map[string]backend.AnyTable{}}
	var tables []state.Table
	for _, t := range declared.Tables {
		key, value := t.Codecs()
		tables, s.tables[t.Name()] = append(tables, state.Table{Name: t.Name(), Key: key, Value: value}), t
	}
	var err error
	if s.layout, err = state.NewLayout(tables); err != nil {
		return nil, fmt.Errorf("backend %s: %w", declared.Name, err)
	}
	s.id = BackendIdentity{declared.Name, declared.Version, declared.Settings, []TableIdentity{}}
	for _, t := range s.layout.Tables() {
		s.id.Tables = append(s.id.Tables, TableIdentity(t))
	}
	for _, part := range backend.Parts(b) {
		if err := checkMethods(part); err != nil {
			return nil, fmt.Errorf("backend %s: %w", part.Schema().Name, err)
		}
		var inverse func(*backend.Tx, []byte) error
		if own, ok := part.(backend.Inverter[B]); ok {
			inverse = own.ApplyInverse
		}
		s.inverses = append(s.inverses, inverse)
	}
	return s, nil
}

// undo takes e's block back in b, and verifies that.
func (s *schema) undo(e rollback.Entry, from store.Reader, b *state.Buffer) error {
	return e.Undo(from, b, func(part int, inverse []byte) error { return s.invert(b, part, inverse) })
}

// invert applies the hand-written inverse of a part to b.
func (s *schema) invert(b *state.Buffer, part int, inverse []byte) error {
	if part >= len(s.inverses) || s.inverses[part] == nil {
		return errors.New("they were written by Follow, and the backend no longer has ApplyInverse")
	}
	return s.run(b, func(session *state.Session) error { return s.inverses[part]((*backend.Tx)(session), inverse) })
}

// run calls a backend's code in a session of its own.
func (s *schema) run(b *state.Buffer, call func(*state.Session) error) error {
	session := state.NewSession(s.layout)
	session.Begin(b)
	_, err := guard(session, call)
	return err
}

// describe shows a wrong row as the backend's author knows it.
func (s *schema) describe(w *rollback.WrongRow) string {
	table, key := s.layout.Split(w.Key)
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
	got, want := show(w.Got), show(w.Want)
	return fmt.Sprintf("it leaves key %s of table %s %s, which was %s", shownKey, table, got, want)
}
