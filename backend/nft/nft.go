// Package nft is a backend that keeps the owners and balances of ERC-721 and ERC-1155 tokens.
//
// It knows what the transfers from its source's start block on have said. So a token that
// has not moved since has no row, and an ERC-1155 balance of an older token is the change
// since then, which may be negative. The zero address holds nothing.
package nft

import (
	"math/big"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/contract"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
)

// A Standard is [ERC721] or [ERC1155]. A contract may follow both, and then has rows for each.
type Standard uint16

// The standards, by their numbers.
const (
	ERC721  Standard = 721
	ERC1155 Standard = 1155
)

// A Token is one id of one contract.
type Token struct {
	Collection evm.Address `json:"collection"`
	ID         *big.Int    `json:"id"`
}

// A Holding is one holder of one token.
type Holding struct {
	Token
	Standard Standard    `json:"standard"`
	Holder   evm.Address `json:"holder"`
}

// An Account is one holder in one collection.
type Account struct {
	Collection evm.Address `json:"collection"`
	Holder     evm.Address `json:"holder"`
}

var (
	// Owners has the ownerOf each ERC-721 token that exists.
	Owners = backend.NewTable("owners", backend.Ordered[Token](), backend.Ordered[evm.Address]())
	// Counts has each ERC-721 balanceOf that is not zero.
	Counts = backend.NewTable("counts", backend.Ordered[Account](), backend.Uint64)
	// Balances has each ERC-1155 balanceOf that is not zero, and a 1 for each row of [Owners].
	Balances = backend.NewTable("balances", backend.Ordered[Holding](), backend.BigInt)

	byHolder = backend.NewIndex(Balances, "by_holder", backend.Ordered[evm.Address](), func(h Holding, _ *big.Int) evm.Address { return h.Holder })
)

type (
	transfer struct {
		From, To evm.Address
		TokenID  *big.Int
	}
	transferSingle struct {
		Operator, From, To evm.Address
		ID, Value          *big.Int
	}
	transferBatch struct {
		Operator, From, To evm.Address
		IDs, Values        []*big.Int
	}
)

var (
	transferEvent = abi.NewEvent[transfer]("Transfer(address indexed from, address indexed to, uint256 indexed tokenId)")
	singleEvent   = abi.NewEvent[transferSingle](
		"TransferSingle(address indexed operator, address indexed from, address indexed to, uint256 id, uint256 value)")
	batchEvent = abi.NewEvent[transferBatch](
		"TransferBatch(address indexed operator, address indexed from, address indexed to, uint256[] ids, uint256[] values)")
)

// New returns the indexer of the given collections, or of all if there is none.
func New(collections ...evm.Address) *contract.Backend {
	c := contract.Any()
	if len(collections) > 0 {
		c = contract.At(collections...)
	}
	return contract.Indexer(
		backend.Schema{Name: "nft", Version: 1, Tables: backend.Tables(Owners, Counts, Balances, SkippedRanges, tallies)},
		contract.On(c, transferEvent, onTransfer), contract.On(c, consecutiveEvent, onConsecutive),
		contract.On(c, singleEvent, onSingle), contract.On(c, batchEvent, onBatch))
}

func onTransfer(tx *backend.Tx, e contract.Event[transfer]) error {
	give(tx, Token{e.Address, e.Args.TokenID}, e.Args.To)
	return nil
}

// give takes an ERC-721 token from the owner in the table, whoever the event names, so
// that the tables agree with each other whatever a contract emits.
func give(tx *backend.Tx, token Token, to evm.Address) {
	from, _ := Owners.Get(tx, token)
	move(tx, token, ERC721, from, to, big.NewInt(1))
	if from != (evm.Address{}) {
		account := Account{token.Collection, from}
		if n, _ := Counts.Get(tx, account); n > 1 {
			Counts.Put(tx, account, n-1)
		} else {
			Counts.Delete(tx, account)
		}
	}
	if to == (evm.Address{}) {
		Owners.Delete(tx, token)
		return
	}
	Owners.Put(tx, token, to)
	Counts.Update(tx, Account{token.Collection, to}, func(n uint64) uint64 { return n + 1 })
}

func onSingle(tx *backend.Tx, e contract.Event[transferSingle]) error {
	move(tx, Token{e.Address, e.Args.ID}, ERC1155, e.Args.From, e.Args.To, e.Args.Value)
	return nil
}

func onBatch(tx *backend.Tx, e contract.Event[transferBatch]) error {
	if len(e.Args.IDs) != len(e.Args.Values) {
		skip(tx, batchEvent.Signature().Name)
		return nil
	}
	for i, id := range e.Args.IDs {
		move(tx, Token{e.Address, id}, ERC1155, e.Args.From, e.Args.To, e.Args.Values[i])
	}
	return nil
}

// skip counts a log whose arguments make no sense together.
func skip(tx *backend.Tx, event string) {
	contract.Skipped.Update(tx, event, func(n uint64) uint64 { return n + 1 })
}

func move(tx *backend.Tx, token Token, s Standard, from, to evm.Address, amount *big.Int) {
	add(tx, Holding{token, s, from}, new(big.Int).Neg(amount))
	add(tx, Holding{token, s, to}, amount)
}

func add(tx *backend.Tx, h Holding, amount *big.Int) {
	if h.Holder == (evm.Address{}) || amount.Sign() == 0 {
		return
	}
	balance, _ := Balances.Get(tx, h)
	if balance.Add(balance, amount).Sign() == 0 {
		Balances.Delete(tx, h)
	} else {
		Balances.Put(tx, h, balance)
	}
}
