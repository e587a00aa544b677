package events

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/chain/evm/solidity"
)

// A table keeps the logs of one event.
type table struct {
	event *abi.Event[any]
	// rows has pointers to structs of type rowType: the event's arguments, and
	// then the origin's fields.
	rows    *backend.Table[Position, any]
	rowType reflect.Type
}

// origin is what each row says about its log, beside the arguments.
var origin, _ = solidity.ParseType("(address contract, bytes32 tx_hash, uint64 log_index, uint64 block_time)")

var hash, _ = solidity.ParseType("bytes32")

// newTable stores a row in the ABI's own encoding, as if a function returned it.
// That encoding is specified, so it is the same in every release.
func newTable(name string, event *abi.Event[any]) (*table, error) {
	fields := rowFields(event.Signature().Inputs)
	signature := solidity.Signature{Keyword: solidity.Function, Name: "row", Outputs: fields}
	format, err := abi.ParseFunction[struct{}, any](signature.String())
	if err != nil {
		return nil, fmt.Errorf("event %s: %w", event.Signature().Name, err)
	}
	codec := backend.NewCodec("abi "+solidity.Type{Kind: solidity.Tuple, Fields: fields}.String(),
		func(_ []byte, row any) ([]byte, error) { return format.Encode(row) },
		func(stored []byte) (any, error) { return format.Decode(stored) })
	rowType := abi.StructOf(fields)
	return &table{event, backend.NewTable(name, backend.Ordered[Position](), backend.WithType(rowType, codec)), rowType}, nil
}

// rowFields leaves the arguments their names. If one is called like a field of
// the origin, that field gets an underscore before its name.
func rowFields(args []solidity.Param) (fields []solidity.Param) {
	for _, arg := range args {
		if arg.Hashed() {
			arg.Type = hash
		}
		fields = append(fields, solidity.Param{Name: arg.Name, Type: arg.Type})
	}
	for _, field := range origin.Fields {
		for slices.ContainsFunc(args, func(arg solidity.Param) bool { return strings.EqualFold(arg.Name, field.Name) }) {
			field.Name = "_" + field.Name
		}
		fields = append(fields, field)
	}
	return fields
}

// rowOf returns the row of a log, if the log fits the event.
func (t *table) rowOf(log *evm.Log, time uint64) (any, bool) {
	decoded, err := t.event.Decode(log)
	if err != nil {
		return nil, false
	}
	args, row := reflect.ValueOf(decoded).Elem(), reflect.New(t.rowType)
	for i := range args.NumField() {
		row.Elem().Field(i).Set(args.Field(i))
	}
	for i, field := range []any{&log.Address, &log.TxHash, &log.Index, &time} {
		row.Elem().Field(args.NumField() + i).Set(reflect.ValueOf(field).Elem())
	}
	return row.Interface(), true
}
