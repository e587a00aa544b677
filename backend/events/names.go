package events

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/chainfollow/chainfollow/chain/evm/abi"
)

// A Named is an event and the name of its table.
type Named struct {
	Table string
	Event *abi.Event[any]
}

// NameTables returns the events with these signatures, each once, by name and
// then by their number of arguments. A table has its event's name, and a number
// after that if an earlier one has the same in any case.
func NameTables(signatures []string) ([]Named, error) {
	named := make([]Named, len(signatures))
	for i, signature := range signatures {
		var err error
		if named[i].Event, err = abi.ParseEvent[any](signature); err != nil {
			return nil, err
		}
	}
	named = sortedSet(named, compareEvents)
	taken := map[string]bool{Skipped.Name(): true}
	for i, n := range named {
		named[i].Table = takeName(n.Event.Signature().Name, taken)
	}
	return named, nil
}

func compareEvents(a, b Named) int {
	s, t := a.Event.Signature(), b.Event.Signature()
	if order := cmp.Or(strings.Compare(s.Name, t.Name), cmp.Compare(len(s.Inputs), len(t.Inputs))); order != 0 {
		return order
	}
	return strings.Compare(s.String(), t.String())
}

// maxTableName is the longest that backend.NewTable takes.
const maxTableName = 64

// takeName returns a table's name that is not taken, and adds it to those that are.
func takeName(event string, taken map[string]bool) string {
	event = strings.ReplaceAll(event, "$", "_")
	for n, suffix := 1, ""; ; n++ {
		name := event[:min(len(event), maxTableName-len(suffix))] + suffix
		if !taken[strings.ToLower(name)] {
			taken[strings.ToLower(name)] = true
			return name
		}
		suffix = fmt.Sprint("_", n+1)
	}
}
