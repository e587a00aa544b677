package bank_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"math/big"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/cosmos/btcutil/bech32"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend/bank"
)

func settings(g *bank.Genesis) string { return bank.New(g).Schema().Settings }

func edited(old, replacement string) string { return strings.Replace(small, old, replacement, 1) }

func TestAGenesisIsTheSameHoweverItWasSaved(t *testing.T) {
	want := settings(read(t, save(t, small)))
	for _, text := range []string{
		"\ufeff" + strings.ReplaceAll(small, "\n", "\r\n") + "\r\n\r\n",
		edited(`"5"`, `5`),
		strings.ReplaceAll(small, "alice", "ALICE"),
		`{"jsonrpc": "2.0", "id": -1, "result": {"genesis": ` + small + `}}`,
		edited(`"supply": []`, `"supply": [{"denom": "stake", "amount": "5"}, {"denom": "ibc/27A6", "amount": "`+huge+`"}]`),
		edited(`"auth":`, `"genutil": {"gen_txs": null}, "wasm": {"a": "`+"\xff"+`", "a": 1}, "auth":`),
	} {
		file := save(t, text)
		assert.Equal(t, want, settings(read(t, file)))
		assert.Equal(t, smallLedger, open(t, file).ledger())
	}
	for _, text := range []string{edited(`"3"`, `"4"`), edited(`"5"`, `"6"`), edited("test", "best"), edited("bob", "rob")} {
		assert.NotEqual(t, want, settings(read(t, save(t, text))))
	}
}

func TestABadGenesisIsRefused(t *testing.T) {
	for says, file := range map[string]bank.GenesisFile{
		"no such file":                     {Path: t.TempDir() + "/none"},
		"not a regular file":               {Path: t.TempDir()},
		"not JSON":                         save(t, ""),
		"unpack a compressed file":         save(t, "\x1f\x8b\x08"),
		"not whole":                        save(t, small[:len(small)-30]),
		"has no app_state.bank.balances":   save(t, `{"chain_id": "kvstore"}`),
		"has no chain_id":                  save(t, edited("chain_id", "name")),
		"not a height":                     save(t, edited(`"5"`, `-5`)),
		"has no address":                   save(t, edited("bob", "")),
		`"-2stake" is not a whole amount`:  save(t, edited(`"2"`, `"-2"`)),
		"not a list":                       save(t, `{"app_state": {"bank": {"balances": {}}}}`),
		"it is there twice":                save(t, edited(`"supply"`, `"balances"`)),
		"add up to 5, and its supply is 6": save(t, edited(`"supply": []`, `"supply": [{"denom": "stake", "amount": "6"}]`)),
	} {
		_, err := bank.ReadGenesis(t.Context(), file)
		assert.ErrorContains(t, err, says)
		assert.ErrorContains(t, err, file.Path)
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := bank.ReadGenesis(ctx, save(t, small))
	assert.ErrorIs(t, err, context.Canceled)
}

func TestABalanceThatIsListedTwiceIsRefused(t *testing.T) {
	for _, between := range []int{0, 5000} {
		var others strings.Builder
		for i := range between {
			fmt.Fprintf(&others, `{"address": "a%d", "coins": [{"denom": "stake", "amount": "1"}]},`, i)
		}
		_, err := tryOpen(t, read(t, save(t, edited(`{"address": "bob"`, others.String()+`{"address": "alice"`))))
		assert.ErrorContains(t, err, `the balance of "alice" in "stake" twice`)
	}
}

func TestOnlyANewDatabaseNeedsTheFile(t *testing.T) {
	file := save(t, small)
	g := read(t, file)
	stored, err := bank.StoredGenesis(settings(g))
	require.NoError(t, err)
	assert.Equal(t, settings(g), settings(stored))
	_, err = tryOpen(t, stored)
	assert.ErrorIs(t, err, bank.ErrNoGenesis)

	require.NoError(t, os.WriteFile(file.Path, []byte(edited(`"3"`, `"4"`)), 0o600))
	_, err = tryOpen(t, g)
	assert.ErrorContains(t, err, "has changed")
}

// The accounts of modules on every chain whose addresses start with cosmos.
const (
	bondedPool    = "cosmos1fl48vsnmsdzcv85q5d2q4z5ajdha8yu34mf0eh"
	notBondedPool = "cosmos1tygms3xhhs3yv487phx3dw4a95jn7t7lpm470r"
	feeCollector  = "cosmos17xpfvakm2amg962yls6f84z3kell8c5lserqta"
)

func address(prefix string, n int) string {
	text, _ := bech32.EncodeFromBase256(prefix, bytes.Repeat([]byte{byte(n)}, 20))
	return text
}

// withStakes returns a genesis with a transaction for each stake, which pays a fee of 1.
func withStakes(maxValidators int, stakes ...string) string {
	var balances, txs []string
	for i, stake := range stakes {
		balances = append(balances, fmt.Sprintf(`{"address": %q, "coins": [{"denom": "stake", "amount": "1%030d"}]}`, address("cosmos", i), 0))
		txs = append(txs, fmt.Sprintf(`{"body": {"messages": [{"@type": "/cosmos.staking.v1beta1.MsgCreateValidator",
			"delegator_address": "", "validator_address": %q, "value": {"denom": "stake", "amount": %q}}]},
			"auth_info": {"fee": {"amount": [{"denom": "stake", "amount": "1"}], "payer": ""}}}`, address("cosmosvaloper", i), stake))
	}
	return fmt.Sprintf(`{"chain_id": "test", "app_state": {"genutil": {"gen_txs": [%s]}, "bank": {"balances": [%s]},
		"staking": {"params": {"max_validators": %d}}}}`, strings.Join(txs, ","), strings.Join(balances, ","), maxValidators)
}

func TestGenesisTransactionsFillThePools(t *testing.T) {
	const ether = "1000000000000000000"
	for _, test := range []struct {
		most              int
		stakes            []string
		reduction         *big.Int
		bonded, notBonded string
	}{
		{100, []string{"2000000", "999999"}, nil, "2000000", "999999"},
		{2, []string{"1000001", "1000002", "3000000"}, nil, "4000001", "1000002"},
		{100, []string{ether, "5"}, nil, ether, "5"},
		{100, []string{"5", "5"}, nil, "10", ""},
		{100, []string{ether, "1000000"}, big.NewInt(1e18), ether, "1000000"},
		{100, []string{ether, "1000000"}, big.NewInt(1e6), "1000000000001000000", ""},
	} {
		file := save(t, withStakes(test.most, test.stakes...))
		file.PowerReduction = test.reduction
		l := open(t, file).ledger()
		assert.Equal(t, []string{test.bonded, test.notBonded, fmt.Sprint(len(test.stakes))},
			[]string{l[bondedPool+" stake"], l[notBondedPool+" stake"], l[feeCollector+" stake"]}, test.stakes)
	}

	for _, stakes := range [][]string{{ether, "1000000"}, {"5", "500"}} {
		_, err := bank.ReadGenesis(t.Context(), save(t, withStakes(100, stakes...)))
		assert.ErrorIs(t, err, bank.ErrPowerReduction)
	}
	_, err := bank.ReadGenesis(t.Context(), save(t, strings.Replace(withStakes(1, ether), "MsgCreateValidator", "MsgDelegate", 1)))
	assert.ErrorContains(t, err, `MsgDelegate" does to balances is unknown`)
	_, err = tryOpen(t, read(t, save(t, withStakes(1, huge))))
	assert.ErrorContains(t, err, "stake too much")
}

func TestValidatorsInTheFileAreBondedUnlessItWasExported(t *testing.T) {
	var validators []string
	for i, rest := range []string{`"status": "BOND_STATUS_BONDED"`, `"status": "BOND_STATUS_UNBONDED"`, `"jailed": true`} {
		validators = append(validators, fmt.Sprintf(`{"operator_address": %q, "tokens": "1000000", %s}`, address("cosmosvaloper", i), rest))
	}
	for exported, bonded := range map[bool]string{true: "1000000", false: "2000000"} {
		l := open(t, save(t, fmt.Sprintf(`{"chain_id": "test", "app_state": {"bank": {"balances": [
			{"address": %q, "coins": [{"denom": "stake", "amount": "1000000"}]}, {"address": %q, "coins": [{"denom": "stake", "amount": "2000000"}]}]},
			"staking": {"params": {"bond_denom": "stake"}, "validators": [%s], "exported": %t}}}`,
			bondedPool, notBondedPool, strings.Join(validators, ","), exported))).ledger()
		assert.Equal(t, bonded, l[bondedPool+" stake"])
	}
}

// A heapWatch notes the live heap whenever a reader checks for cancellation.
type heapWatch struct {
	context.Context
	calls int
	peak  uint64
}

func (w *heapWatch) Err() error {
	if w.calls++; w.calls%20 == 0 {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		w.peak = max(w.peak, stats.HeapAlloc)
	}
	return nil
}

func TestTheFileIsStreamed(t *testing.T) {
	file := save(t, "")
	f, err := os.Create(file.Path)
	require.NoError(t, err)
	w := bufio.NewWriter(f)
	list := func(format string) {
		for i := range 200_000 {
			fmt.Fprintf(w, format+",\n", i)
		}
	}
	fmt.Fprint(w, `{"app_state": {"auth": {"accounts": [`)
	list(`{"address": "%045d", "pub_key": null, "account_number": "0", "sequence": "0"}`)
	fmt.Fprint(w, `{}]}, "bank": {"balances": [`)
	list(`{"address": "%045d", "coins": [{"denom": "stake", "amount": "1"}]}`)
	fmt.Fprint(w, `{"address": "last"}]}}, "chain_id": "test"}`)
	require.NoError(t, w.Flush())
	require.NoError(t, f.Close())

	before, during := heapWatch{calls: -1}, heapWatch{Context: t.Context()}
	require.NoError(t, before.Err())
	_, err = bank.ReadGenesis(&during, file)
	require.NoError(t, err)
	require.Positive(t, during.peak)
	assert.Less(t, during.peak, before.peak+4<<20, "the file has 40 MiB")
}
