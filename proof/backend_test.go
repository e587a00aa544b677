package proof

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
)

// The model's value n is stored as n bytes, so that some rows are empty but not absent.
var table = backend.NewTable("rows", backend.Ordered[uint8](), backend.NewCodec("tally",
	func(dst []byte, n int) ([]byte, error) { return append(dst, strings.Repeat("|", n)...), nil },
	func(stored []byte) (int, error) { return len(stored), nil },
))

// rows has each key's value, or nil if the row is absent.
type rows [6]*int

func (r *rows) read(v *backend.View) error {
	for key, value := range table.Scan(v).All() {
		r[key] = &value
	}
	return nil
}

// An op is one instruction of a block's body.
type op struct {
	Op       string
	Key, Arg uint8
}

var errAbsent = errors.New("a row that the block needs is absent")

// interpreter is the backend of Traces/Backend.lean.
type interpreter struct{}

func (interpreter) Schema() backend.Schema {
	return backend.Schema{Name: "interpreter", Version: 1, Tables: backend.Tables(table)}
}

func (interpreter) Genesis(_ context.Context, tx *backend.Tx) error {
	table.Put(tx, 0, 7)
	table.Put(tx, 1, 0)
	table.Put(tx, 4, 2)
	return nil
}

func (interpreter) Apply(tx *backend.Tx, b chain.Block[[]op]) error {
	for _, o := range b.Body {
		switch o.Op {
		case "put":
			table.Put(tx, o.Key, int(o.Arg))
		case "delete":
			table.Delete(tx, o.Key)
		case "add":
			other, _ := table.Get(tx, o.Arg)
			table.Update(tx, o.Key, func(n int) int { return (n + other + int(b.Slot)) % 10 })
		case "deleteNext":
			if key, _, ok := table.Scan(tx).From(o.Key).First(); ok {
				table.Delete(tx, key)
			}
		case "need":
			if table.Has(tx, o.Key) {
				continue
			}
			if b.Slot%2 == 0 { // to the model, a panic is a failure like any other
				panic(errAbsent)
			}
			return errAbsent
		default:
			return fmt.Errorf("there is no op %q", o.Op)
		}
	}
	return nil
}
