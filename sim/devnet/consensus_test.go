package devnet_test

import (
	"context"
	"fmt"
	"testing"

	dbm "github.com/cometbft/cometbft-db"
	"github.com/cometbft/cometbft/abci/example/kvstore"
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/crypto"
	"github.com/cometbft/cometbft/crypto/ed25519"
	"github.com/cometbft/cometbft/crypto/secp256k1"
	"github.com/cometbft/cometbft/evidence"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	"github.com/cometbft/cometbft/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/sim/devnet"
)

func TestTheLightClientVerifiesTheChainAcrossValidatorChanges(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	net, client := start(t, devnet.Config{Powers: []int64{10, 10, 10, 10, 0}})
	require.NoError(t, net.SetPower(ctx, address(net, 4), 100))
	require.NoError(t, net.SetPower(ctx, address(net, 0), 0))
	require.NoError(t, net.SetSigning(ctx, address(net, 1), false))
	require.NoError(t, net.Advance(ctx, 30))

	first, last := lightBlockAt(t, client, 1), lightBlockAt(t, client, net.Status().Height)
	assert.EqualValues(t, 40, first.ValidatorSet.TotalVotingPower())
	assert.EqualValues(t, 130, last.ValidatorSet.TotalVotingPower())
	verifyChain(t, net, client)
}

func TestQuorumIsMoreThanTwoThirdsOfThePower(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		powers []int64 // the first goes down
		stall  string
	}{
		{[]int64{10, 10, 10, 10}, ""},
		{[]int64{10, 10, 10}, "20 of 30"},
		{[]int64{100, 201}, ""},
		{[]int64{100, 200}, "200 of 300"},
		{[]int64{70, 10, 10, 10}, "30 of 100"},
		{[]int64{10}, "0 of 10"},
	} {
		t.Run(fmt.Sprint(c.powers), func(t *testing.T) {
			ctx := t.Context()
			net, client := start(t, devnet.Config{Powers: c.powers, AutoTx: true})
			require.NoError(t, net.SetSigning(ctx, address(net, 0), false))
			_, err := client.BroadcastTxSync(ctx, tx("a", 1))
			require.NoError(t, err)

			if err := net.Advance(ctx, 5); c.stall == "" {
				require.NoError(t, err)
				assert.Empty(t, net.Status().Stalled)
			} else {
				require.ErrorIs(t, err, devnet.ErrStalled)
				assert.ErrorContains(t, err, c.stall+" voting power")
				assert.ErrorContains(t, err, address(net, 0))
				assert.Equal(t, err.Error(), net.Status().Stalled)
				assert.EqualValues(t, 1, net.Status().Height)
			}

			require.NoError(t, net.SetSigning(ctx, address(net, 0), true))
			assert.Empty(t, net.Status().Stalled)
			assert.Equal(t, "1", query(t, client, "a"))
			verifyChain(t, net, client)
		})
	}
}

func TestAValidatorThatIsDownNeitherSignsNorProposes(t *testing.T) {
	t.Parallel()
	net, _, spies := startSpies(t, devnet.Config{})
	down := address(net, 2)
	require.NoError(t, net.SetSigning(t.Context(), down, false))
	require.NoError(t, net.Advance(t.Context(), 1))

	rounds := map[int32]bool{}
	for range 8 {
		require.NoError(t, net.Advance(t.Context(), 1))
		block := spies[2].lastBlock()
		assert.NotEqual(t, down, hexOf(block.ProposerAddress))
		require.Len(t, block.DecidedLastCommit.Votes, 4)
		for _, vote := range block.DecidedLastCommit.Votes {
			assert.Equal(t, hexOf(vote.Validator.Address) == down, vote.BlockIdFlag == cmtproto.BlockIDFlagAbsent)
		}
		rounds[block.DecidedLastCommit.Round] = true
	}
	assert.Equal(t, map[int32]bool{0: true, 1: true}, rounds)
}

func TestValidatorsLeaveAndRejoin(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	net, client := start(t, devnet.Config{Powers: []int64{10, 10}})
	for _, power := range []int64{0, 10, 0, 25, 0} {
		require.NoError(t, net.SetPower(ctx, address(net, 1), power))
		once := net.Status()
		assert.Equal(t, power, once.Validators[1].Power)
		require.NoError(t, net.SetPower(ctx, address(net, 1), power))
		assert.Equal(t, once, net.Status(), "repeating it changes nothing")
	}
	for _, power := range []int64{0, -1, types.MaxTotalVotingPower + 1} {
		assert.ErrorContains(t, net.SetPower(ctx, address(net, 0), power), "cannot give validator")
	}
	assert.ErrorContains(t, net.DoubleSign(ctx, address(net, 1)), "only a current validator")

	require.NoError(t, net.SetSigning(ctx, address(net, 1), false))
	require.NoError(t, net.Advance(ctx, 1), "one that has left is not missed")
	verifyChain(t, net, client)
}

func TestSetPowerSaysWhenTheApplicationIgnoresIt(t *testing.T) {
	t.Parallel()
	net, _ := start(t, devnet.Config{App: func(dbm.DB) abci.Application { return abci.BaseApplication{} }})
	assert.ErrorContains(t, net.SetPower(t.Context(), address(net, 0), 5), "does not act on kvstore's validator transaction")
}

func TestKeysOfAnotherTypeSign(t *testing.T) {
	t.Parallel()
	net, client := start(t, devnet.Config{Keys: []crypto.PrivKey{secp256k1.GenPrivKey(), secp256k1.GenPrivKey()}})
	require.NoError(t, net.Advance(t.Context(), 3))
	verifyChain(t, net, client)
}

// A voter extends its votes with its word, and accepts anything but "bad".
type voter struct {
	abci.Application
	word     string
	rejects  bool
	prepared *abci.RequestPrepareProposal
}

func (v *voter) ExtendVote(context.Context, *abci.RequestExtendVote) (*abci.ResponseExtendVote, error) {
	return &abci.ResponseExtendVote{VoteExtension: []byte(v.word)}, nil
}

func (v *voter) VerifyVoteExtension(ctx context.Context, req *abci.RequestVerifyVoteExtension) (*abci.ResponseVerifyVoteExtension, error) {
	if string(req.VoteExtension) == "bad" {
		return &abci.ResponseVerifyVoteExtension{Status: abci.ResponseVerifyVoteExtension_REJECT}, nil
	}
	return v.Application.VerifyVoteExtension(ctx, req)
}

func (v *voter) PrepareProposal(ctx context.Context, req *abci.RequestPrepareProposal) (*abci.ResponsePrepareProposal, error) {
	*v.prepared = *req
	return v.Application.PrepareProposal(ctx, req)
}

func (v *voter) ProcessProposal(ctx context.Context, req *abci.RequestProcessProposal) (*abci.ResponseProcessProposal, error) {
	if v.rejects {
		return &abci.ResponseProcessProposal{Status: abci.ResponseProcessProposal_REJECT}, nil
	}
	return v.Application.ProcessProposal(ctx, req)
}

func startVoters(t *testing.T, keys ...crypto.PrivKey) (*devnet.Net, []*voter) {
	t.Helper()
	var voters []*voter
	prepared := new(abci.RequestPrepareProposal)
	net, _ := start(t, devnet.Config{Keys: keys, App: func(db dbm.DB) abci.Application {
		voters = append(voters, &voter{Application: kvstore.NewApplication(db), word: fmt.Sprint("word ", len(voters)%4), prepared: prepared})
		return voters[len(voters)-1]
	}})
	return net, voters
}

func TestTheProposerGetsEachValidatorsSignedVoteExtension(t *testing.T) {
	t.Parallel()
	keys := []crypto.PrivKey{ed25519.GenPrivKey(), ed25519.GenPrivKey(), ed25519.GenPrivKey(), ed25519.GenPrivKey()}
	net, voters := startVoters(t, keys...)
	require.NoError(t, net.Advance(t.Context(), 3))
	require.NoError(t, net.Fork(t.Context(), 1, 1), "the extensions survive being signed anew")

	proposal := voters[0].prepared
	votes := map[string]abci.ExtendedVoteInfo{}
	for _, vote := range proposal.LocalLastCommit.Votes {
		votes[hexOf(vote.Validator.Address)] = vote
	}
	for i, key := range keys {
		vote := votes[address(net, i)]
		assert.Equal(t, voters[i].word, string(vote.VoteExtension))
		signed := types.VoteExtensionSignBytes("devnet", &cmtproto.Vote{Height: proposal.Height - 1, Extension: vote.VoteExtension})
		assert.True(t, key.PubKey().VerifySignature(signed, vote.ExtensionSignature))
	}
}

func TestRejectionsStallTheChainAtAThirdOfThePower(t *testing.T) {
	t.Parallel()
	for reason, spoil := range map[string]func(*voter){
		"VerifyVoteExtension": func(v *voter) { v.word = "bad" },
		"ProcessProposal":     func(v *voter) { v.rejects = true },
	} {
		net, voters := startVoters(t)
		spoil(voters[0])
		require.NoError(t, net.Advance(t.Context(), 4))
		spoil(voters[1])
		err := net.Advance(t.Context(), 1)
		require.ErrorIs(t, err, devnet.ErrStalled)
		assert.ErrorContains(t, err, reason)
		assert.Contains(t, net.Status().Stalled, reason)

		voters[1].word, voters[1].rejects = "good", false
		require.NoError(t, net.Advance(t.Context(), 1))
		assert.Empty(t, net.Status().Stalled)
	}
}

func TestCometBFTAcceptsTheDoubleSign(t *testing.T) {
	t.Parallel()
	net, client, spies := startSpies(t, devnet.Config{Powers: []int64{10, 20, 30}})
	require.NoError(t, net.Advance(t.Context(), 2))
	require.NoError(t, net.DoubleSign(t.Context(), address(net, 1)))

	carried := blockAt(t, client, 4).Evidence.Evidence
	require.Len(t, carried, 1)
	proof, ok := carried[0].(*types.DuplicateVoteEvidence)
	require.True(t, ok)
	accused := lightBlockAt(t, client, proof.Height())
	require.NoError(t, proof.ValidateBasic())
	require.NoError(t, evidence.VerifyDuplicateVote(proof, "devnet", accused.ValidatorSet))
	assert.Equal(t, accused.Time, proof.Time())

	for _, spy := range spies {
		seen := spy.lastBlock().Misbehavior
		require.Len(t, seen, 1)
		assert.Equal(t, abci.MisbehaviorType_DUPLICATE_VOTE, seen[0].Type)
		assert.Equal(t, address(net, 1), hexOf(seen[0].Validator.Address))
	}
	require.NoError(t, net.Advance(t.Context(), 2))
	assert.EqualValues(t, 19, net.Status().Validators[1].Power, "kvstore's punishment")
	assert.Empty(t, blockAt(t, client, 5).Evidence.Evidence)

	// On a branch without it, the evidence pool verifies it in full.
	require.NoError(t, net.Fork(t.Context(), 3, 1))
	_, err := client.BroadcastEvidence(t.Context(), proof)
	require.NoError(t, err)
	require.NoError(t, net.Advance(t.Context(), 1))
	assert.Len(t, blockAt(t, client, 5).Evidence.Evidence, 1)
}

func TestTheApplicationSeesALightClientAttack(t *testing.T) {
	t.Parallel()
	for _, attack := range []devnet.Attack{devnet.Equivocation, devnet.Lunatic, devnet.Amnesia} {
		t.Run(string(attack), func(t *testing.T) {
			net, client, spies := startSpies(t, devnet.Config{})
			require.NoError(t, net.LightClientAttack(t.Context(), address(net, 3), attack))

			seen := spies[0].lastBlock().Misbehavior
			require.Len(t, seen, 1)
			assert.Equal(t, abci.MisbehaviorType_LIGHT_CLIENT_ATTACK, seen[0].Type)
			assert.Equal(t, address(net, 3), hexOf(seen[0].Validator.Address))

			// All but the list of culprits is as a full node demands.
			proof, ok := blockAt(t, client, net.Status().Height).Evidence.Evidence[0].(*types.LightClientAttackEvidence)
			require.True(t, ok)
			common, trusted := lightBlockAt(t, client, proof.CommonHeight), lightBlockAt(t, client, proof.ConflictingBlock.Height)
			proof.ByzantineValidators = proof.GetByzantineValidators(common.ValidatorSet, trusted.SignedHeader)
			require.NoError(t, evidence.VerifyLightClientAttack(proof, common.SignedHeader, trusted.SignedHeader, common.ValidatorSet, net.Status().Time, year))
			assert.Equal(t, attack == devnet.Lunatic, proof.ConflictingHeaderIsInvalid(trusted.Header))
			assert.Equal(t, attack == devnet.Amnesia, len(proof.ByzantineValidators) == 0)
			verifyChain(t, net, client)
		})
	}
}
