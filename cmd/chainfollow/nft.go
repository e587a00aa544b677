package main

import (
	"github.com/spf13/pflag"

	"github.com/chainfollow/chainfollow/backend/contract"
	"github.com/chainfollow/chainfollow/backend/nft"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/cli"
	"github.com/chainfollow/chainfollow/cli/api/nftapi"
	"github.com/chainfollow/chainfollow/cli/evmcli"
)

func nftIndexer() cli.Indexer {
	var tokens []string
	index := evmcli.Index(nft.New()) // which takes whatever its source delivers
	index.Routes = nftapi.Routes()
	index.Flags = func(f *pflag.FlagSet) { tokenFlag(f, &tokens) }
	index.Source = func(s cli.Setup) (chain.Source[contract.Block], error) {
		collections, err := chooseTokens(s, tokens)
		if err != nil {
			return nil, err
		}
		return evmcli.Source(nft.New(collections...), s)
	}
	return index
}
