package main

import (
	"github.com/spf13/cobra"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/cometindex"
	"github.com/chainfollow/chainfollow/backend/erc20"
	"github.com/chainfollow/chainfollow/backend/nft"
	"github.com/chainfollow/chainfollow/sim/scenario"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/tutorial/audit"
	"github.com/chainfollow/chainfollow/tutorial/balances"
	"github.com/chainfollow/chainfollow/tutorial/registry"
)

func scenarioCommand(engines []store.Engine) *cobra.Command {
	return scenario.Command(engines,
		scenario.For(balances.New()),
		scenario.For(audit.New()),
		scenario.For(backend.Compose(balances.New(), audit.New())),
		scenario.For(registry.New()),
		scenario.For(cometindex.New()),
		scenario.For(erc20.New()),
		scenario.For(nft.New()),
	)
}
