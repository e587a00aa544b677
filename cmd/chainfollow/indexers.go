package main

import (
	"errors"
	"regexp"
	"strings"

	"github.com/spf13/pflag"

	"github.com/chainfollow/chainfollow/backend/cometindex"
	"github.com/chainfollow/chainfollow/backend/erc20"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/cli"
	"github.com/chainfollow/chainfollow/cli/api/cometapi"
	"github.com/chainfollow/chainfollow/cli/api/erc20api"
)

func cometIndexer() cli.Indexer {
	return cli.Index[cometbft.Block]{
		Chain:   cometbft.Kind,
		Backend: cometindex.New(),
		Routes:  cometapi.Routes(),
		Source: func(s cli.Setup) (chain.Source[cometbft.Block], error) {
			return cometbft.New(cometbft.Config{RPC: s.RPC, Start: s.From})
		},
	}
}

func tokenIndexer() cli.Indexer {
	var tokens []string
	return cli.Index[evm.Block]{
		Chain:   evm.Kind,
		Backend: erc20.New(),
		Routes:  erc20api.Routes(),
		Flags:   func(f *pflag.FlagSet) { tokenFlag(f, &tokens) },
		Source: func(s cli.Setup) (chain.Source[evm.Block], error) {
			addresses, err := chooseTokens(s, tokens)
			if err != nil {
				return nil, err
			}
			return evm.New(evm.Config{RPC: s.RPC, Start: s.From, Filter: erc20.Filter(addresses...)})
		},
	}
}

func tokenFlag(f *pflag.FlagSet, tokens *[]string) {
	f.StringSliceVar(tokens, "token", nil, "evm: `address` of a token to index, for a new database; may be repeated (default: all)")
}

func chooseTokens(s cli.Setup, flag []string) ([]evm.Address, error) {
	stored, unknown := storedTokens(s.Stored.Chain.Filter)
	if !s.Given("token") {
		return stored, unknown
	}
	// An unset shell variable must not come to mean every token.
	if len(flag) == 0 {
		return nil, errors.New("--token is empty: give an address, or leave the flag out for all tokens")
	}
	given, err := parseAddresses("token", flag)
	if err != nil || unknown != nil || s.Stored.Chain.Kind == "" {
		return given, err
	}
	return given, checkSameAddresses("token", stored, given)
}

var addressTerm = regexp.MustCompile(`^address(?:_1)?=(\S+)`)

// storedTokens reads the tokens back from a database's filter.
func storedTokens(filter string) ([]evm.Address, error) {
	term := addressTerm.FindStringSubmatch(filter)
	if term == nil {
		return nil, nil
	}
	addresses, err := parseAddresses("token", strings.Split(term[1], ","))
	if err != nil {
		return nil, errors.New("the database has too many tokens to record more than their hash: give the same --token flags as at first")
	}
	return addresses, nil
}
