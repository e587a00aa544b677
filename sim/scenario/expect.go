package scenario

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/internal/harness/casefile"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

func equal[V comparable](what string, want casefile.Lined[V], got V) error {
	if want.Line == 0 || want.Value == got {
		return nil
	}
	return casefile.Errorf(want.Line, "%s is %v, not %v", what, got, want.Value)
}

// expect checks what has been committed.
func (p *player[B]) expect(e casefile.Expect) error {
	status, state, err := p.Read()
	return cmp.Or(err,
		equal("the tip", e.Tip, casefile.SlotOf(status.Tip)),
		equal("the number of rollback points", e.RollbackPoints, uint64(status.RollbackPoints)),
		checkRows(e.Rows, state, p.Schema().Tables),
		p.checkMeta(e.Meta),
	)
}

// checkMeta compares all of the tip's metadata.
func (p *player[B]) checkMeta(want casefile.Lined[map[string]string]) error {
	if want.Line == 0 {
		return nil
	}
	got, err := p.Meta()
	if err != nil || maps.Equal(got, want.Value) {
		return err
	}
	return casefile.Errorf(want.Line, "the tip's metadata is %q, not %q", got, want.Value)
}

func (p *player[B]) results(r casefile.Results) error {
	var skipped uint64
	if n := len(p.Chain); n > 0 {
		skipped = p.Tip().Slot - p.Chain[0].Slot - uint64(n-1)
	}
	if err := equal("the number of skipped slots", r.NumSkippedSlots, skipped); err != nil {
		return err
	}
	for _, want := range r.States {
		slot, tip := *want.Value.Slot, casefile.SlotOf(p.Tip())
		if p.line = want.Line; !slot.Origin && (tip.Origin || slot.N > tip.N) {
			return fmt.Errorf("slot %s is above the final tip, which is %s", slot, tip)
		}
		state, err := p.State(p.height(slot))
		if err = cmp.Or(err, checkRows(want.Value.Rows, state, p.Schema().Tables)); err != nil {
			return err
		}
	}
	return nil
}

func checkRows(want casefile.Rows, state steps.State, tables []backend.AnyTable) error {
	each := func(byTable *yaml.Node, check func(backend.AnyTable, *yaml.Node, steps.State) error) error {
		if byTable == nil {
			return nil
		}
		return casefile.Pairs(byTable, func(name, want *yaml.Node) error {
			var names []string
			for _, t := range tables {
				if t.Name() == name.Value {
					return check(t, want, state.Table(t.Name()))
				}
				names = append(names, t.Name())
			}
			return fmt.Errorf("the backend has no table %.64q: its tables are %s", name.Value, strings.Join(names, ", "))
		})
	}
	return cmp.Or(each(want.Tables, checkTable), each(want.Keys, checkKeys), each(want.Counts, checkCount))
}

func checkCount(t backend.AnyTable, want *yaml.Node, rows steps.State) error {
	n, err := casefile.Decode[uint64](want)
	return cmp.Or(err, equal("the number of rows in "+t.Name(), casefile.Lined[uint64]{Value: n, Line: want.Line}, uint64(len(rows))))
}

// expected holds the rows that a file lists, by their encoded keys.
type expected map[string]struct{ key, value *yaml.Node }

// add takes a nil value for any.
func (e expected) add(t backend.AnyTable, key, value *yaml.Node) error {
	fields := []*yaml.Node{key}
	if key.Kind == yaml.SequenceNode {
		fields = key.Content
	}
	if names := t.KeyFields(); len(names) > 1 && len(fields) != len(names) {
		return casefile.Errorf(key.Line, "a key of table %s is written [%s]", t.Name(), strings.Join(names, ", "))
	}
	texts := make([]string, len(fields))
	for i, f := range fields {
		var err error
		if texts[i], err = casefile.Decode[string](f); err != nil {
			return err
		}
	}
	encoded, err := t.ParseKey(texts...)
	if err != nil {
		return &casefile.Error{Line: key.Line, Err: err}
	}
	row := e[string(encoded)]
	if row.key != nil {
		return casefile.Errorf(key.Line, "the key %s is there twice", steps.Clip(casefile.Flow(key)))
	}
	row.key, row.value = key, value
	e[string(encoded)] = row
	return nil
}

func checkTable(t backend.AnyTable, want *yaml.Node, rows steps.State) error {
	e := expected{}
	if err := casefile.Pairs(want, func(key, value *yaml.Node) error { return e.add(t, key, value) }); err != nil {
		return err
	}
	return e.check(t, rows)
}

func checkKeys(t backend.AnyTable, want *yaml.Node, rows steps.State) error {
	if want.Kind != yaml.SequenceNode {
		return casefile.WrongType(want, "a list")
	}
	e := expected{}
	for _, key := range want.Content {
		if err := e.add(t, key, nil); err != nil {
			return err
		}
	}
	return e.check(t, rows)
}

func (e expected) check(t backend.AnyTable, rows steps.State) error {
	var wrong steps.Differences
	show := func(value *yaml.Node) string {
		if value == nil {
			return "(any value)"
		}
		return casefile.Flow(value)
	}
	for _, row := range rows {
		key, value := row.Decode()
		if want, ok := e[row.Key]; !ok {
			wrong = append(wrong, steps.Difference{Table: t.Name(), Key: key, Want: steps.Absent, Got: value})
		} else if want.value != nil && !matches(want.value, json.RawMessage(value)) {
			wrong = append(wrong, steps.Difference{Table: t.Name(), Key: key, Want: show(want.value), Got: value})
		}
		delete(e, row.Key)
	}
	for _, key := range slices.Sorted(maps.Keys(e)) {
		wrong = append(wrong, steps.Difference{Table: t.Name(), Key: casefile.Flow(e[key].key), Want: show(e[key].value), Got: steps.Absent})
	}
	if len(wrong) == 0 {
		return nil
	}
	return &steps.Failure{Kind: steps.Unexpected, What: fmt.Sprintf("table %s is not as expected", t.Name()), Rows: wrong}
}

// matches compares a file's value with one as dump writes it. A number may be
// with or without quotes on either side, since dump quotes large ones.
func matches(want *yaml.Node, got json.RawMessage) bool {
	switch want.Kind {
	case yaml.SequenceNode:
		var items []json.RawMessage
		return got[0] == '[' && json.Unmarshal(got, &items) == nil && slices.EqualFunc(want.Content, items, matches)
	case yaml.MappingNode:
		var members map[string]json.RawMessage
		if got[0] != '{' || json.Unmarshal(got, &members) != nil || 2*len(members) != len(want.Content) {
			return false
		}
		for pair := range slices.Chunk(want.Content, 2) {
			member, ok := members[pair[0].Value]
			if delete(members, pair[0].Value); !ok || !matches(pair[1], member) {
				return false
			}
		}
		return true
	}
	if tag := want.ShortTag(); tag == "!!null" || string(got) == "null" {
		return tag == "!!null" && string(got) == "null"
	}
	var text string
	if json.Unmarshal(got, &text) == nil {
		return want.Value == text
	}
	if n, err := casefile.Decode[big.Int](want); err == nil {
		return n.String() == string(got)
	}
	return strings.EqualFold(want.Value, string(got))
}
