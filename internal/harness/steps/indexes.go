package steps

import (
	"fmt"
	"slices"

	"github.com/chainfollow/chainfollow/backend"
)

// checkIndexes works out each index afresh from its table's rows, and compares it
// with the one that the writes have kept.
func checkIndexes(tables []backend.AnyTable, state State, at string) error {
	for _, table := range tables {
		for _, index := range table.Indexes() {
			what := fmt.Sprintf("the index %s does not match its table %s at %s", index.Name(), table.Name(), at)
			want, err := entriesOf(index, state.Table(table.Name()))
			if err != nil {
				return &Failure{Kind: Diverged, What: what, Err: err}
			}
			if got := state.Table(index.Entries().Name()); !want.Equal(got) {
				return &Failure{Kind: Diverged, What: what + ": its function must depend on the row alone, and leave the row as it is", Rows: Diff(want, got)}
			}
		}
	}
	return nil
}

func entriesOf(index backend.AnyIndex, rows State) (entries State, _ error) {
	for _, row := range rows {
		keys, err := index.EntriesOf([]byte(row.Key), []byte(row.Value))
		if err != nil {
			return nil, err
		}
		for _, key := range keys {
			entries = append(entries, Row{Table: index.Entries(), Key: string(key)})
		}
	}
	slices.SortFunc(entries, Row.compare)
	return entries, nil
}
