package devnet

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	"github.com/cometbft/cometbft/types"
)

// maxLag is how far a block's time may be behind the clock.
const maxLag = 100 * time.Millisecond

// contents is what a block is told to carry.
type contents struct {
	txs      types.Txs // in place of the mempool's
	evidence types.Evidence
}

// A seat is a member's place in a validator set.
type seat struct {
	*member
	index int32
	power int64
}

// seats lists the members that are in the set, leaving out those that are down.
func (n *node) seats(set *types.ValidatorSet, down []bool) (seats []seat) {
	for i, m := range n.apps.members {
		if index, v := set.GetByAddress(m.address); v != nil && (down == nil || !down[i]) {
			seats = append(seats, seat{m, index, v.VotingPower})
		}
	}
	return seats
}

// quorum returns a stall unless the seats hold more than two thirds of the power.
func (n *node) quorum(seats []seat, others string) error {
	set := n.state.Validators
	var power int64
	for _, s := range seats {
		power += s.power
	}
	if 3*power > 2*set.TotalVotingPower() {
		return nil
	}
	var missing []string
	for i, v := range set.Validators {
		if !slices.ContainsFunc(seats, func(s seat) bool { return int(s.index) == i }) {
			missing = append(missing, v.Address.String())
		}
	}
	return fmt.Errorf("%w: block %d has %d of %d voting power and needs more than two thirds; %s: %s",
		ErrStalled, n.nextHeight(), power, set.TotalVotingPower(), others, strings.Join(missing, ", "))
}

// signers returns those who will vote on the next block, or why there can be none.
func (n *node) signers(down []bool) ([]seat, error) {
	if n.clock.now().After(endOfTime) {
		return nil, fmt.Errorf("%w: its clock has reached the year %d, the last that it supports", ErrStalled, endOfTime.Year())
	}
	seats := n.seats(n.state.Validators, down)
	return seats, n.quorum(seats, "down, or without a key here")
}

// decide plays the consensus algorithm for one block, and commits it.
func (n *node) decide(c contents, down []bool) (err error) {
	defer catch(&err)
	signers, err := n.signers(down)
	if err != nil {
		return err
	}
	if err := n.restamp(); err != nil {
		return err
	}
	n.mempool.dictated, n.evidence.dictated = c.txs, c.evidence
	block, round, err := n.propose(signers)
	if err != nil {
		return err
	}
	parts, err := block.MakePartSet(types.BlockPartSizeBytes)
	if err != nil {
		return err
	}
	clock := n.clock.after(block.Time)
	ballot := types.Vote{
		Type: cmtproto.PrecommitType, Height: block.Height, Round: round, Timestamp: clock.now(),
		BlockID: types.BlockID{Hash: block.Hash(), PartSetHeader: parts.Header()},
	}
	commit, err := n.precommit(signers, block, ballot)
	if err != nil {
		return err
	}
	n.clock, n.stamp = clock, ballot.Timestamp
	return n.commit(block, parts, commit)
}

// restamp has the last block's votes signed again if the clock has moved on. A
// block's time is the median of those votes' times, so a jump or an idle spell
// would otherwise show one block late.
func (n *node) restamp() error {
	ballot, last := n.tipBallot(), n.lastCommit
	if last.Height == 0 || ballot.Timestamp.Sub(n.stamp) <= maxLag {
		return nil
	}
	for _, s := range n.seats(n.state.LastValidators, nil) {
		if sig := &last.ExtendedSignatures[s.index]; sig.BlockIDFlag == types.BlockIDFlagCommit {
			vote, err := n.sign(s, ballot)
			if err != nil {
				return err
			}
			sig.CommitSig = vote.CommitSig()
		}
	}
	n.stamp = ballot.Timestamp
	return nil
}

// propose goes through the rounds until a proposal is accepted. It gives up
// after as many rejected proposals as there are signers.
func (n *node) propose(signers []seat) (*types.Block, int32, error) {
	set, rejected := n.state.Validators, 0
	for round := int32(0); ; round++ {
		if round > 0 {
			set = set.CopyIncrementProposerPriority(1)
		}
		proposer := set.GetProposer().Address
		i := slices.IndexFunc(signers, func(s seat) bool { return bytes.Equal(s.address, proposer) })
		if i < 0 {
			continue
		}
		n.apps.turn(signers[i].member)
		block, err := n.executor.CreateProposalBlock(context.Background(), n.nextHeight(), n.state, n.lastCommit, proposer)
		if err != nil {
			return nil, 0, err
		}
		// The signatures were made a moment ago, and checking them would take
		// longer than all the rest of an empty block.
		if err := n.executor.ValidateBlockSkipLastCommit(n.state, block); err != nil {
			return nil, 0, err
		}
		accepting, err := n.prevote(signers, block)
		if err != nil {
			return nil, 0, err
		}
		err = n.quorum(accepting, "down, or rejecting the proposal in ProcessProposal")
		if rejected++; err == nil || rejected == len(signers) {
			return block, round, err
		}
	}
}

func (n *node) prevote(signers []seat, block *types.Block) (accepting []seat, err error) {
	for _, s := range signers {
		n.apps.turn(s.member)
		accepted, err := n.executor.ProcessProposal(block, n.state)
		if err != nil {
			return nil, err
		}
		if accepted {
			accepting = append(accepting, s)
		}
	}
	return accepting, nil
}

// precommit collects the signers' votes for a block.
func (n *node) precommit(signers []seat, block *types.Block, ballot types.Vote) (*types.ExtendedCommit, error) {
	commit := emptyCommit(ballot, n.state.Validators)
	extended := n.state.ConsensusParams.ABCI.VoteExtensionsEnabled(block.Height)
	var counted []seat
	for _, s := range signers {
		vote, err := n.sign(s, ballot)
		if err != nil {
			return nil, err
		}
		if extended {
			if err := n.extend(s, vote, block); err != nil {
				return nil, err
			}
			if !n.extensionAccepted(signers, vote) {
				continue
			}
		}
		commit.ExtendedSignatures[s.index] = vote.ExtendedCommitSig()
		counted = append(counted, s)
	}
	return commit, n.quorum(counted, "down, or with a vote extension that VerifyVoteExtension rejects")
}

func emptyCommit(ballot types.Vote, set *types.ValidatorSet) *types.ExtendedCommit {
	return &types.ExtendedCommit{
		Height: ballot.Height, Round: ballot.Round, BlockID: ballot.BlockID,
		ExtendedSignatures: slices.Repeat([]types.ExtendedCommitSig{types.NewExtendedCommitSigAbsent()}, set.Size()),
	}
}

// sign makes a ballot the seat's own vote.
func (n *node) sign(s seat, vote types.Vote) (_ *types.Vote, err error) {
	vote.ValidatorAddress, vote.ValidatorIndex = s.address, s.index
	vote.Signature, err = s.key.Sign(types.VoteSignBytes(n.state.ChainID, vote.ToProto()))
	return &vote, err
}

func (n *node) extend(s seat, vote *types.Vote, block *types.Block) (err error) {
	n.apps.turn(s.member)
	if vote.Extension, err = n.executor.ExtendVote(context.Background(), vote, block, n.state); err != nil {
		return err
	}
	vote.ExtensionSignature, err = s.key.Sign(types.VoteExtensionSignBytes(n.state.ChainID, vote.ToProto()))
	return err
}

// extensionAccepted asks all but the voter: a node does not verify its own.
func (n *node) extensionAccepted(signers []seat, vote *types.Vote) bool {
	return !slices.ContainsFunc(signers, func(s seat) bool {
		n.apps.turn(s.member)
		return s.index != vote.ValidatorIndex && n.executor.VerifyVoteExtension(context.Background(), vote) != nil
	})
}

// commit executes a decided block. Unlike a real node it stores the block last,
// so that whoever sees a height also finds its results and its transactions.
func (n *node) commit(block *types.Block, parts *types.PartSet, commit *types.ExtendedCommit) error {
	extended := n.state.ConsensusParams.ABCI.VoteExtensionsEnabled(block.Height)
	state, err := n.executor.ApplyVerifiedBlock(n.state, commit.BlockID, block)
	if err != nil {
		return err
	}
	if err := n.index(block); err != nil {
		// As in a real node: the application used a reserved event key.
		n.cfg.Logger.Warn("a block could not be indexed", "height", block.Height, "error", err)
	}
	if extended {
		n.blocks.SaveBlockWithExtendedCommit(block, parts, commit)
	} else {
		n.blocks.SaveBlock(block, parts, commit.ToCommit())
	}
	n.state, n.lastCommit = state, commit
	n.home.begin(n.nextHeight())

	retain := min(n.apps.retain, block.Height)
	if n.cfg.Retain > 0 {
		retain = max(retain, block.Height-n.cfg.Retain+1)
	}
	return n.prune(retain)
}
