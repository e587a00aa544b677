package bank_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/bank"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/memory"
)

const (
	voucher = "ibc/27A6"
	huge    = "115792089237316195423570985008687907853269984665640564039457584007913129639935" // 2^256 - 1
)

// small is a genesis whose first block is 5.
const small = `{
 "chain_id": "test",
 "initial_height": "5",
 "app_state": {"auth": {"accounts": [{"address": "alice"}]}, "bank": {"balances": [
  {"address": "alice", "coins": [{"denom": "ibc/27A6", "amount": "` + huge + `"}, {"denom": "stake", "amount": "3"}]},
  {"address": "bob", "coins": [{"denom": "stake", "amount": "2"}]}
 ], "supply": []}}
}`

// A ledger has every balance under "ADDRESS DENOM", and every supply under " DENOM".
type ledger map[string]string

var smallLedger = ledger{"alice " + voucher: huge, "alice stake": "3", "bob stake": "2", " " + voucher: huge, " stake": "5"}

func ledgerOf(v *backend.View) ledger {
	l := ledger{}
	for a, amount := range bank.Balances.Scan(v).All() {
		l[a.Address+" "+a.Denom] = amount.String()
	}
	for denom, amount := range bank.Supply.Scan(v).All() {
		l[" "+denom] = amount.String()
	}
	return l
}

func save(t testing.TB, text string) bank.GenesisFile {
	path := filepath.Join(t.TempDir(), "genesis.json")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return bank.GenesisFile{Path: path}
}

func read(t testing.TB, file bank.GenesisFile) *bank.Genesis {
	g, err := bank.ReadGenesis(t.Context(), file)
	require.NoError(t, err)
	return g
}

type database struct {
	*follower.Runner[bank.Block]
	t testing.TB
}

func tryOpen(t testing.TB, g *bank.Genesis) (database, error) {
	r, err := follower.Open(t.Context(), memory.New(), bank.New(g), follower.Config{})
	return database{r, t}, err
}

func open(t testing.TB, file bank.GenesisFile) database {
	d, err := tryOpen(t, read(t, file))
	require.NoError(t, err)
	return d
}

func (d database) apply(height uint64, body bank.Block) error {
	b := chain.Block[bank.Block]{Slot: height, Hash: chain.Hash(fmt.Sprint(height)), Body: body}
	return d.Apply(chain.Forward(b, d.Tip().Hash, 0))
}

func (d database) view(read func(*backend.View)) {
	require.NoError(d.t, d.View(func(v *backend.View) error { read(v); return nil }))
}

func (d database) ledger() (l ledger) {
	d.view(func(v *backend.View) { l = ledgerOf(v) })
	return l
}

// event takes the keys and values of attributes in turn.
func event(kind string, pairs ...string) cometbft.Event {
	e := cometbft.Event{Type: kind}
	for i := 0; i < len(pairs); i += 2 {
		e.Attributes = append(e.Attributes, cometbft.Attribute{Key: pairs[i], Value: pairs[i+1]})
	}
	return e
}

type events = []cometbft.Event

// send, mint and burn return the events of the SDK's bank keeper.
func send(from, to, coins string) events {
	return events{
		event("coin_spent", "spender", from, "amount", coins),
		event("coin_received", "receiver", to, "amount", coins),
		event("transfer", "recipient", to, "sender", from, "amount", coins),
	}
}

func mint(module, coins string) events {
	return events{event("coin_received", "receiver", module, "amount", coins), event("coinbase", "minter", module, "amount", coins)}
}

func burn(module, coins string) events {
	return events{event("coin_spent", "spender", module, "amount", coins), event("burn", "burner", module, "amount", coins)}
}

func block(own events, results ...cometbft.Result) (b bank.Block) {
	b.Header.ChainID, b.Events = "test", own
	for _, result := range results {
		b.Txs = append(b.Txs, cometbft.Tx{Result: result})
	}
	return b
}
