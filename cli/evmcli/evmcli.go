// Package evmcli gives an indexer of package contract the commands of package cli.
package evmcli

import (
	"regexp"
	"strconv"

	"github.com/chainfollow/chainfollow/backend/contract"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/cli"
	"github.com/chainfollow/chainfollow/mirror/sink"
	"github.com/chainfollow/chainfollow/store"
)

// Main is [cli.Main] for a program that has one indexer, and the name in its schema. Give
// mirror.Open as sql for the flag --sql, or nil for a program without a SQL driver.
func Main(x *contract.Backend, sql func(url string) (sink.Mirror, error), engines ...store.Engine) {
	cli.Main(cli.Program{Name: x.Schema().Name, Engines: engines, SQL: sql, Indexers: []cli.Indexer{Index(x)}})
}

// Index returns the indexer with its source, for a [cli.Program] that has more to say.
func Index(x *contract.Backend) cli.Index[contract.Block] {
	source := func(s cli.Setup) (chain.Source[contract.Block], error) { return Source(x, s) }
	return cli.Index[contract.Block]{Chain: evm.Kind, Backend: x, Source: source}
}

// Source returns the indexer's source for the flags. It warns of addresses without code.
func Source(x *contract.Backend, s cli.Setup) (chain.Source[contract.Block], error) {
	source, err := x.Source(evm.Config{RPC: s.RPC, Start: start(s)})
	if err != nil {
		return nil, err
	}
	return evm.ExpectCode(source, s.RPC, x.Addresses()...), nil
}

var fromTerm = regexp.MustCompile(`\bfrom_\d+=(\d+)`)

// start leaves the start to the handlers again if they have chosen the database's. So a
// rebuild with an older contract begins where that one does.
func start(s cli.Setup) uint64 {
	chosen := false
	for _, term := range fromTerm.FindAllStringSubmatch(s.Stored.Chain.Filter, -1) {
		from, _ := strconv.ParseUint(term[1], 10, 64) // the source wrote it
		if from < s.From {
			return s.From
		}
		chosen = chosen || from == s.From
	}
	if chosen && s.Given("rebuild") && !s.Given("from") {
		return 0
	}
	return s.From
}
