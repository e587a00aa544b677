package devnet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cometbft/cometbft/abci/example/kvstore"
	abci "github.com/cometbft/cometbft/abci/types"
	cmtbytes "github.com/cometbft/cometbft/libs/bytes"
	"github.com/cometbft/cometbft/mempool"
	"github.com/cometbft/cometbft/types"
)

// maxBlocks is the most blocks that one call makes.
const maxBlocks = 100_000

// Status is the state of a devnet between two blocks.
type Status struct {
	Height     int64             `json:"height"`
	Hash       cmtbytes.HexBytes `json:"hash"`
	Time       time.Time         `json:"time"`
	Base       int64             `json:"base"`       // the lowest height that is not pruned
	Validators []Validator       `json:"validators"` // in the order of the config
	Stalled    string            `json:"stalled"`    // why no block can be made, or empty
}

// A Validator is one whose key the devnet holds.
type Validator struct {
	Address string `json:"address"` // upper-case hex
	Power   int64  `json:"power"`   // in the next block; 0 outside the set
	Signing bool   `json:"signing"`
}

// Status reports the tip and the validators.
func (d *Net) Status() Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := d.node.Load()
	status := Status{
		Height: n.state.LastBlockHeight, Hash: bytes.Clone(n.state.LastBlockID.Hash), Time: n.state.LastBlockTime,
		Base: n.blocks.Base(),
	}
	for i, m := range n.apps.members {
		status.Validators = append(status.Validators, Validator{m.address.String(), powerIn(n.state.Validators, m), !d.down[i]})
	}
	_, noSigners := n.signers(d.down)
	if err := cmp.Or(context.Cause(d.life), noSigners, d.stalled); err != nil {
		status.Stalled = err.Error()
	}
	return status
}

func powerIn(set *types.ValidatorSet, m *member) int64 {
	if _, v := set.GetByAddress(m.address); v != nil {
		return v.VotingPower
	}
	return 0
}

// Advance makes blocks, at most 100,000, from whatever the mempool holds. After
// an error, those made so far remain.
func (d *Net) Advance(ctx context.Context, blocks int) error {
	if blocks < 1 || blocks > maxBlocks {
		return fmt.Errorf("cannot advance by %d blocks: one call makes from 1 to %d", blocks, maxBlocks)
	}
	for range blocks {
		if err := d.Commit(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Commit makes one block from the given transactions, which bypass the mempool
// but must pass CheckTx. With none, it takes the mempool's.
func (d *Net) Commit(ctx context.Context, txs ...[]byte) error {
	return d.steer(ctx, func(n *node) error { return d.include(ctx, n, txs) })
}

// include checks transactions and makes their block. In a stall the applications
// are not shown them: the Cosmos SDK would refuse them when they are given again.
func (d *Net) include(ctx context.Context, n *node, txs [][]byte) error {
	if _, stalled := n.signers(d.down); stalled != nil {
		txs = nil
	}
	c, err := n.check(ctx, txs)
	if err != nil {
		return err
	}
	return d.produce(n, c)
}

// check admits transactions to the next block.
func (n *node) check(ctx context.Context, txs [][]byte) (_ contents, err error) {
	if len(txs) == 0 {
		return contents{}, nil
	}
	defer catch(&err)
	limit := n.state.ConsensusParams.Block.MaxBytes
	if limit == -1 {
		limit = types.MaxBlockSizeBytes
	}
	var c contents
	for _, tx := range txs {
		c.txs = append(c.txs, bytes.Clone(tx)) // events and applications keep them
	}
	_, evidenceBytes := n.evidence.Pool.PendingEvidence(n.state.ConsensusParams.Evidence.MaxBytes)
	if err := c.txs.Validate(types.MaxDataBytes(limit, evidenceBytes, n.state.Validators.Size())); err != nil {
		return c, fmt.Errorf("the transactions do not fit in one block: %w", err)
	}
	for i, tx := range c.txs {
		verdict, err := n.checker.CheckTx(ctx, &abci.RequestCheckTx{Tx: tx})
		if err != nil {
			return c, err
		}
		if verdict.IsErr() {
			return c, fmt.Errorf("CheckTx refuses transaction %d of %d, with code %d and log %q", i+1, len(txs), verdict.Code, verdict.Log)
		}
	}
	return c, nil
}

// AdvanceTime moves the chain's clock forward, and returns the time that the
// next block has if it is made at once. It makes no block.
func (d *Net) AdvanceTime(ctx context.Context, jump time.Duration) (next time.Time, err error) {
	err = d.steer(ctx, func(n *node) error {
		clock := n.clock.plus(jump)
		if jump < 0 || clock.now().After(endOfTime) {
			return errJump
		}
		n.clock, n.stamp, next = clock, time.Time{}, clock.now()
		return nil
	})
	return next, err
}

var errJump = fmt.Errorf("time can only move forward, and not past the year %d", endOfTime.Year())

// SetSigning takes a validator down or brings it up, from the next block on.
// Applications learn of a block's signatures with the block after it.
func (d *Net) SetSigning(ctx context.Context, address string, signing bool) error {
	return d.steer(ctx, func(n *node) error {
		i, err := n.find(address)
		if err != nil {
			return err
		}
		d.down[i] = !signing
		if _, err := n.signers(d.down); err == nil {
			d.resume()
		}
		return d.drain(n)
	})
}

// SetPower changes a validator's voting power, where 0 takes it out of the set,
// and makes the two blocks after which that holds. If it already has that power,
// nothing happens. It sends kvstore's validator transaction, so another
// application must either understand that or change its validators itself.
func (d *Net) SetPower(ctx context.Context, address string, power int64) error {
	return d.steer(ctx, func(n *node) error {
		i, err := n.find(address)
		if err != nil {
			return err
		}
		m := n.apps.members[i]
		if powerIn(n.state.NextValidators, m) != power {
			if err := d.proposePower(ctx, n, m, power); err != nil {
				return fmt.Errorf("cannot give validator %s the power %d: %w", m.address, power, err)
			}
		}
		if powerIn(n.state.Validators, m) == power {
			return nil
		}
		return d.produce(n, contents{})
	})
}

func (d *Net) proposePower(ctx context.Context, n *node, m *member, power int64) error {
	key := m.key.PubKey()
	// An update that CometBFT refuses would halt the chain, so try it on a copy.
	if err := n.state.NextValidators.Copy().UpdateWithChangeSet([]*types.Validator{types.NewValidator(key, power)}); err != nil {
		return err
	}
	tx := fmt.Appendf(nil, "%s%s!%s!%d", kvstore.ValidatorPrefix, key.Type(), base64.StdEncoding.EncodeToString(key.Bytes()), power)
	if err := d.include(ctx, n, [][]byte{tx}); err != nil {
		return err
	}
	if powerIn(n.state.NextValidators, m) != power {
		return errors.New("the application does not act on kvstore's validator transaction; send it one of its own")
	}
	return nil
}

// find returns the index of the member with the given address.
func (n *node) find(address string) (int, error) {
	i := slices.IndexFunc(n.apps.members, func(m *member) bool { return strings.EqualFold(m.address.String(), address) })
	if i < 0 {
		return 0, fmt.Errorf("no validator here has the address %.64q: devnet_status lists them", address)
	}
	return i, nil
}

// Prune drops the blocks below height, with their results and index entries.
func (d *Net) Prune(ctx context.Context, height int64) error {
	return d.steer(ctx, func(n *node) error {
		if tip := n.state.LastBlockHeight; height < 1 || height > tip {
			return fmt.Errorf("cannot prune below height %d: give one from 1 to the tip, %d", height, tip)
		}
		return n.prune(height)
	})
}

// Fork drops the newest blocks and grows others in their place: fewer, as many
// or more. The first new block carries the given transactions. Those of the
// dropped blocks are forgotten, and may be sent again.
//
// Clients see the old branch or the whole new one, and their websockets are
// closed. After an error the old branch stands. Applications in other processes
// cannot be rebuilt, so a devnet that has them refuses.
func (d *Net) Fork(ctx context.Context, drop, grow int, txs ...[]byte) error {
	return d.steer(ctx, func(old *node) error {
		tip, base := old.state.LastBlockHeight, old.blocks.Base()
		switch {
		case old.apps.remote:
			return errors.New("cannot fork: ABCI has no way to take an application in another process back; run it in process")
		case drop < 1 || int64(drop) > tip-base:
			return fmt.Errorf("cannot drop %d blocks: the chain has %d to %d, and a fork drops at least one and keeps the first", drop, base, tip)
		case grow < 0 || grow > maxBlocks:
			return fmt.Errorf("cannot grow %d blocks: one fork grows from 0 to %d", grow, maxBlocks)
		case grow == 0 && len(txs) > 0:
			return errors.New("cannot fork: the transactions need a new block, so grow at least one")
		}
		n, err := d.branch(ctx, old, tip-int64(drop), grow, txs)
		if err != nil {
			return fmt.Errorf("cannot fork: %w", err)
		}
		for _, tx := range old.mempool.ReapMaxTxs(-1) {
			_ = n.mempool.CheckTx(tx, nil, mempool.TxInfo{}) // the new branch may refuse it
		}
		d.node.Store(n)
		old.retire()
		d.cfg.Logger.Info("forked", "dropped", drop, "grown", grow, "height", n.state.LastBlockHeight)
		d.resume()
		return d.drain(n)
	})
}

// branch builds a node that nobody sees yet, on the old one's chain up to height.
func (d *Net) branch(ctx context.Context, old *node, height int64, grow int, txs [][]byte) (*node, error) {
	h, err := old.home.at(height)
	if err != nil {
		return nil, err
	}
	n, err := d.open(h, old.clock)
	if err != nil {
		return nil, err
	}
	c, err := n.check(ctx, txs)
	for i := 0; i < grow && err == nil; i++ {
		err = cmp.Or(n.decide(c, d.down), d.interrupted(ctx))
		c, n.events = contents{}, nil // the subscriptions will end with the old node
	}
	if err != nil {
		n.retire()
		return nil, err
	}
	return n, nil
}
