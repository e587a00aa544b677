package follower

import (
	"errors"
	"fmt"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/internal/core/state"
)

// A schema is the side of a backend that does not depend on the type of its
// blocks: all that a reader needs. It is safe for concurrent use.
type schema struct {
	id     BackendIdentity
	layout *state.Layout
	tables map[string]backend.AnyTable
	// declared are those of the Schema, which leaves out the tables of indexes.
	declared []backend.AnyTable
	// inverses has the ApplyInverse of each part, or nil.
	inverses []func(*backend.Tx, []byte) error
}

func newSchema[B any](b backend.Backend[B]) (*schema, error) {
	declared := b.Schema()
	if declared.Name == "" {
		return nil, errors.New("the backend's Schema has no Name")
	}
	s := &schema{tables: map[string]backend.AnyTable{}, declared: declared.Tables}
	var tables []state.Table
	for _, t := range backend.WithIndexes(declared.Tables) {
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
