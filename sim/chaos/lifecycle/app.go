package lifecycle

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/crypto"
)

// A Kind is something that happens to a validator. One that does not apply, such
// as jailing a validator that is jailed or has left, must change nothing.
type Kind int

// The kinds of change.
const (
	Join   Kind = iota // becomes a member, with its power
	Leave              // is no member any more, and so not jailed either
	Jail               // stays a member, without power
	Unjail             // gets its power back
	kinds
)

func (k Kind) String() string { return [kinds]string{"join", "leave", "jail", "unjail"}[k] }

// A Change is what one transaction asks of an application.
type Change struct {
	Kind Kind
	// Key is the validator's, of type ed25519.
	Key crypto.PubKey
	// Power is the one that it joins with, and always the same for a validator.
	Power int64
}

// An Application is what a run tests. It takes its first members from InitChain,
// and answers each block's changes with the validator updates of that block. It
// must return an app hash, since CometBFT serves no results that are wholly empty.
type Application struct {
	// New makes the application of one validator.
	New func() abci.Application
	// Tx returns the transaction for a change. It must pass CheckTx, even if the
	// change does not apply.
	Tx func(Change) []byte
}

// Staking is a small application that is right.
var Staking = Application{
	New: func() abci.Application { return &staking{members: map[string]member{}} },
	Tx: func(c Change) []byte {
		tx, _ := json.Marshal(stakingTx{c.Kind, c.Key.Bytes(), c.Power}) // its types cannot fail
		return tx
	},
}

type stakingTx struct {
	Kind  Kind
	Key   []byte
	Power int64
}

type staking struct {
	abci.BaseApplication
	members map[string]member // by key
	hash    [sha256.Size]byte // of all transactions so far
}

type member struct {
	stake  int64
	jailed bool
}

func (m member) power() int64 {
	if m.jailed {
		return 0
	}
	return m.stake
}

func (s *staking) InitChain(_ context.Context, req *abci.RequestInitChain) (*abci.ResponseInitChain, error) {
	for _, v := range req.Validators {
		s.members[string(v.PubKey.GetEd25519())] = member{stake: v.Power}
	}
	return &abci.ResponseInitChain{}, nil
}

// FinalizeBlock reports only the powers that differ after the whole block. CometBFT
// refuses two updates of one validator, and the removal of one that is not in the set.
func (s *staking) FinalizeBlock(_ context.Context, req *abci.RequestFinalizeBlock) (*abci.ResponseFinalizeBlock, error) {
	reply, before := new(abci.ResponseFinalizeBlock), map[string]int64{}
	for _, raw := range req.Txs {
		var tx stakingTx
		if err := json.Unmarshal(raw, &tx); err != nil {
			return nil, err
		}
		s.hash = sha256.Sum256(append(s.hash[:], raw...))
		key := string(tx.Key)
		m, isMember := s.members[key]
		if _, seen := before[key]; !seen {
			before[key] = m.power()
		}
		switch {
		case tx.Kind == Leave:
			delete(s.members, key)
		case tx.Kind == Join && !isMember:
			s.members[key] = member{stake: tx.Power}
		case tx.Kind != Join && isMember:
			s.members[key] = member{m.stake, tx.Kind == Jail}
		}
		reply.TxResults = append(reply.TxResults, &abci.ExecTxResult{})
	}
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if power := s.members[key].power(); power != before[key] {
			reply.ValidatorUpdates = append(reply.ValidatorUpdates, abci.Ed25519ValidatorUpdate([]byte(key), power))
		}
	}
	reply.AppHash = slices.Clone(s.hash[:])
	return reply, nil
}
