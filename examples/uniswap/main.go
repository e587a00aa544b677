// Uniswap keeps the pools, tokens, swaps, ticks and hourly candles of Uniswap V3 on Ethereum.
package main

import (
	"math/big"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/contract"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/cli/evmcli"
	"github.com/chainfollow/chainfollow/mirror"
	"github.com/chainfollow/chainfollow/store/pebble"
)

type (
	PoolCreated struct {
		Token0, Token1, Pool evm.Address
		Fee, TickSpacing     int32
	}
	Swap struct {
		Sender, Recipient                         evm.Address
		Amount0, Amount1, SqrtPriceX96, Liquidity *big.Int
		Tick                                      int32
	}
	Burn struct {
		Owner                    evm.Address
		TickLower, TickUpper     int32
		Amount, Amount0, Amount1 *big.Int
	}
	Mint struct {
		Sender, Owner            evm.Address
		TickLower, TickUpper     int32
		Amount, Amount0, Amount1 *big.Int
	}
	Trade struct {
		Pool, Trader evm.Address
		Swap
	}
	// A Step is a tick or an hour of one pool.
	Step struct {
		Pool evm.Address
		At   int64
	}
	Tick   struct{ Gross, Net *big.Int }
	Candle struct{ Open, High, Low, Close, Volume0 *big.Int }
)

var (
	poolCreated = abi.NewEvent[PoolCreated]("PoolCreated(address indexed token0, address indexed token1, uint24 indexed fee, int24 tickSpacing, address pool)")
	swap        = abi.NewEvent[Swap]("Swap(address indexed sender, address indexed recipient, int256 amount0, int256 amount1, uint160 sqrtPriceX96, uint128 liquidity, int24 tick)")
	mint        = abi.NewEvent[Mint]("Mint(address sender, address indexed owner, int24 indexed tickLower, int24 indexed tickUpper, uint128 amount, uint256 amount0, uint256 amount1)")
	burn        = abi.NewEvent[Burn]("Burn(address indexed owner, int24 indexed tickLower, int24 indexed tickUpper, uint128 amount, uint256 amount0, uint256 amount1)")
	symbol      = abi.NewCall[string]("function symbol() view returns (string)")

	factory = contract.At(evm.MustAddress("0x1F98431c8aD98523631AE4a59f267346ea31F984")).From(12_369_621)
	pools   = contract.CreatedBy(factory, poolCreated, func(e PoolCreated) evm.Address { return e.Pool })

	Pools   = backend.NewTable("pools", backend.Ordered[evm.Address](), backend.Ordered[PoolCreated]())
	Symbols = backend.NewTable("symbols", backend.Ordered[evm.Address](), backend.String)
	Swaps   = backend.NewTable("swaps", backend.Ordered[contract.ID](), backend.Ordered[Trade]())
	Ticks   = backend.NewTable("ticks", backend.Ordered[Step](), backend.Ordered[Tick]())
	Candles = backend.NewTable("candles", backend.Ordered[Step](), backend.Ordered[Candle]())
)

var Uniswap = contract.Indexer(
	backend.Schema{Name: "uniswap", Version: 1, Tables: backend.Tables(Pools, Symbols, Swaps, Ticks, Candles)},
	contract.On(factory, poolCreated, onPool),
	contract.On(pools, swap, onSwap).WithSender(),
	contract.On(pools, mint, func(tx *backend.Tx, e contract.Event[Mint]) error {
		addLiquidity(tx, e.Address, e.Args.TickLower, e.Args.TickUpper, e.Args.Amount)
		return nil
	}),
	contract.On(pools, burn, func(tx *backend.Tx, e contract.Event[Burn]) error {
		addLiquidity(tx, e.Address, e.Args.TickLower, e.Args.TickUpper, new(big.Int).Neg(e.Args.Amount))
		return nil
	}),
)

func main() { evmcli.Main(Uniswap, mirror.Open, pebble.Engine()) }

func onPool(tx *backend.Tx, e contract.Event[PoolCreated]) error {
	Pools.Put(tx, e.Args.Pool, e.Args)
	for _, token := range []evm.Address{e.Args.Token0, e.Args.Token1} {
		if !Symbols.Has(tx, token) {
			name, _ := contract.Read(e, token, symbol) // empty if the token has none
			Symbols.Put(tx, token, name)
		}
	}
	return nil
}

func onSwap(tx *backend.Tx, e contract.Event[Swap]) error {
	Swaps.Put(tx, e.ID, Trade{e.Address, e.Sender(), e.Args})
	hour, price := Step{e.Address, int64(e.Block.Time / 3600)}, e.Args.SqrtPriceX96
	c, ok := Candles.Get(tx, hour)
	if !ok {
		c = Candle{Open: price, High: price, Low: price, Volume0: new(big.Int)}
	}
	if price.Cmp(c.High) > 0 {
		c.High = price
	} else if price.Cmp(c.Low) < 0 {
		c.Low = price
	}
	c.Close = price
	c.Volume0.Add(c.Volume0, new(big.Int).Abs(e.Args.Amount0))
	Candles.Put(tx, hour, c)
	return nil
}

func addLiquidity(tx *backend.Tx, pool evm.Address, lower, upper int32, amount *big.Int) {
	add := func(at Step, net *big.Int) {
		t, _ := Ticks.Get(tx, at) // an absent row has zeros
		t.Gross.Add(t.Gross, amount)
		t.Net.Add(t.Net, net)
		if t.Gross.Sign() == 0 {
			Ticks.Delete(tx, at)
		} else {
			Ticks.Put(tx, at, t)
		}
	}
	add(Step{pool, int64(lower)}, amount)
	add(Step{pool, int64(upper)}, new(big.Int).Neg(amount))
}
