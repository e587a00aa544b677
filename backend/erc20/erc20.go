// Package erc20 is a backend that keeps the transfers and balances of ERC-20
// tokens. Feed it from an EVM source with [Filter].
//
// A balance is what an address has received less what it has sent, in the
// Transfer events from the source's start block on. For a token that was created
// after that block and reports every change, this is its balanceOf. For an older
// one it is the change since then, and may be negative. The zero address is not
// special, so where it stands for minting and burning its balance is minus the
// supply, and the balances of every token add up to zero.
package erc20

import (
	"math/big"
	"sync"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
)

// An Account is one holder of one token.
type Account struct {
	Token  evm.Address `json:"token"`
	Holder evm.Address `json:"holder"`
}

// A Position places a transfer in the chain.
type Position struct {
	Block uint64 `json:"block"`
	// Index counts the block's rows in [Transfers] from 0. A log's own index is
	// not unique on every chain.
	Index uint32 `json:"index"`
}

// A Transfer is one Transfer event.
type Transfer struct {
	Token    evm.Address `json:"token"`
	From     evm.Address `json:"from"`
	To       evm.Address `json:"to"`
	Amount   *big.Int    `json:"amount"`
	TxHash   evm.Hash    `json:"tx_hash"`
	LogIndex uint64      `json:"log_index"`
}

type holding struct {
	Holder evm.Address `json:"holder"`
	Token  evm.Address `json:"token"`
}

type involvement struct {
	Holder evm.Address `json:"holder"`
	Position
}

var (
	// Balances has a row for each balance that is not zero. They have a sign and
	// no limit, since a contract can report transfers that add up to anything.
	Balances = backend.NewTable("balances", backend.Ordered[Account](), backend.BigInt)
	// Transfers has a row for each transfer, in the chain's order.
	Transfers = backend.NewTable("transfers", backend.Ordered[Position](), backend.Ordered[Transfer]())

	balancesByHolder  = backend.NewTable("balances_by_holder", backend.Ordered[holding](), backend.Empty)
	transfersByHolder = backend.NewTable("transfers_by_holder", backend.Ordered[involvement](), backend.Empty)
)

var transferTopic = evm.Topic("Transfer(address,address,uint256)")

// Filter selects the transfers of the given tokens, or of all if there is none.
func Filter(tokens ...evm.Address) evm.Filter {
	return evm.Filter{Addresses: tokens, Topics: [][]evm.Word{{transferTopic}}}
}

// New returns the backend. It takes every transfer that its source delivers.
func New() backend.Backend[evm.Block] {
	return backend.New(backend.Schema{
		Name: "erc20", Version: 1, Sparse: true,
		Tables: backend.Tables(Balances, Transfers, balancesByHolder, transfersByHolder),
	}, apply)
}

// Parse returns the transfer that a log reports. It refuses any other shape than
// the standard's, such as an ERC-721 transfer, which has the same first topic.
func Parse(log evm.Log) (Transfer, bool) {
	if !log.Is(transferTopic, 2, 1) {
		return Transfer{}, false
	}
	from, to := log.Topics[1].Address(), log.Topics[2].Address()
	if from.Word() != log.Topics[1] || to.Word() != log.Topics[2] {
		return Transfer{}, false
	}
	amount := new(big.Int).SetBytes(log.Data)
	return Transfer{Token: log.Address, From: from, To: to, Amount: amount, TxHash: log.TxHash, LogIndex: log.Index}, true
}

func apply(tx *backend.Tx, b chain.Block[evm.Block]) error {
	at, net := Position{Block: b.Slot}, spareChanges.Get().(*changes)
	for _, log := range b.Body.Logs {
		t, ok := Parse(log)
		if !ok {
			continue
		}
		Transfers.Put(tx, at, t)
		transfersByHolder.Put(tx, involvement{t.From, at}, struct{}{})
		transfersByHolder.Put(tx, involvement{t.To, at}, struct{}{})
		at.Index++

		sent, received := net.of(Account{t.Token, t.From}), net.of(Account{t.Token, t.To})
		sent.Sub(sent, t.Amount)
		received.Add(received, t.Amount)
	}
	net.write(tx)
	net.release()
	return nil
}

// changes sums a block's transfers for each account, so that the block reads
// all of its balances at once and writes each once.
type changes struct {
	index    map[Account]int
	accounts []Account
	amounts  []*big.Int // which may go on beyond the accounts
}

// spareChanges holds empty *changes, whose numbers need not be allocated again.
var spareChanges = sync.Pool{New: func() any { return &changes{index: map[Account]int{}} }}

func (c *changes) release() {
	const most = 4096 // clearing a larger map would slow every later block
	if len(c.accounts) <= most {
		clear(c.index)
		c.accounts = c.accounts[:0]
		spareChanges.Put(c)
	}
}

func (c *changes) of(a Account) *big.Int {
	i, ok := c.index[a]
	if ok {
		return c.amounts[i]
	}
	i = len(c.accounts)
	c.index[a], c.accounts = i, append(c.accounts, a)
	if i == len(c.amounts) {
		c.amounts = append(c.amounts, new(big.Int))
	}
	return c.amounts[i].SetUint64(0)
}

func (c *changes) write(tx *backend.Tx) {
	balances, held := Balances.GetMany(tx, c.accounts)
	for i, a := range c.accounts {
		if c.amounts[i].Sign() == 0 {
			continue
		}
		balance := c.amounts[i].Add(c.amounts[i], balances[i])
		if balance.Sign() == 0 {
			Balances.Delete(tx, a)
			balancesByHolder.Delete(tx, holding{a.Holder, a.Token})
			continue
		}
		Balances.Put(tx, a, balance)
		if !held[i] {
			balancesByHolder.Put(tx, holding{a.Holder, a.Token}, struct{}{})
		}
	}
}
