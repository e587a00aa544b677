package devnet

import (
	"context"
	"fmt"
	"slices"

	"github.com/cometbft/cometbft/crypto/tmhash"
	"github.com/cometbft/cometbft/evidence"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	"github.com/cometbft/cometbft/types"
)

// An Attack is a way to deceive a light client with a conflicting block.
type Attack string

// The attacks, by how the conflicting block differs from the real one.
const (
	Equivocation Attack = "Equivocation" // other transactions, in the same round
	Amnesia      Attack = "Amnesia"      // other transactions, in another round
	Lunatic      Attack = "Lunatic"      // an app hash that no execution gives
)

// DoubleSign has a validator vote for a second block at the tip's height, and
// makes a block that carries the evidence.
func (d *Net) DoubleSign(ctx context.Context, address string) error {
	return d.steer(ctx, func(n *node) error {
		s, err := n.culprit(address)
		if err != nil {
			return err
		}
		ballot := n.tipBallot()
		honest, err := n.sign(s, ballot)
		if err != nil {
			return err
		}
		ballot.BlockID.Hash = tmhash.Sum(ballot.BlockID.Hash)
		conflicting, err := n.sign(s, ballot)
		if err != nil {
			return err
		}
		proof, err := types.NewDuplicateVoteEvidence(honest, conflicting, n.state.LastBlockTime, n.state.LastValidators)
		if err != nil {
			return err
		}
		return d.accuse(n, proof)
	})
}

// LightClientAttack has the validators sign a block that conflicts with the tip,
// and makes a block that carries the evidence.
//
// As with CometMock, the evidence blames the given validator alone, so that the
// application punishes that one. A full node would blame every signer of the
// conflicting block, or for Amnesia none, and reject any other list.
func (d *Net) LightClientAttack(ctx context.Context, address string, attack Attack) error {
	if !slices.Contains([]Attack{Equivocation, Amnesia, Lunatic}, attack) {
		return fmt.Errorf("unknown misbehaviour type %.40q: use %s, %s or %s", attack, Equivocation, Lunatic, Amnesia)
	}
	return d.steer(ctx, func(n *node) error {
		s, err := n.culprit(address)
		if err != nil {
			return err
		}
		// A lunatic block is proved from an earlier one, which the culprit signed too.
		common := n.state.LastBlockHeight
		if attack == Lunatic {
			if err := d.produce(n, contents{}); err != nil {
				return err
			}
		}
		proof, err := n.attackEvidence(s, attack, common)
		if err != nil {
			return err
		}
		return d.accuse(n, proof)
	})
}

// accuse makes a block that carries the evidence.
func (d *Net) accuse(n *node, proof types.Evidence) error {
	if size, limit := evidenceSize(proof), n.state.ConsensusParams.Evidence.MaxBytes; size > limit {
		return fmt.Errorf("the evidence takes %d bytes and a block may hold %d: raise evidence.max_bytes in the genesis", size, limit)
	}
	return d.produce(n, contents{evidence: proof})
}

func evidenceSize(proof types.Evidence) int64 {
	return (&types.EvidenceData{Evidence: types.EvidenceList{proof}}).ByteSize()
}

func (n *node) attackEvidence(culprit seat, attack Attack, commonHeight int64) (types.Evidence, error) {
	common := n.blocks.LoadBlockMeta(commonHeight)
	if common == nil {
		return nil, fmt.Errorf("block %d is pruned: a lunatic attack needs two blocks retained", commonHeight)
	}
	commonSet, err := n.states.LoadValidators(commonHeight)
	if err != nil {
		return nil, err
	}
	header, ballot := n.blocks.LoadBlockMeta(n.state.LastBlockHeight).Header, n.tipBallot()
	if attack == Lunatic {
		header.AppHash = tmhash.Sum(header.AppHash)
	} else {
		header.DataHash = tmhash.Sum(header.DataHash)
	}
	if attack == Amnesia {
		ballot.Round++
	}
	ballot.BlockID.Hash = header.Hash()
	set := n.state.LastValidators.Copy()
	commit := emptyCommit(ballot, set)
	for _, s := range n.seats(set, nil) {
		vote, err := n.sign(s, ballot)
		if err != nil {
			return nil, err
		}
		commit.ExtendedSignatures[s.index] = vote.ExtendedCommitSig()
	}
	return &types.LightClientAttackEvidence{
		ConflictingBlock:    &types.LightBlock{SignedHeader: &types.SignedHeader{Header: &header, Commit: commit.ToCommit()}, ValidatorSet: set},
		CommonHeight:        commonHeight,
		ByzantineValidators: []*types.Validator{commonSet.Validators[culprit.index]},
		TotalVotingPower:    commonSet.TotalVotingPower(),
		Timestamp:           common.Header.Time,
	}, nil
}

// tipBallot is an unsigned vote for the tip.
func (n *node) tipBallot() types.Vote {
	last := n.lastCommit
	return types.Vote{Type: cmtproto.PrecommitType, Height: last.Height, Round: last.Round, BlockID: last.BlockID, Timestamp: n.clock.now()}
}

// culprit finds a validator's seat at the tip. One on its way out is refused,
// because an application may have forgotten it: kvstore would panic.
func (n *node) culprit(address string) (seat, error) {
	i, err := n.find(address)
	if err != nil {
		return seat{}, err
	}
	m := n.apps.members[i]
	index, v := n.state.LastValidators.GetByAddress(m.address)
	if v == nil || !n.state.NextValidators.HasAddress(m.address) {
		return seat{}, fmt.Errorf("validator %s is not in the set at height %d, or is leaving it: only a current validator can misbehave",
			m.address, n.state.LastBlockHeight)
	}
	return seat{m, index, v.VotingPower}, nil
}

// evidencePool is CometBFT's, except that a block's evidence can be dictated.
type evidencePool struct {
	*evidence.Pool
	dictated types.Evidence
}

func (p *evidencePool) PendingEvidence(maxBytes int64) ([]types.Evidence, int64) {
	if p.dictated == nil {
		return p.Pool.PendingEvidence(maxBytes)
	}
	return []types.Evidence{p.dictated}, evidenceSize(p.dictated)
}

// CheckEvidence has nothing to do: the pool verifies what it is sent on arrival,
// and the rest was made here.
func (*evidencePool) CheckEvidence(types.EvidenceList) error { return nil }
