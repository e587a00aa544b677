package nft

import (
	"math/big"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/contract"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
)

// maxConsecutive is how many tokens the ERC-2309 events of one block may move. Any contract
// can name 2^256 of them in one cheap log, and each takes several rows.
const maxConsecutive = 100_000

// A Range is the tokens of an ERC-2309 event, from First to Last, and who got them.
type Range struct {
	Collection evm.Address `json:"collection"`
	First      *big.Int    `json:"first"`
	Last       *big.Int    `json:"last"`
	To         evm.Address `json:"to"`
}

// A tally is how many tokens the ERC-2309 events of a block have moved so far.
type tally struct {
	Block  uint64 `json:"block"`
	Tokens uint64 `json:"tokens"`
}

var (
	// SkippedRanges has the ERC-2309 events that the other tables lack, because they would
	// have taken their block beyond 100,000 tokens.
	SkippedRanges = backend.NewTable("skipped_ranges", backend.Ordered[contract.ID](), backend.Ordered[Range]())

	// tallies has one row, latestTally.
	tallies = backend.NewTable("_consecutive", backend.String, backend.Ordered[tally]())
)

const latestTally = "latest"

type consecutiveTransfer struct {
	FromTokenID, ToTokenID *big.Int
	FromAddress, ToAddress evm.Address
}

var consecutiveEvent = abi.NewEvent[consecutiveTransfer](
	"ConsecutiveTransfer(uint256 indexed fromTokenId, uint256 toTokenId, address indexed fromAddress, address indexed toAddress)")

func onConsecutive(tx *backend.Tx, e contract.Event[consecutiveTransfer]) error {
	r := Range{e.Address, e.Args.FromTokenID, e.Args.ToTokenID, e.Args.ToAddress}
	count := new(big.Int).Sub(r.Last, r.First)
	count.Add(count, big.NewInt(1))
	moved, _ := tallies.Get(tx, latestTally)
	if moved.Block != e.ID.Block {
		moved = tally{Block: e.ID.Block}
	}
	switch {
	case count.Sign() <= 0:
		skip(tx, consecutiveEvent.Signature().Name)
	case !count.IsUint64() || count.Uint64() > maxConsecutive-moved.Tokens:
		SkippedRanges.Put(tx, e.ID, r)
	default:
		for i := range count.Int64() {
			give(tx, Token{r.Collection, new(big.Int).Add(r.First, big.NewInt(i))}, r.To)
		}
		moved.Tokens += count.Uint64()
		tallies.Put(tx, latestTally, moved)
	}
	return nil
}
