package casefile_test

import (
	"bytes"
	"math"
	"math/big"
	"net/url"
	"os"
	"testing"
	"time"

	"github.com/holiman/uint256"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/internal/harness/casefile"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

func write[B any](body B) ([]byte, error) {
	forward := steps.Step[B]{Kind: steps.Forward, Block: chain.Block[B]{Slot: 1, Hash: "h", Body: body}}
	return casefile.Write(casefile.File{}, "case", casefile.Config{}, casefile.Bodies[B]{}, []steps.Step[B]{forward})
}

func requireRoundTrip[B any](t require.TestingT, body B) {
	text, err := write(body)
	require.NoError(t, err)
	f, err := casefile.Read(bytes.NewReader(text))
	require.NoError(t, err)
	var back B
	if n := f.TestCases[0].Value.Steps[0].Forward.Body; n != nil {
		back, err = casefile.Decode[B](n)
		require.NoError(t, err)
	}
	require.Equal(t, body, back, "%s", text)
}

func TestBodiesOfRealChainsRoundTrip(t *testing.T) {
	huge := new(big.Int).Lsh(big.NewInt(-3), 300)
	requireRoundTrip(t, evm.Block{
		Header:       evm.Header{Number: math.MaxUint64, Hash: evm.Topic("a()"), BaseFee: huge},
		Logs:         []evm.Log{{Address: evm.Address{1}, Topics: []evm.Word{{2}, {}}, Data: evm.Data{0, 255}}},
		Transactions: []evm.Transaction{{To: &evm.Address{}, Receipt: &evm.Receipt{}}},
	})
	requireRoundTrip(t, cometbft.Block{
		Header: cometbft.Header{Height: 7, Time: time.Unix(1e9, 1).UTC(), AppHash: "\x00\xff"},
		Txs:    []cometbft.Tx{{Bytes: []byte{}}, {Bytes: []byte("\xff")}},
		Events: []cometbft.Event{{Attributes: []cometbft.Attribute{{Key: "\xfe\x00", Value: "null"}}}},
	})
	requireRoundTrip(t, struct {
		N      *uint256.Int
		Binary url.URL
		Hidden int `json:"-"`
		Words  []string
	}{uint256.NewInt(1 << 63), url.URL{Path: "p"}, 1, []string{"", "true", "1", "0x1", "no", "a: b", " ", "\n", "~", "e", "<<"}})
}

func TestAnyPlainBodyRoundTrips(t *testing.T) {
	type key struct {
		A int8
		B [2]byte
	}
	type body struct {
		Text    string
		Bytes   []byte
		Numbers [2]uint64
		Real    float32
		ByKey   map[key]*bool
		ByText  map[string][]int64
	}
	rapid.Check(t, func(t *rapid.T) { requireRoundTrip(t, rapid.Make[body]().Draw(t, "body")) })
}

func TestBodiesThatWouldBeLostAreRefused(t *testing.T) {
	type loop struct{ Next *loop }
	type inner struct{ N int }
	circle := &loop{}
	circle.Next = circle
	refusal := func(_ []byte, err error) error { return err }
	require.ErrorContains(t, refusal(write(struct{ n int }{1})), "field n of")
	require.ErrorContains(t, refusal(write(struct{ V any }{1})), "a file cannot hold a interface {}")
	require.ErrorContains(t, refusal(write(circle)), "holds itself")
	require.ErrorContains(t, refusal(write(struct {
		inner
		N int
	}{inner{1}, 2})), "shadowed")
}

func FuzzRead(f *testing.F) {
	for _, name := range []string{"fork", "registry"} {
		sample, err := os.ReadFile("../../../sim/scenario/testdata/" + name + ".yaml")
		require.NoError(f, err)
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		file, err := casefile.Read(bytes.NewReader(text))
		if err != nil {
			var placed *casefile.Error
			require.ErrorAs(t, err, &placed)
			require.Positive(t, placed.Line)
			return
		}
		require.NotEmpty(t, file.TestCases)
	})
}
