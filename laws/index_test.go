package laws

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

// indexed keeps the writes in a table with an index, and has its own inverse,
// which knows nothing of that index.
type indexed struct {
	table *backend.Table[string, []byte]
}

func newIndexed(keysOf func(key string, value []byte) []string) indexed {
	table := backend.NewTable("rows", backend.String, backend.Bytes)
	backend.NewMultiIndex(table, "by_value", backend.String, keysOf)
	return indexed{table}
}

func (x indexed) Schema() backend.Schema {
	return backend.Schema{Name: "indexed", Tables: backend.Tables(x.table)}
}

func (x indexed) Apply(tx *backend.Tx, b block) error {
	_, err := x.Follow(tx, b)
	return err
}

func (x indexed) Follow(tx *backend.Tx, b block) ([]byte, error) {
	var undo body
	for _, w := range b.Body {
		was := write{Key: w.Key}
		if value, ok := x.table.Get(tx, w.Key); ok {
			was.Value = new(string(value))
		}
		undo = append(body{was}, undo...)
		if w.Value == nil {
			x.table.Delete(tx, w.Key)
		} else {
			x.table.Put(tx, w.Key, []byte(*w.Value))
		}
	}
	return json.Marshal(undo)
}

func (x indexed) ApplyInverse(tx *backend.Tx, inverse []byte) error {
	var undo block
	if err := json.Unmarshal(inverse, &undo.Body); err != nil {
		return err
	}
	return x.Apply(tx, undo)
}

func TestAnIndexIsKeptUnderAHandWrittenInverse(t *testing.T) {
	Check(t, For(backend.Backend[body](newIndexed(func(key string, value []byte) []string {
		return []string{string(value), key}[:2*len(value)]
	})), bodies))
}

// Every history agrees on this backend's rows, so no other check can see the fault.
func TestAnIndexThatDiffersFromItsTableIsFoundWithNoInvariant(t *testing.T) {
	x := newIndexed(func(_ string, value []byte) []string {
		clear(value) // which the next index sees
		return nil
	})
	backend.NewIndex(x.table, "next", backend.Bytes, func(_ string, value []byte) []byte { return value })
	setup := steps.Setup[body]{New: func() backend.Backend[body] { return x }}
	first := chain.Block[body]{Slot: 1, Hash: "a", Body: body{{"k", new("v")}}}
	_, err := steps.Verify(t.Context(), setup, []steps.Step[body]{{Kind: steps.Forward, Block: first}})
	require.ErrorContains(t, err, "the index next does not match its table rows")
}
