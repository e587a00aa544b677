package abi

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"testing"

	geth "github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
)

// check runs a property for 1,000 cases, and 100,000 in the long tests.
func check(t *testing.T, property func(*rapid.T)) {
	for range testsize.Pick(10, 1000) {
		rapid.Check(t, property)
	}
}

type entry struct {
	Type      string  `json:"type"`
	Name      string  `json:"name"`
	Inputs    []param `json:"inputs"`
	Outputs   []param `json:"outputs"`
	Anonymous bool    `json:"anonymous"`
}

func readBoth(t *rapid.T, e entry) (geth.ABI, *abi.File) {
	text, err := json.Marshal([]entry{e})
	require.NoError(t, err)
	theirs, err := geth.JSON(bytes.NewReader(text))
	require.NoError(t, err)
	return theirs, abi.NewFile(text)
}

func drawFunction(t *rapid.T) (geth.Method, *abi.Function[any, any]) {
	theirs, ours := readBoth(t, entry{Type: "function", Name: "f", Inputs: drawParams(t, 1, 2), Outputs: drawParams(t, 0, 2)})
	return theirs.Methods["f"], abi.NewFunction[any, any](ours.Function("f"))
}

func drawAndPack(t *rapid.T, args geth.Arguments) (values []any, packed []byte) {
	for _, arg := range args {
		values = append(values, drawValue(t, arg.Type).Interface())
	}
	packed, err := args.Pack(values...)
	require.NoError(t, err)
	return values, packed
}

// requireSame compares go-ethereum's values with the fields of ours that have their names.
func requireSame(t *rapid.T, args geth.Arguments, theirs []any, ours any) {
	for i, arg := range args {
		field := reflect.ValueOf(ours).Elem().FieldByName(abi.GoName(arg.Name))
		require.Equal(t, describe(arg.Type, reflect.ValueOf(theirs[i])), describe(arg.Type, field), "%s %s", arg.Type, arg.Name)
	}
}

func TestFunctions(t *testing.T) {
	check(t, func(t *rapid.T) {
		method, f := drawFunction(t)

		values, packed := drawAndPack(t, method.Inputs)
		want := evm.Data(slices.Concat(method.ID, packed))
		args, err := f.DecodeInput(want)
		require.NoError(t, err)
		requireSame(t, method.Inputs, values, args)
		input, err := f.With(args).Input()
		require.NoError(t, err)
		require.Equal(t, want, input)

		values, packed = drawAndPack(t, method.Outputs)
		results, err := f.Decode(packed)
		require.NoError(t, err)
		requireSame(t, method.Outputs, values, results)
		output, err := f.Encode(results)
		require.NoError(t, err)
		require.Equal(t, evm.Data(packed).String(), output.String())
	})
}

func TestEvents(t *testing.T) {
	check(t, func(t *rapid.T) {
		e := entry{Type: "event", Name: "E", Inputs: drawParams(t, 0, 2), Anonymous: rapid.Bool().Draw(t, "anonymous")}
		for i := range e.Inputs {
			e.Inputs[i].Indexed = (i > 0 || e.Anonymous) && rapid.Bool().Draw(t, "indexed")
		}
		theirs, file := readBoth(t, e)
		event, ours := theirs.Events["E"], abi.NewEvent[any](file.Event("E"))

		var (
			log     evm.Log
			indexed geth.Arguments
			topics  []any
		)
		if !e.Anonymous {
			log.Topics = append(log.Topics, evm.Word(event.ID))
		}
		for _, arg := range event.Inputs {
			if !arg.Indexed {
				continue
			}
			if slices.Contains([]byte{geth.StringTy, geth.BytesTy, geth.SliceTy, geth.ArrayTy, geth.TupleTy}, arg.Type.T) {
				arg.Type, _ = geth.NewType("bytes32", "", nil) // for a hash
			}
			value, topic := drawAndPack(t, geth.Arguments{arg})
			indexed, topics, log.Topics = append(indexed, arg), append(topics, value[0]), append(log.Topics, evm.Word(topic))
		}
		values, data := drawAndPack(t, event.Inputs.NonIndexed())
		log.Data = append(evm.Data{}, data...)

		args, err := ours.Decode(&log)
		require.NoError(t, err)
		requireSame(t, indexed, topics, args)
		requireSame(t, event.Inputs.NonIndexed(), values, args)
		again, err := ours.Encode(args)
		require.NoError(t, err)
		require.Equal(t, log, again)
	})
}

// go-ethereum takes more than we do, such as an address with dirty padding. So
// this checks the other direction: what we take, it takes, as the same values.
func TestDamagedData(t *testing.T) {
	var accepted, refused int
	check(t, func(t *rapid.T) {
		method, f := drawFunction(t)
		_, packed := drawAndPack(t, method.Inputs)
		for range rapid.IntRange(1, 3).Draw(t, "changes") {
			word := packed[32*rapid.IntRange(0, len(packed)/32-1).Draw(t, "word"):][:32]
			word[rapid.SampledFrom([]int{31, 31, 31, 30, 24, 23, 0}).Draw(t, "byte")] = rapid.SampledFrom([]byte{0, 1, 2, 32, 33, 64, 96, 128, 255}).Draw(t, "value")
		}
		args, err := f.DecodeInput(slices.Concat(method.ID, packed))
		if err != nil {
			refused++
			return
		}
		accepted++
		values, err := method.Inputs.Unpack(packed)
		require.NoError(t, err)
		requireSame(t, method.Inputs, values, args)
	})
	require.Positive(t, accepted)
	require.Positive(t, refused)
}
