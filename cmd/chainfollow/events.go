package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/events"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/cli"
)

// eventIndexer keeps a table for each event of an ABI.
func eventIndexer() cli.Indexer {
	var (
		flags  abiFlags
		filter evm.Filter
	)
	return cli.Index[evm.Block]{
		Chain: evm.Kind,
		Name:  events.Name,
		Flags: func(f *pflag.FlagSet) { flags.declare(f, "evm: ") },
		NewBackend: func(s cli.Setup) (backend.Backend[evm.Block], error) {
			config, err := flags.eventConfig(s)
			if err != nil {
				return nil, err
			}
			b, err := events.New(config)
			if err != nil {
				return nil, err
			}
			filter = b.Filter()
			return b, nil
		},
		Source: func(s cli.Setup) (chain.Source[evm.Block], error) {
			source, err := evm.New(evm.Config{RPC: s.RPC, Start: s.From, Filter: filter})
			return evm.ExpectCode(source, s.RPC, filter.Addresses...), err
		},
	}
}

// eventConfig takes a new database's from the flags. For any other, the flags
// that are given must agree with its own, though a rebuild may have other addresses.
func (a *abiFlags) eventConfig(s cli.Setup) (events.Config, error) {
	if s.Stored.Backend.Name != events.Name {
		return a.newEventConfig()
	}
	stored, err := events.ParseSettings(s.Stored.Backend.Settings)
	if err == nil && s.Given("address") {
		if s.Given("rebuild") {
			stored.Contracts, err = a.contracts()
		} else {
			err = a.checkAddresses(stored.Contracts)
		}
	}
	if err == nil && (s.Given("abi") || s.Given("event")) {
		err = a.checkEvents(stored.Events)
	}
	return stored, err
}

func (a *abiFlags) newEventConfig() (c events.Config, err error) {
	file, err := a.readABI()
	if err != nil {
		return c, err
	}
	if c.Events, err = a.chooseEvents(file); err != nil {
		return c, err
	}
	for _, s := range file.Events {
		if !s.Anonymous {
			c.Others = append(c.Others, s.Hash())
		}
	}
	c.Contracts, err = a.contracts()
	return c, err
}

func (a *abiFlags) checkAddresses(stored []evm.Address) error {
	given, err := a.contracts()
	if err != nil {
		return err
	}
	return checkSameAddresses("address", stored, given)
}

func (a *abiFlags) checkEvents(stored []string) error {
	file, err := abi.ParseFile([]byte(strings.Join(stored, "\n")))
	if len(a.files) > 0 {
		file, err = a.readABI()
	}
	if err != nil {
		return err
	}
	given, err := a.chooseEvents(file)
	if err != nil {
		return fmt.Errorf("%w; a database's events cannot change, so leave the flag out, or name a new database", err)
	}
	const wayOut = "leave --abi and --event out, name a new database, or add --rebuild"
	for _, event := range stored {
		if !slices.Contains(given, event) {
			return fmt.Errorf("the flags contradict the database, as they lack its %s: %s", event, wayOut)
		}
	}
	for _, event := range given {
		if !slices.Contains(stored, event) {
			return fmt.Errorf("the flags contradict the database, as they add the %s: %s", event, wayOut)
		}
	}
	return nil
}
