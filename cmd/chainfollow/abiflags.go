package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/pflag"

	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/chain/evm/solidity"
)

// abiFlags name contracts and their events, for follow and for init.
type abiFlags struct {
	files, addresses, events []string
}

func (a *abiFlags) declare(f *pflag.FlagSet, prefix string) {
	f.StringArrayVar(&a.files, "abi", nil, prefix+"`file` with the contracts' ABI: JSON, an artifact, an explorer's reply or a list of signatures; may be repeated")
	f.StringSliceVar(&a.addresses, "address", nil, prefix+"`address` of a contract that has the ABI; may be repeated")
	f.StringArrayVar(&a.events, "event", nil, prefix+"`name` of an event to index, with its types if overloaded; may be repeated (default: all)")
}

// maxABI leaves room for an artifact that holds its source's syntax tree.
const maxABI = 64 << 20

// readABI returns the merged files of --abi, which have at least one event.
func (a *abiFlags) readABI() (*abi.File, error) {
	if len(a.files) == 0 {
		return nil, errors.New("give the file with the contract's ABI with --abi")
	}
	all := new(abi.File)
	for _, path := range a.files {
		file, err := readABIFile(path)
		if err != nil {
			return nil, fmt.Errorf("--abi %s: %w", path, err)
		}
		all.Merge(file)
	}
	if len(all.Events) == 0 {
		return nil, errors.New(`the ABI has no events: in a list of signatures, write "event" before each`)
	}
	return all, nil
}

func readABIFile(path string) (*abi.File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // without the path
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, maxABI+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxABI {
		return nil, fmt.Errorf("it is over %d MiB, which no ABI is", maxABI>>20)
	}
	return abi.ParseFile(content)
}

var commas = regexp.MustCompile(`\s*,\s*`)

// findEvents returns the events that --event names, or else all.
func (a *abiFlags) findEvents(file *abi.File) (chosen []solidity.Signature, err error) {
	if len(a.events) == 0 {
		chosen = file.Events
	}
	for _, value := range a.events {
		names := []string{strings.TrimSpace(value)}
		if !strings.Contains(value, "(") {
			names = commas.Split(names[0], -1)
		}
		for _, name := range names {
			found, err := file.FindEvents(name)
			if err != nil {
				return nil, fmt.Errorf("--event: %w", err)
			}
			chosen = append(chosen, found...)
		}
	}
	return chosen, nil
}

// chooseEvents returns the signatures of the events that findEvents gives.
func (a *abiFlags) chooseEvents(file *abi.File) (signatures []string, err error) {
	chosen, err := a.findEvents(file)
	if err != nil {
		return nil, err
	}
	for _, s := range chosen {
		// This refuses what could not be indexed, and gives each the form that a database records.
		event, err := abi.ParseEvent[any](s.String())
		if err != nil {
			return nil, err
		}
		signatures = append(signatures, event.Signature().String())
	}
	return signatures, nil
}

// contracts returns the addresses of --address.
func (a *abiFlags) contracts() ([]evm.Address, error) {
	if len(a.addresses) == 0 {
		return nil, errors.New("give the contract's address with --address")
	}
	return parseAddresses("address", a.addresses)
}
