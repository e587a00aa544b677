// Package evmtest checks the laws on an indexer of package contract.
//
//	func TestLaws(t *testing.T) { laws.Check(t, evmtest.For(Uniswap)) }
//
// Its blocks follow from the handlers. They hold the handlers' events, calls and transfers,
// of the listed contracts and of children that exist on the block's own branch, with
// arguments from a few addresses and from small and extreme numbers. Now and then a log
// comes from a stranger or does not fit. Each call gets a made-up result, or reverts.
package evmtest

import (
	"math/big"
	"slices"

	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/backend/contract"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/chain/evm/solidity"
	"github.com/chainfollow/chainfollow/gen"
	"github.com/chainfollow/chainfollow/internal/core/sample"
	"github.com/chainfollow/chainfollow/laws"
)

// For returns the suite of an indexer, on [Blocks]. Its chains begin where all of the
// indexer's contracts have started.
func For(x *contract.Backend) laws.Suite[contract.Block] {
	suite, last := laws.For(x, Blocks(x)), uint64(0)
	for _, l := range x.Listeners() {
		last = max(last, l.From)
	}
	if last == 0 {
		return suite
	}
	return suite.From(last)
}

const (
	firstTime = 1_700_000_000
	maxEvents = 6
	// maxAncestors is how many blocks are searched for children. With so few addresses,
	// later ones seldom announce another.
	maxAncestors = 24
)

var (
	blockTimes = rapid.SampledFrom([]uint64{12, 1, 3600, 86_400})
	stranger   = evm.Address{19: 0xee}
	amounts    = solidity.Type{Kind: solidity.Uint, Size: 256}
)

// Blocks returns the generator of an indexer's blocks.
func Blocks(x *contract.Backend) func(*rapid.T, gen.Place[contract.Block]) contract.Block {
	var adders []adder
	for _, l := range x.Listeners() {
		adders = append(adders, adderOf(l.Signature))
	}
	return func(t *rapid.T, at gen.Place[contract.Block]) contract.Block {
		b := contract.Block{FakeCalls: rapid.Uint64Range(1, 1000).Draw(t, "calls")}
		b.Number, b.Time = at.Slot, firstTime
		var before []contract.Block
		for _, ancestor := range at.Ancestors[:min(len(at.Ancestors), maxAncestors)] {
			before = append(before, ancestor.Body)
		}
		if n := len(at.Ancestors); n > 0 {
			b.Time = at.Ancestors[n-1].Body.Time
		}
		b.Time += blockTimes.Draw(t, "seconds")
		// As elements of a slice, events can be dropped one by one to shrink a failure.
		rapid.SliceOfN(rapid.Custom(func(t *rapid.T) struct{} {
			choose := sample.Chooser(func(n int) int { return rapid.IntRange(0, n-1).Draw(t, "choice") })
			i, address := pick(choose, x.Listeners(append(before, b)...))
			if err := adders[i](&b, choose, choose.Address(), address); err != nil {
				t.Fatal(err)
			}
			return struct{}{}
		}), 0, maxEvents).Draw(t, "events")
		return b
	}
}

// pick returns the index of a listener that has a contract, and an address to go with it.
func pick(choose sample.Chooser, listeners []contract.Listener) (int, evm.Address) {
	var active []int
	for i, l := range listeners {
		if l.Any || len(l.Addresses) > 0 {
			active = append(active, i)
		}
	}
	i := active[choose(len(active))]
	switch addresses := listeners[i].Addresses; {
	case rarely(choose):
		return i, stranger
	case listeners[i].Any:
		return i, evm.Address{19: 0xa0 + byte(choose(2))}
	default:
		return i, addresses[choose(min(len(addresses), 4))]
	}
}

// rarely avoids the ends of its range, which rapid favours.
func rarely(choose sample.Chooser) bool { return choose(16) == 9 }

// An adder adds one transaction to a block. It changes nothing before its last choice,
// since rapid may abandon it at any.
type adder func(b *contract.Block, choose sample.Chooser, sender, address evm.Address) error

func adderOf(s solidity.Signature) adder {
	switch s.Keyword {
	case solidity.Event:
		event := abi.NewEvent[any](s.String())
		return func(b *contract.Block, choose sample.Chooser, sender, address evm.Address) error {
			log, err := event.Encode(choose.Values(s.Inputs))
			if rarely(choose) {
				log.Topics = append(slices.Clip(log.Topics), evm.Word{})
			}
			log.Address = address
			b.AddLog(sender, log)
			return err
		}
	case solidity.Function:
		function := abi.NewFunction[any, any](s.String())
		return func(b *contract.Block, choose sample.Chooser, sender, address evm.Address) error {
			input, err := function.With(choose.Values(s.Inputs)).Input()
			b.AddCall(sender, address, new(big.Int), input)
			return err
		}
	default:
		return func(b *contract.Block, choose sample.Chooser, from, to evm.Address) error {
			if choose(2) == 1 {
				from, to = to, from
			}
			b.AddCall(from, to, choose.Number(amounts), nil)
			return nil
		}
	}
}
