package main

import (
	"context"
	"errors"
	"fmt"
	"math/big"

	"github.com/spf13/pflag"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/bank"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/cli"
	"github.com/chainfollow/chainfollow/cli/api/bankapi"
)

func bankIndexer() cli.Indexer {
	b := new(bankFlags)
	return cli.Index[bank.Block]{
		Chain: cometbft.Kind, Name: bank.Name, Routes: bankapi.Routes(),
		Flags: b.declare, NewBackend: b.backend, Source: b.source,
	}
}

type bankFlags struct {
	path           string
	powerReduction uint64
	trustEvents    bool

	genesis *bank.Genesis // kept, as a command may ask for the backend more than once
}

func (b *bankFlags) declare(f *pflag.FlagSet) {
	f.StringVar(&b.path, "genesis", "", "bank: the chain's genesis `file`, or a state that a node has exported")
	f.Uint64Var(&b.powerReduction, "power-reduction", 0, "bank: the `stake` for one unit of voting power, if the genesis file is refused without it")
	f.BoolVar(&b.trustEvents, "trust-events", false, "bank: do not compare each block's balances with the application's answers")
}

func (b *bankFlags) backend(s cli.Setup) (_ backend.Backend[bank.Block], err error) {
	if b.genesis == nil {
		if b.genesis, err = b.readGenesis(s); err != nil {
			return nil, err
		}
	}
	made := bank.New(b.genesis)
	if stored := s.Stored.Backend; stored.Name != "" && stored.Settings != made.Schema().Settings {
		return nil, fmt.Errorf("--genesis contradicts the database, which has %.200s where the file has %.200s: give the same file as at first, or name a new database",
			stored.Settings, made.Schema().Settings)
	}
	return made, nil
}

func (b *bankFlags) readGenesis(s cli.Setup) (*bank.Genesis, error) {
	// Verify and a resync build a database anew. They are refused now, not once it is wiped.
	anew := s.Stored.Backend.Name == "" || s.RPC.Thorough || s.Given("resync")
	switch {
	case b.path == "" && anew:
		return nil, fmt.Errorf("%w: name it with --genesis; a node has it in config/genesis.json", bank.ErrNoGenesis)
	case b.path == "":
		return bank.StoredGenesis(s.Stored.Backend.Settings)
	}
	file := bank.GenesisFile{Path: b.path}
	if b.powerReduction > 0 {
		file.PowerReduction = new(big.Int).SetUint64(b.powerReduction)
	}
	g, err := bank.ReadGenesis(context.Background(), file)
	if errors.Is(err, bank.ErrPowerReduction) {
		err = fmt.Errorf("%w: give --power-reduction, which is 1000000 on most chains and 1000000000000000000 on those with an EVM", err)
	}
	return g, err
}

func (b *bankFlags) source(s cli.Setup) (chain.Source[bank.Block], error) {
	return bank.NewSource(b.genesis, bank.SourceConfig{
		Config: cometbft.Config{RPC: s.RPC, Start: s.From}, TrustEvents: b.trustEvents, Log: s.Log,
	})
}
