package devnet

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	dbm "github.com/cometbft/cometbft-db"
	"github.com/cometbft/cometbft/abci/example/kvstore"
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/crypto"
	"github.com/cometbft/cometbft/crypto/ed25519"
	"github.com/cometbft/cometbft/types"
)

const (
	defaultValidators = 4
	defaultPower      = 10
	maxValidators     = 300
)

// Config describes a devnet. The zero value is four validators of equal power,
// each with CometBFT's kvstore application, on a free loopback port, making
// blocks only on demand.
type Config struct {
	// Listen is the RPC's address: host:port, tcp://host:port or unix://path.
	// An empty host means loopback.
	Listen string

	// App makes one validator's application, and must make a new one on each
	// call. After a fork it is called again, with db as it was at the last block
	// kept. An application that keeps its state there resumes from that block;
	// one that ignores db is given every block again. The default is kvstore.
	App func(db dbm.DB) abci.Application
	// Remote has, in place of App, the address of each validator's application.
	Remote []string
	// Transport is how to reach them: "socket", the default, or "grpc".
	Transport string

	// Powers has each validator's voting power at genesis. With 0 it starts
	// outside the set.
	Powers []int64
	// Keys has each validator's key. By default they are generated.
	Keys []crypto.PrivKey
	// Genesis replaces the generated one, which has vote extensions enabled.
	// If it lists no validators and Keys is empty, it gets the generated ones.
	Genesis *types.GenesisDoc
	// ChainID replaces the chain id. The default is "devnet".
	ChainID string

	// Interval is the pause between automatic blocks. With 0 there are none.
	Interval time.Duration
	// AutoTx makes a block for each transaction, before its broadcast returns.
	AutoTx bool
	// Retain prunes all but this many of the newest blocks. 0 keeps all.
	Retain int64

	// Start replaces the genesis time, which is the time of the first block.
	// The default is now.
	Start time.Time
	// BlockTime is the step from one block's time to the next. With 0, block
	// times advance with the system clock.
	BlockTime time.Duration
	// Seed, unless 0, makes the chain a function of the calls made to it: keys
	// derive from it, Start defaults to 2025-01-01 and BlockTime to a second.
	Seed uint64

	// Logger is told of stalls and forks. The default discards.
	Logger *slog.Logger
}

// complete checks the config and fills in its defaults.
func (c Config) complete() (Config, error) {
	count := cmp.Or(max(len(c.Keys), len(c.Powers), len(c.Remote)), defaultValidators)
	if err := c.check(count); err != nil {
		return c, err
	}
	c.Listen = cmp.Or(c.Listen, ":0")
	c.Transport = cmp.Or(c.Transport, "socket")
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	if c.App == nil {
		c.App = func(db dbm.DB) abci.Application { return kvstore.NewApplication(db) }
	}
	if c.Seed != 0 {
		c.BlockTime = cmp.Or(c.BlockTime, time.Second)
	}

	genesis := c.baseGenesis()
	// With keys and a genesis of the user's own, InitChain may name the validators.
	fill := len(genesis.Validators) == 0 && (c.Genesis == nil || len(c.Keys) == 0)
	if len(c.Keys) == 0 {
		c.Keys = generateKeys(count, c.Seed)
	}
	if fill {
		genesis.Validators = c.genesisValidators()
		if len(genesis.Validators) == 0 {
			return c, errors.New("every validator has power 0: give one of them some")
		}
	} else if len(c.Powers) > 0 {
		return c, errors.New("powers are given, but they come from the genesis: leave them out")
	}
	c.Genesis = genesis
	return c, checkGenesis(genesis)
}

func (c Config) check(count int) error {
	for _, n := range []int{len(c.Keys), len(c.Powers), len(c.Remote)} {
		if n != 0 && n != count {
			return fmt.Errorf("%d keys, %d powers and %d application addresses: give one for each validator",
				len(c.Keys), len(c.Powers), len(c.Remote))
		}
	}
	for i, key := range c.Keys {
		if first := slices.IndexFunc(c.Keys, key.Equals); first != i {
			return fmt.Errorf("validators %d and %d have the same key: give each its own", first+1, i+1)
		}
	}
	for i, address := range c.Remote {
		if slices.Index(c.Remote, address) != i {
			return fmt.Errorf("the address %q is given twice: each validator needs an application of its own", address)
		}
	}
	switch {
	case count > maxValidators:
		return fmt.Errorf("%d validators are too many: the limit is %d", count, maxValidators)
	case c.App != nil && len(c.Remote) > 0:
		return errors.New("both App and Remote are set: choose one")
	case c.Transport != "" && c.Transport != "socket" && c.Transport != "grpc":
		return fmt.Errorf("unknown transport %q: use socket or grpc", c.Transport)
	case c.Interval < 0 || c.BlockTime < 0 || c.Retain < 0:
		return errors.New("the interval, the block time and the number of blocks to retain cannot be negative")
	}
	return nil
}

// baseGenesis returns a genesis that may be changed without touching the user's.
func (c Config) baseGenesis() *types.GenesisDoc {
	genesis := types.GenesisDoc{ChainID: "devnet", ConsensusParams: types.DefaultConsensusParams()}
	genesis.ConsensusParams.ABCI.VoteExtensionsEnableHeight = 1
	if c.Genesis != nil {
		genesis = *c.Genesis
		genesis.Validators = slices.Clone(genesis.Validators)
	}
	genesis.ChainID = cmp.Or(c.ChainID, genesis.ChainID)
	switch {
	case !c.Start.IsZero():
		genesis.GenesisTime = c.Start
	case genesis.GenesisTime.IsZero() && c.Seed != 0:
		genesis.GenesisTime = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	genesis.GenesisTime = genesis.GenesisTime.UTC()
	return &genesis
}

func (c Config) genesisValidators() (validators []types.GenesisValidator) {
	for i, key := range c.Keys {
		power := int64(defaultPower)
		if len(c.Powers) > 0 {
			power = c.Powers[i]
		}
		if power != 0 {
			validators = append(validators, types.GenesisValidator{PubKey: key.PubKey(), Power: power})
		}
	}
	return validators
}

// checkGenesis completes a genesis, and refuses what CometBFT would panic on.
func checkGenesis(genesis *types.GenesisDoc) error {
	var total int64
	for i, v := range genesis.Validators {
		if v.PubKey == nil {
			return fmt.Errorf("validator %d of the genesis has no pub_key", i+1)
		}
		if slices.ContainsFunc(genesis.Validators[:i], func(other types.GenesisValidator) bool { return other.PubKey.Equals(v.PubKey) }) {
			return fmt.Errorf("validator %d is listed twice in the genesis", i+1)
		}
		if v.Power < 0 || v.Power > types.MaxTotalVotingPower-total {
			return fmt.Errorf("the power %d is out of range: powers are positive and add up to at most %d",
				v.Power, types.MaxTotalVotingPower)
		}
		total += v.Power
	}
	if err := genesis.ValidateAndComplete(); err != nil {
		return fmt.Errorf("invalid genesis: %w", err)
	}
	if t := genesis.GenesisTime; t.Unix() < 0 || t.After(endOfTime) {
		return fmt.Errorf("the starting time is in the year %d: use one from 1970 to %d", t.Year(), endOfTime.Year())
	}
	return nil
}

func generateKeys(count int, seed uint64) []crypto.PrivKey {
	keys := make([]crypto.PrivKey, count)
	for i := range keys {
		if seed == 0 {
			keys[i] = ed25519.GenPrivKey()
		} else {
			keys[i] = ed25519.GenPrivKeyFromSecret(fmt.Appendf(nil, "devnet/%d/%d", seed, i))
		}
	}
	return keys
}
