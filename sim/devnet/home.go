package devnet

import (
	"slices"

	sm "github.com/cometbft/cometbft/state"
	"github.com/cometbft/cometbft/store"
)

// A home is what a real node keeps on disk. CometBFT can roll back and prune
// its blocks and states; the other databases have a journal for that.
type home struct {
	blocks, states                *memDB
	txIndex, blockIndex, evidence *memDB
	apps                          []*memDB
}

func newHome(validators int) home {
	h := home{
		blocks: newMemDB(false), states: newMemDB(false),
		txIndex: newMemDB(true), blockIndex: newMemDB(true), evidence: newMemDB(true),
	}
	for range validators {
		h.apps = append(h.apps, newMemDB(true))
	}
	return h
}

// perBlock lists the databases whose entries are pruned with their block.
func (h home) perBlock() []*memDB { return []*memDB{h.txIndex, h.blockIndex, h.evidence} }

// begin attributes the writes that follow to the given block.
func (h home) begin(height int64) {
	for _, db := range slices.Concat(h.perBlock(), h.apps) {
		db.begin(height)
	}
}

// forget prunes the journaled databases below height.
func (h home) forget(height int64) {
	for _, db := range h.perBlock() {
		db.forget(height, true)
	}
	for _, db := range h.apps {
		db.forget(height, false)
	}
}

// at returns a copy of the home as it was when height was the tip.
func (h home) at(height int64) (home, error) {
	past := home{
		blocks: h.blocks.at(height), states: h.states.at(height),
		txIndex: h.txIndex.at(height), blockIndex: h.blockIndex.at(height), evidence: h.evidence.at(height),
	}
	for _, db := range h.apps {
		past.apps = append(past.apps, db.at(height))
	}

	blocks, states := past.stores()
	dropped := blocks.LoadBlockMeta(height + 1)
	if dropped == nil {
		return past, nil
	}
	for blocks.Height() > height {
		if _, _, err := sm.Rollback(blocks, states, true); err != nil {
			return home{}, err
		}
	}
	state, err := states.Load()
	if err != nil {
		return home{}, err
	}
	// Rollback takes the application's version from the consensus parameters,
	// which lack it if the application gave it only in Info.
	state.Version.Consensus = dropped.Header.Version
	return past, states.Save(state)
}

func (h home) stores() (*store.BlockStore, sm.Store) {
	return store.NewBlockStore(h.blocks), stateStore{sm.NewStore(h.states, sm.StoreOptions{})}
}

// stateStore saves the validator set at every height. CometBFT saves it when it
// changes, and loads it by replaying the proposer rotation since, for up to
// 100,000 blocks, so that each block would take longer than the one before.
type stateStore struct{ sm.Store }

func (s stateStore) Save(state sm.State) error {
	state.LastHeightValidatorsChanged = nextHeight(state) + 1
	return s.Store.Save(state)
}

func nextHeight(state sm.State) int64 { return max(state.LastBlockHeight+1, state.InitialHeight) }
