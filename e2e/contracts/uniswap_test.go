package contracts_test

import (
	"encoding/json"
	"maps"
	"math/big"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend/contract"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
)

type (
	poolKey struct {
		Token0, Token1 evm.Address
		Fee            int32
	}
	provision struct {
		Pool         evm.Address
		Lower, Upper int32
		Amount       *big.Int
	}
	order struct {
		Pool   evm.Address
		Down   bool
		Amount *big.Int
	}
	step struct {
		Pool evm.Address
		At   int64
	}
	tick   struct{ Gross, Net string }
	candle struct{ Open, High, Low, Close, Volume0 string }
	swap   struct {
		Pool, Trader          evm.Address
		Amount0, SqrtPriceX96 string
	}
)

var (
	factory  = evm.MustAddress("0x1F98431c8aD98523631AE4a59f267346ea31F984")
	deployer = common.HexToAddress("0x6C9FC64A53c1b71FB3f9Af64d1ae3A4931A5f4E9")

	createPool = abi.NewFunction[poolKey, struct{}]("createPool(address token0, address token1, uint24 fee)")
	getPool    = abi.NewFunction[poolKey, evm.Address]("getPool(address token0, address token1, uint24 fee) returns (address)")
	initialize = abi.NewFunction[*big.Int, struct{}]("initialize(uint160)")
	price      = abi.NewCall[*big.Int]("slot0() returns (uint160)")
	ticks      = abi.NewFunction[int32, struct{ Gross, Net *big.Int }]("ticks(int24) returns (uint128 gross, int128 net)")
	provide    = abi.NewFunction[provision, struct{}]("provide(address pool, int24 lower, int24 upper, int128 amount)")
	trade      = abi.NewFunction[order, struct{}]("trade(address pool, bool down, int256 amount)")
	coinsOf    = abi.NewFunction[evm.Address, *big.Int]("balanceOf(address) returns (uint256)")
)

// deployFactory puts the real factory at its address on Ethereum, as its deployer did.
func deployFactory(w *world) {
	text, err := os.ReadFile(filepath.Join(packages(w.t), "@uniswap/v3-core/artifacts/contracts/UniswapV3Factory.sol/UniswapV3Factory.json"))
	require.NoError(w.t, err)
	var artifact struct{ Bytecode evm.Data }
	require.NoError(w.t, json.Unmarshal(text, &artifact))
	nonce := uint64(0)
	for ; crypto.CreateAddress(deployer, nonce) != common.Address(factory); nonce++ {
		require.Less(w.t, nonce, uint64(100))
	}
	w.Call(nil, "anvil_setNonce", deployer, hexutil.Uint64(nonce))
	require.Equal(w.t, factory, *w.SendAs(evm.Address(deployer), nil, artifact.Bytecode))
}

// A market notes what the contracts say after each swap.
type market struct {
	*world
	router evm.Address
	random *rand.Rand

	pools   map[evm.Address]poolKey
	swaps   map[contract.ID]swap
	candles map[step]candle
}

func (m *market) open(a, b evm.Address, fee int32) evm.Address {
	if a.String() > b.String() {
		a, b = b, a
	}
	key := poolKey{a, b, fee}
	m.Send(factory, input(m.t, createPool.With(key)))
	pool := ask(m.world, factory, getPool.With(key))
	m.Send(pool, input(m.t, initialize.With(new(big.Int).Lsh(big.NewInt(1), 96))))
	m.pools[pool] = key
	m.provide(pool, -6000, 6000, 1e12)
	return pool
}

func (m *market) provide(pool evm.Address, lower, upper int32, amount int64) {
	m.Send(m.router, input(m.t, provide.With(provision{pool, lower, upper, big.NewInt(amount)})))
}

func (m *market) trade(pool evm.Address, times int) {
	for range times {
		trader, token0 := evm.Address{0x77, byte(m.random.IntN(3))}, m.pools[pool].Token0
		before := ask(m.world, token0, coinsOf.With(pool))
		m.Call(nil, "evm_increaseTime", m.random.IntN(1500))
		m.SendAs(trader, &m.router, input(m.t, trade.With(order{pool, m.random.IntN(2) == 0, big.NewInt(1e8 + m.random.Int64N(1e10))})))
		paid, now := new(big.Int).Sub(ask(m.world, token0, coinsOf.With(pool)), before), ask(m.world, pool, price)
		m.swaps[contract.ID{Block: m.Head().Slot}] = swap{pool, trader, paid.String(), now.String()}

		var head struct{ Timestamp hexutil.Uint64 }
		m.Call(&head, "eth_getBlockByNumber", "latest", false)
		hour, p := step{pool, int64(head.Timestamp / 3600)}, now.String()
		c, ok := m.candles[hour]
		if !ok {
			c = candle{p, p, p, p, "0"}
		}
		prices := []*big.Int{now, integer(c.High), integer(c.Low)}
		high, low := slices.MaxFunc(prices, (*big.Int).Cmp), slices.MinFunc(prices, (*big.Int).Cmp)
		m.candles[hour] = candle{c.Open, high.String(), low.String(), p, paid.Add(paid.Abs(paid), integer(c.Volume0)).String()}
	}
}

func integer(text string) *big.Int {
	n, _ := new(big.Int).SetString(text, 10)
	return n
}

// orphan runs blocks, checks them, and takes them back.
func (m *market) orphan(blocks func()) {
	pools, swaps, candles := maps.Clone(m.pools), maps.Clone(m.swaps), maps.Clone(m.candles)
	m.fork(func() {
		blocks()
		m.check()
	})
	m.pools, m.swaps, m.candles = pools, swaps, candles
}

func (m *market) check() {
	m.t.Helper()
	m.follow("--window", "16")
	assert.Equal(m.t, m.pools, dump[evm.Address, poolKey](m.world, "pools"))
	assert.Equal(m.t, m.swaps, dump[contract.ID, swap](m.world, "swaps"))
	assert.Equal(m.t, m.candles, dump[step, candle](m.world, "candles"))
	wantTicks, wantSymbols := map[step]tick{}, map[evm.Address]string{}
	for pool, key := range m.pools {
		for _, at := range []int32{-6000, -600, 0, 600, 6000} {
			if t := ask(m.world, pool, ticks.With(at)); t.Gross.Sign() != 0 {
				wantTicks[step{pool, int64(at)}] = tick{t.Gross.String(), t.Net.String()}
			}
		}
		for _, token := range []evm.Address{key.Token0, key.Token1} {
			wantSymbols[token] = ask(m.world, token, abi.NewCall[string]("symbol() returns (string)"))
		}
	}
	assert.Equal(m.t, wantTicks, dump[step, tick](m.world, "ticks"))
	assert.Equal(m.t, wantSymbols, dump[evm.Address, string](m.world, "symbols"))
	assert.Subset(m.t, slices.Collect(maps.Values(wantSymbols)), []string{"COIN", "OLD"})
}

func TestUniswapEqualsItsContractsAfterReorgs(t *testing.T) {
	w := newWorld(t, "./examples/uniswap", "--number", "12369620")
	deployFactory(w)
	coin, old, third := w.Deploy(code(t, "Coin")), w.Deploy(code(t, "OldCoin")), w.Deploy(code(t, "Coin"))
	m := &market{w, w.Deploy(code(t, "Router")), rand.New(rand.NewPCG(1, 2)), map[evm.Address]poolKey{}, map[contract.ID]swap{}, map[step]candle{}}

	first := m.open(coin, old, 3000)
	m.provide(first, -600, 600, 5e11)
	m.provide(first, 0, 600, 7)
	m.trade(first, 25)
	m.check()

	m.orphan(func() { // a pool, and the only use of a token
		m.trade(m.open(coin, third, 500), 3)
		m.provide(first, 0, 600, -7)
	})
	m.trade(first, 3)
	m.check()
	require.Len(t, m.pools, 1)

	second := m.open(old, third, 10000)
	m.orphan(func() {
		m.trade(second, 4)
		m.provide(first, -600, 600, -5e11)
	})
	m.provide(first, -600, 600, -1e11)
	m.trade(second, 2)
	m.trade(first, 4)
	m.check()
	assert.Contains(t, w.program.Run(t, "verify", "--rpc", w.URL, "--db", w.db), "equals the chain")
}

func TestTheUniswapExampleIsShort(t *testing.T) {
	text, err := os.ReadFile("../../examples/uniswap/main.go")
	require.NoError(t, err)
	assert.LessOrEqual(t, strings.Count(string(text), "\n"), 130)
}
