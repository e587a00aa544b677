package abi_test

import (
	"fmt"
	"math/big"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/chain/evm/solidity"
)

// words joins numbers, which are padded on the left, and 'texts, on the right.
func words(list string) (data evm.Data) {
	for field := range strings.FieldsSeq(list) {
		var w evm.Word
		if text, ok := strings.CutPrefix(field, "'"); ok {
			copy(w[:], text)
		} else {
			n, _ := new(big.Int).SetString(field, 0)
			n.Mod(n, new(big.Int).Lsh(big.NewInt(1), 256)).FillBytes(w[:])
		}
		data = append(data, w[:]...)
	}
	return data
}

func asJSON(t *testing.T, v any) string {
	text, err := backend.JSON(v)
	require.NoError(t, err)
	return string(text)
}

func TestEachGoIntegerIsWrittenWholeAndAlone(t *testing.T) {
	// The fields lie in memory in the opposite order, so a write that is too wide shows too.
	type args struct {
		H int64
		G uint64
		F int32
		E uint32
		D int16
		C uint16
		B int8
		A uint8
	}
	f := abi.NewFunction[struct{}, args]("f() returns (uint8 a, int8 b, uint16 c, int16 d, uint32 e, int32 f, uint64 g, int64 h)")
	want := args{A: 0xf1, B: -0x72, C: 0xf3e4, D: -0x7566, E: 0xf7e8d9ca, F: -0x7b6c5d4e, G: 0xf1e2d3c4b5a69788, H: -0x7162534435261708}
	output := words("0xf1 -0x72 0xf3e4 -0x7566 0xf7e8d9ca -0x7b6c5d4e 0xf1e2d3c4b5a69788 -0x7162534435261708")
	got, err := f.Decode(output)
	require.NoError(t, err)
	assert.Equal(t, want, got)
	encoded, err := f.Encode(want)
	require.NoError(t, err)
	assert.Equal(t, output, encoded)
}

func TestExampleOfTheSpecification(t *testing.T) {
	type args struct {
		Numbers [][]*big.Int
		Names   []string
	}
	g := abi.NewFunction[args, struct{}]("g(uint[][],string[])")
	value := args{[][]*big.Int{{big.NewInt(1), big.NewInt(2)}, {big.NewInt(3)}}, []string{"one", "two", "three"}}
	want := append(evm.Data{0x22, 0x89, 0xb1, 0x8c}, words("0x40 0x140  2 0x40 0xa0 2 1 2 1 3  3 0x60 0xa0 0xe0 3 'one 3 'two 5 'three")...)

	input, err := g.With(value).Input()
	require.NoError(t, err)
	assert.Equal(t, want, input)
	back, err := g.DecodeInput(want)
	require.NoError(t, err)
	assert.Equal(t, value, back)
	_, err = g.DecodeInput(want[1:])
	assert.ErrorContains(t, err, "another function")
}

func TestEveryGoTypeRoundTrips(t *testing.T) {
	type side uint8
	type item struct {
		Tag  [3]byte
		Memo []byte
	}
	type all struct {
		Note    string `abi:"-"`
		Items   []item
		Who     evm.Address
		Label   evm.Hash
		Tick    int32
		Wide    int64
		Side    side
		Small   *big.Int
		Renamed [2]bool `abi:"pair"`
		Ticker  string
	}
	e := abi.NewEvent[all](`event All(address indexed _who, string indexed label, int24 indexed tick,
		uint32 wide, uint8 side, int8 small, bool[2] pair, bytes32 ticker, (bytes3 tag, string memo)[] items)`)
	value := all{"", []item{{[3]byte{'a', 'b', 'c'}, []byte("hi")}}, evm.Address{19: 7}, evm.Hash{'h'}, -887272, 1 << 31, 255, big.NewInt(-128), [2]bool{false, true}, "MKR"}

	log, err := e.Encode(value)
	require.NoError(t, err)
	assert.Equal(t, []evm.Word{e.Topic(), {31: 7}, {'h'}, evm.Word(words("-887272"))}, log.Topics)
	assert.Equal(t, words("0x80000000 255 -128 0 1 'MKR 0xe0  1 0x20 'abc 0x40 2 'hi"), log.Data)
	back, err := e.Decode(&log)
	require.NoError(t, err)
	clear(log.Data)
	assert.Equal(t, value, back)
}

func declareError[T any](signature string) error {
	_, err := abi.ParseEvent[T](signature)
	return err
}

func TestGoTypeThatDoesNotFitIsRefused(t *testing.T) {
	type inner struct{ Price int64 }
	for want, err := range map[string]error{
		"field Value: uint64 cannot hold the uint256 of value: use *big.Int":      declareError[struct{ Value uint64 }]("E(uint value)"),
		"field Tick: uint32 cannot hold the int24 of tick: use int32":             declareError[struct{ Tick uint32 }]("E(int24 tick)"),
		"field N: int32 cannot hold the uint32":                                   declareError[struct{ N int32 }]("E(uint32 n)"),
		"field N: big.Int cannot hold":                                            declareError[struct{ N big.Int }]("E(uint n)"),
		"field To: string cannot hold the address of to: use evm.Address":         declareError[struct{ To string }]("E(address to)"),
		"field B: [4]uint8 cannot hold the bytes32":                               declareError[struct{ B [4]byte }]("E(bytes32 b)"),
		"use an array of length 2":                                                declareError[struct{ B [3]bool }]("E(bool[2] b)"),
		"field Items: field Price: int64 cannot hold the uint64 of items[].price": declareError[struct{ Items []inner }]("E((uint64 price)[] items)"),
		"field Name: name is an indexed string, of which a log has only the hash": declareError[struct{ Name string }]("E(string indexed name)"),
		"the bool b has no field, field C is not in the signature":                declareError[struct{ A, C bool }]("E(bool a, bool b)"),
		"field b is unexported":                                                   declareError[struct{ A, b bool }]("E(bool a, bool b)"),
		"use a struct":                                                            declareError[bool]("E(bool a, bool b)"),
		"is not an event":                                                         declareError[bool]("function f(bool a)"),
		"does not say which arguments are indexed":                                declareError[bool]("E(bool)"),
	} {
		assert.ErrorContains(t, err, want)
	}
	assert.Panics(t, func() { abi.NewEvent[bool]("E(string s)") })
	assert.Panics(t, func() { abi.NewCall[bool]("function f(address) returns (bool)") })
	assert.Panics(t, func() { abi.NewCall[string]("symbol()") }, "it declares no result")
}

func TestFieldsFindTheirArguments(t *testing.T) {
	type args struct {
		First, To uint8
		Other     uint8 `abi:"to"`
		Second    uint8
	}
	got, err := abi.NewCall[args]("f() returns (uint8 to, uint8, uint8 _to, uint8)").Decode(words("1 2 3 4"))
	require.NoError(t, err)
	assert.Equal(t, args{Other: 1, First: 2, To: 3, Second: 4}, got)
}

func TestOneTupleIsTheStructOrItsField(t *testing.T) {
	type pair struct{ A, B uint8 }
	const signature = "f() returns ((uint8 a, uint8 b) p)"
	bare, err := abi.NewCall[pair](signature).Decode(words("1 2"))
	require.NoError(t, err)
	wrapped, err := abi.NewCall[struct{ P pair }](signature).Decode(words("1 2"))
	require.NoError(t, err)
	assert.Equal(t, []pair{{1, 2}, {1, 2}}, []pair{bare, wrapped.P})
}

func TestLogThatDoesNotFit(t *testing.T) {
	for _, c := range []struct{ params, data, want string }{
		{"uint8 a", "256", "the uint8 a is out of range"},
		{"int8 a", "128", "out of range"},
		{"int8 a", "-129", "out of range"},
		{"int128 a", "0x80000000000000000000000000000000", "out of range"},
		{"bool a", "2", "out of range"},
		{"bool a", "0x101", "out of range"},
		{"address a", "-1", "out of range"},
		{"bytes2 a", "'abc", "out of range"},
		{"bool a", "", "size"},
		{"bool a", "1 1", "size"},
		{"bool indexed a", "", "other arguments indexed"},
		{"string a", "0x40 0", "the string a does not fit"},
		{"string a", "0x20 33 'a", "does not fit"},
		{"string a", "0x10000000000000020 0", "does not fit"},
		{"bytes a", "0x20 0xffffffffffffffff", "does not fit"},
		{"uint[] a", "0x20 0x800000000000000", "does not fit"},
		{"(bool b, uint8[] c)[] a", "0x20 1 0x20 1 0x40 1 300", "the uint8 a[].c[] is out of range"},
	} {
		e := abi.NewEvent[any]("event E(" + c.params + ")")
		_, err := e.Decode(&evm.Log{Topics: []evm.Word{e.Topic()}, Data: words(c.data)})
		assert.ErrorContains(t, err, c.want, "%s from %s", c.params, c.data)
	}
	for _, topics := range [][]evm.Word{nil, {{1}}} {
		_, err := abi.NewEvent[struct{}]("E()").Decode(&evm.Log{Topics: topics})
		assert.ErrorContains(t, err, "another event")
	}
}

func TestLooseEncodingsOfOldCompilers(t *testing.T) {
	e := abi.NewEvent[string]("E(string s)")
	for _, data := range []evm.Data{words("0x20 2 'hi")[:66], words("0x20 2 'hidirt"), words("0x40 0 2 'hi 0 0")} {
		got, err := e.Decode(&evm.Log{Topics: []evm.Word{e.Topic()}, Data: data})
		require.NoError(t, err)
		assert.Equal(t, "hi", got)
	}
}

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestOffsetsToOnePlaceCannotMultiplyTheData(t *testing.T) {
	const n = 200
	list := fmt.Sprint(n, strings.Repeat(fmt.Sprint(" ", 32*n), n), " ") // whose elements are all what follows it
	for typ, data := range map[string]string{
		"uint8[][][]":            list + list + fmt.Sprint(n, strings.Repeat(" 0", n)),
		"bytes[]":                list + fmt.Sprint(32*n, strings.Repeat(" 0", n)),
		"(uint64[200],string)[]": list + strings.Repeat(" 0", n+2),
	} {
		f, output := abi.NewCall[any]("f() returns ("+typ+")"), words("0x20 "+data)
		size := allocated(func() {
			_, err := f.Decode(output)
			assert.ErrorContains(t, err, "does not fit")
		})
		assert.Less(t, size, uint64(4*len(output)), typ)
	}
}

func TestValueOutOfRangeIsNotEncoded(t *testing.T) {
	power := func(n uint, plus int64) *big.Int {
		p := new(big.Int).Lsh(big.NewInt(1), n)
		return p.Add(p, big.NewInt(plus))
	}
	for typ, limits := range map[string][2]*big.Int{
		"uint256": {new(big.Int), power(256, -1)},
		"uint24":  {new(big.Int), power(24, -1)},
		"int256":  {new(big.Int).Neg(power(255, 0)), power(255, -1)},
		"int72":   {new(big.Int).Neg(power(71, 0)), power(71, -1)},
	} {
		f := abi.NewCall[*big.Int]("f() returns (" + typ + ")")
		for i, limit := range limits {
			output, err := f.Encode(limit)
			require.NoError(t, err)
			back, err := f.Decode(output)
			require.NoError(t, err)
			assert.Equal(t, limit.String(), back.String())
			_, err = f.Encode(new(big.Int).Add(limit, big.NewInt(int64(2*i-1))))
			assert.ErrorContains(t, err, "out of range", "%s beyond %s", typ, limit)
		}
	}
	_, err := abi.NewFunction[int32, struct{}]("f(uint24 fee)").With(-1).Input()
	assert.ErrorContains(t, err, "the uint24 fee is out of range")
	_, err = abi.NewEvent[int32]("E(int24 indexed tick)").Encode(1 << 23)
	assert.ErrorContains(t, err, "out of range")
	_, err = abi.NewEvent[string]("E(bytes2 b)").Encode("abc")
	assert.ErrorContains(t, err, "too long")
	_, err = abi.NewEvent[any]("E(bool b)").Encode(true)
	assert.ErrorContains(t, err, "want a pointer")
}

func TestSymbolIsAStringOrBytes32(t *testing.T) {
	symbol := abi.NewCall[string]("function symbol() view returns (string)")
	for output, want := range map[string]string{"0x20 3 'DAI": "DAI", "'MKR": "MKR", "'UNI-V1 0 0 0": "UNI-V1", "0": ""} {
		got, err := symbol.Decode(words(output))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for _, output := range []string{"", "18"} {
		_, err := symbol.Decode(words(output))
		assert.Error(t, err)
	}
}

func TestAnonymousEventHasFourArgumentsInTopics(t *testing.T) {
	type args struct{ A, B, C, D uint8 }
	e := abi.NewEvent[args]("event E(uint8 indexed, uint8 indexed, uint8 indexed, uint8 indexed) anonymous")
	log, err := e.Encode(args{1, 2, 3, 4})
	require.NoError(t, err)
	assert.Equal(t, []evm.Word{{31: 1}, {31: 2}, {31: 3}, {31: 4}}, log.Topics)
	back, err := e.Decode(&log)
	require.NoError(t, err)
	assert.Equal(t, args{1, 2, 3, 4}, back)
}

func TestTopicOf(t *testing.T) {
	check := func(want evm.Word) func(evm.Word, error) {
		return func(got evm.Word, err error) {
			require.NoError(t, err)
			assert.Equal(t, want, got)
		}
	}
	type entry struct {
		N     uint8
		Names []string
	}
	check(evm.Word(words("-5")))(abi.TopicOf("int24", -5))
	check(solidity.Keccak([]byte("alice")))(abi.TopicOf("string", "alice"))
	check(solidity.Keccak(words("7 'a 'b")))(abi.TopicOf("(uint8,string[])", entry{7, []string{"a", "", "b"}}))
}

func TestValuesWithoutAGoType(t *testing.T) {
	e := abi.NewEvent[any]("event E(uint8[2] type, bytes4 _type, int24, bool a, bool a, uint a_2, (string $1) _)")
	log := evm.Log{Topics: []evm.Word{e.Topic()}, Data: words("1 2 'abcd -3 0 1 9 0x100 0x20 1 'x")}
	value, err := e.Decode(&log)
	require.NoError(t, err)
	assert.JSONEq(t, `{"type":[1,2],"_type":"0x61626364","arg2":-3,"a":false,"a_3":true,"a_2":"9","_":{"$1":"x"}}`, asJSON(t, value))
	assert.Equal(t, reflect.PointerTo(abi.StructOf(e.Signature().Inputs)), reflect.TypeOf(value))
	again, err := e.Encode(value)
	require.NoError(t, err)
	assert.Equal(t, log, again)
}

// FuzzDecode checks that no signature and data panic, and that whatever decodes
// is encoded to something that decodes to the same.
func FuzzDecode(f *testing.F) {
	f.Add("uint8 a, int72, bytes3 a, address, bool[2]", []byte(words("1 -2 'abc 4 0 1")))
	f.Add("uint[][], string[]", []byte(words("0x40 0x140  2 0x40 0xa0 2 1 2 1 3  3 0x60 0xa0 0xe0 3 'one 3 'two 5 'three")))
	f.Add("(bool b, uint8[] c)[1][] a, string indexed", []byte(words("0x20 1 0x20 0x20 1 0x40 1 30")))
	f.Fuzz(func(t *testing.T, params string, data []byte) {
		s, err := solidity.Parse("event E(" + params + ")")
		if err != nil {
			return
		}
		e := abi.NewEvent[any](s.String())
		topics := append([]evm.Word{e.Topic()}, make([]evm.Word, 3)...)[:s.Topics()]
		value, err := e.Decode(&evm.Log{Topics: topics, Data: slices.Clip(data)})
		if err != nil {
			return
		}
		log, err := e.Encode(value)
		require.NoError(t, err)
		again, err := e.Decode(&log)
		require.NoError(t, err)
		require.Equal(t, asJSON(t, value), asJSON(t, again))
	})
}

func transferLog() *evm.Log {
	return &evm.Log{Topics: []evm.Word{transfer.Topic(), {31: 1}, {31: 2}}, Data: words("1000000000000000000000")}
}

func TestDecodingAllocatesOnlyTheNumber(t *testing.T) {
	log := transferLog()
	assert.InDelta(t, 1, testing.AllocsPerRun(100, func() { _, _ = transfer.Decode(log) }), 0)
}
