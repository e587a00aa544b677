package backend

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/chain"
)

func encode[T any](t require.TestingT, c Codec[T], v T) []byte {
	b, err := c.append([]byte{}, v)
	require.NoError(t, err)
	return b
}

func keepsOrder[T any](values *rapid.Generator[T], compare func(a, b T) int) func(*testing.T) {
	c := Ordered[T]()
	return rapid.MakeCheck(func(t *rapid.T) {
		a, b := values.Draw(t, "a"), values.Draw(t, "b")
		require.Equal(t, compare(a, b), bytes.Compare(encode(t, c, a), encode(t, c, b)))
		back, err := c.decode(encode(t, c, a))
		require.NoError(t, err)
		require.Zero(t, compare(a, back))
	})
}

type tuple struct {
	Name  string
	Big   *big.Int
	Inner struct {
		Small int8
		Raw   []byte
	}
	Flag    bool
	Address [3]byte
	Last    string
}

func TestOrderedKeepsOrder(t *testing.T) {
	tricky := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 0xff}), 0, 3)
	text := rapid.Map(tricky, func(b []byte) string { return string(b) })
	bigs := rapid.Custom(func(t *rapid.T) *big.Int {
		n := big.NewInt(rapid.Int64Range(-300, 300).Draw(t, "n"))
		return n.Lsh(n, rapid.SampledFrom([]uint{0, 64, 1000, 1008, 2048}).Draw(t, "shift"))
	})
	tuples := rapid.Custom(func(t *rapid.T) (v tuple) {
		v.Name, v.Big, v.Last = text.Draw(t, "name"), big.NewInt(rapid.Int64Range(-1, 1).Draw(t, "big")), text.Draw(t, "last")
		v.Inner.Small, v.Inner.Raw = rapid.Int8Range(-1, 0).Draw(t, "small"), tricky.Draw(t, "raw")
		copy(v.Address[:], tricky.Draw(t, "address"))
		return v
	})
	t.Run("int8", keepsOrder(rapid.Int8(), cmp.Compare))
	t.Run("int16", keepsOrder(rapid.Int16(), cmp.Compare))
	t.Run("int32", keepsOrder(rapid.Int32(), cmp.Compare))
	t.Run("int", keepsOrder(rapid.Int(), cmp.Compare))
	t.Run("uint8", keepsOrder(rapid.Uint8(), cmp.Compare))
	t.Run("uint16", keepsOrder(rapid.Uint16(), cmp.Compare))
	t.Run("uint64", keepsOrder(rapid.Uint64(), cmp.Compare))
	t.Run("string", keepsOrder(text, cmp.Compare))
	t.Run("bytes", keepsOrder(tricky, bytes.Compare))
	t.Run("big", keepsOrder(bigs, (*big.Int).Cmp))
	t.Run("tuple", keepsOrder(tuples, func(a, b tuple) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.Big.Cmp(b.Big), cmp.Compare(a.Inner.Small, b.Inner.Small),
			bytes.Compare(a.Inner.Raw, b.Inner.Raw), bytes.Compare(a.Address[:], b.Address[:]), cmp.Compare(a.Last, b.Last))
	}))
}

type account struct {
	Owner  string `json:"owner"`
	Amount *big.Int
	Tags   map[string]uint64
	Since  time.Time
	Parent *account
	Raw    []byte
}

// Databases hold these names and bytes, so none may ever change.
func TestFormatsArePinned(t *testing.T) {
	v := tuple{Name: "a\x00", Big: big.NewInt(-256), Flag: true, Address: [3]byte{1, 2, 3}, Last: "z\x00"}
	v.Inner.Small, v.Inner.Raw = -1, []byte{7}
	require.Equal(t, "(Name string, Big bigint, Inner.Small int8, Inner.Raw bytes, Flag bool, Address bytes3, Last string)", Ordered[tuple]().name())
	require.Equal(t, "6100ff0001"+"7dfeff"+"7f"+"070001"+"01"+"010203"+"7a00", hex.EncodeToString(encode(t, Ordered[tuple](), v)))
	require.Equal(t, "int64", Ordered[int]().name())
	require.Equal(t, "8000000000000005", hex.EncodeToString(encode(t, Int64, 5)))
	require.Equal(t, "()", Empty.name())

	accounts := Struct[account]()
	require.Equal(t, "cbor {Owner string `owner`; Amount *bigint; Tags map[string]uint64; Since opaque<time.Time>; Parent *^0; Raw []uint8}", accounts.name())
	require.Equal(t, "a1614101", hex.EncodeToString(encode(t, Struct[struct{ A int }](), struct{ A int }{1})))
}

func TestStructLosesNothingAndIsDeterministic(t *testing.T) {
	c := Struct[account]()
	v := account{
		Owner: "not UTF-8: \xff", Amount: new(big.Int).Lsh(big.NewInt(-3), 300), Tags: map[string]uint64{},
		Since: time.Unix(1e9, 123456789).UTC(), Parent: &account{Raw: []byte{}},
	}
	for i := range 200_000 { // more than the CBOR library reads by default
		v.Tags[string(rune(i+0x10000))] = math.MaxUint64
	}
	first := encode(t, c, v)
	require.True(t, bytes.Equal(first, encode(t, c, v)))
	back, err := c.decode(first)
	require.NoError(t, err)
	clear(first)
	require.Equal(t, v, back)
}

type (
	octet        [1]byte
	renamedOctet struct{ Inner octet }
)

func (o octet) MarshalBinary() ([]byte, error)         { return o[:], nil }
func (o *octet) UnmarshalBinary(b []byte) error        { copy(o[:], b); return nil }
func (o renamedOctet) MarshalBinary() ([]byte, error)  { return o.Inner.MarshalBinary() }
func (o *renamedOctet) UnmarshalBinary(b []byte) error { return o.Inner.UnmarshalBinary(b) }
func (renamedOctet) StoredName() string                { return reflect.TypeFor[octet]().PkgPath() + ".octet" }

func TestTypesThatWriteThemselvesHaveTheirOwnShapes(t *testing.T) {
	require.NotEqual(t, Struct[struct{ At time.Time }]().name(), Struct[struct{ At netip.Addr }]().name())
	require.Equal(t, "cbor map[opaque<net/netip.Addr>][]*opaque<net/netip.Prefix>", Struct[map[netip.Addr][]*netip.Prefix]().name())
	require.Equal(t, Struct[octet]().name(), Struct[renamedOctet]().name())
}

type writeOnly int

func (writeOnly) MarshalBinary() ([]byte, error) { return nil, nil }

func TestCodecsRefuseTypesThatWouldLoseData(t *testing.T) {
	type hidden struct{ n int } //nolint:unused // only its type is looked at
	require.PanicsWithValue(t, "backend.Struct[[]backend.hidden]: field n of backend.hidden is unexported, and would be lost",
		func() { Struct[[]hidden]() })
	require.Panics(t, func() { Struct[map[string]error]() })
	type stamped struct {
		time.Time
		N int
	}
	require.Panics(t, func() { Struct[stamped]() })
	require.Panics(t, func() { Struct[struct{ time.Time }]() }, "its bytes would depend on the time zone")
	require.Panics(t, func() { Struct[struct{ *big.Int }]() })
	require.Panics(t, func() { Struct[writeOnly]() })
	type Named struct{ ID int }
	type clash struct {
		Named
		Other int `json:"ID"`
	}
	require.PanicsWithValue(t, `backend.Struct[backend.clash]: two fields of backend.clash are stored as "ID", and one would be lost`,
		func() { Struct[clash]() })
	type unshown struct {
		N int `json:"-"`
	}
	require.Panics(t, func() { Struct[unshown]() })
	type explicit struct {
		Kept    int `json:"-" cbor:"Kept"`
		Dropped int `cbor:"-"`
	}
	back, err := Struct[explicit]().decode(encode(t, Struct[explicit](), explicit{1, 2}))
	require.NoError(t, err)
	require.Equal(t, explicit{Kept: 1}, back)
	require.Panics(t, func() { Ordered[hidden]() })
	require.Panics(t, func() { Ordered[float64]() })
	require.Panics(t, func() { Ordered[[4]uint64]() })
}

func TestJSONLosesNothing(t *testing.T) {
	type Base struct{ ID [2]byte }
	got, err := JSON(struct {
		Base
		account `json:"-"`
		Skipped int `json:"-"`
		Ints    []int64
		Text    []string
		Floats  []float64
		Map     map[int][]byte
		Big     big.Int
	}{
		Base: Base{[2]byte{0xab, 1}}, Ints: []int64{1<<53 - 1, 1 << 53, -1 << 53}, Text: []string{"<\x1b>", "\xff"},
		Floats: []float64{0.5, math.NaN(), math.Inf(-1)}, Map: map[int][]byte{2: {1}, 1: nil}, Big: *big.NewInt(7),
	})
	require.NoError(t, err)
	require.JSONEq(t, `{"ID":"ab01","Ints":[9007199254740991,"9007199254740992","-9007199254740992"],
		"Text":["<\u001b>",{"hex":"ff"}],"Floats":[0.5,"NaN","-Inf"],"Map":{"1":"","2":"01"},"Big":"7"}`, string(got))
	require.NotContains(t, string(got), "\x1b")

	got, err = JSON(struct {
		chain.Hash
		Index int
	}{"\xab", 1})
	require.NoError(t, err)
	require.JSONEq(t, `{"Hash":"ab","Index":1}`, string(got))
}

func TestJSONShowsEveryFieldAndKey(t *testing.T) {
	got, err := JSON(struct {
		Zero  int                     `json:"zero,omitempty"`
		Plain int                     `json:"plain,string"`
		Map   map[struct{ A int }]int `json:"map"`
	}{Map: map[struct{ A int }]int{{1}: 2}})
	require.NoError(t, err)
	require.JSONEq(t, `{"zero":0,"plain":0,"map":{"{\"A\":1}":2}}`, string(got))
}

func TestParseKey(t *testing.T) {
	table := NewTable("t", Ordered[tuple](), Empty)
	require.Equal(t, []string{"Name", "Big", "Inner.Small", "Inner.Raw", "Flag", "Address", "Last"}, table.KeyFields())
	type Inner struct{ N int }
	type tagged struct {
		Owner string `json:"owner"`
		Inner
	}
	require.Equal(t, []string{"owner", "N"}, NewTable("t", Ordered[tagged](), Empty).KeyFields())
	key, err := table.ParseKey("a", "-5", "3", "0xAB", "true", "010203", "z")
	require.NoError(t, err)
	row, err := table.Row(key, nil)
	require.NoError(t, err)
	require.JSONEq(t, `{"Name":"a","Big":"-5","Inner":{"Small":3,"Raw":"ab"},"Flag":true,"Address":"010203","Last":"z"}`, string(row.Key))

	prefix, err := table.ParseKey("a", "-5")
	require.NoError(t, err)
	require.True(t, bytes.HasPrefix(key, prefix))

	_, err = table.ParseKey("a", "1", "300")
	require.EqualError(t, err, `table t: Inner.Small "300" is not a valid int8`)
	_, err = table.ParseKey("a", "1", "3", "", "true", "0102")
	require.EqualError(t, err, `table t: Address "0102" is not a valid bytes3`)
	_, err = NewTable("t", String, Empty).ParseKey("a", "b")
	require.ErrorContains(t, err, "has 1 fields, not 2")
}

func FuzzOrdered(f *testing.F) {
	c := Ordered[tuple]()
	f.Add(encode(f, c, tuple{Name: "\x00", Big: new(big.Int).Lsh(big.NewInt(-1), 1100)}))
	f.Add(encode(f, c, tuple{}))
	f.Fuzz(func(t *testing.T, stored []byte) {
		if v, err := c.decode(stored); err == nil {
			require.Equal(t, stored, encode(t, c, v), "two spellings of one key")
		}
	})
}

func FuzzStruct(f *testing.F) {
	c := Struct[account]()
	f.Add(encode(f, c, account{Amount: big.NewInt(1), Tags: map[string]uint64{"a": 1}, Parent: &account{}}))
	f.Fuzz(func(t *testing.T, stored []byte) {
		if v, err := c.decode(stored); err == nil {
			again, err := c.decode(encode(t, c, v))
			require.NoError(t, err)
			require.Equal(t, encode(t, c, v), encode(t, c, again))
		}
	})
}
