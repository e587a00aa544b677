package main

import (
	"fmt"
	"testing"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/laws"
	"github.com/chainfollow/chainfollow/store/pebble"
	"github.com/chainfollow/chainfollow/store/postgres"
	"github.com/chainfollow/chainfollow/store/postgres/pgtest"
	"github.com/chainfollow/chainfollow/store/rocksdb"
	"github.com/chainfollow/chainfollow/tutorial/balances"
	"github.com/chainfollow/chainfollow/tutorial/bodies"
	"github.com/chainfollow/chainfollow/tutorial/registry"
)

func nothingIsMinted(v *backend.View, _ []chain.Block[[]balances.Transfer]) error {
	var sum int64
	for _, balance := range balances.Table.Scan(v).All() {
		sum += balance
	}
	if sum != 0 {
		return fmt.Errorf("the balances add up to %d", sum)
	}
	return nil
}

func TestLedger(t *testing.T) {
	laws.Check(t, laws.For(ledger, bodies.Transfers).Invariant("nothing is minted", nothingIsMinted))
}

// The repository's root has the ledger on the engines that keep folders.
func TestLedgerOnPostgreSQL(t *testing.T) {
	laws.Check(t, laws.For(ledger, bodies.Transfers).OnURL(postgres.Engine(), pgtest.Start(t).Location()).Cases(testsize.Pick(1, 30)))
}

func indicesHaveNoGap(v *backend.View, canonical []chain.Block[registry.Body]) error {
	var deposited, next uint64
	for _, b := range canonical {
		deposited += b.Body.Added()
	}
	for index := range registry.Validators.Scan(v).All() {
		if index == next {
			next++
		}
	}
	if next != deposited {
		return fmt.Errorf("validator %d is missing or spare, of %d deposited", next, deposited)
	}
	return nil
}

func TestRegistry(t *testing.T) {
	suite := laws.For(registry.New(), bodies.Registry).Invariant("indices have no gap", indicesHaveNoGap)
	t.Run("memory", func(t *testing.T) { laws.Check(t, suite) })

	suite = suite.Cases(testsize.Pick(1, 30))
	t.Run("pebble", func(t *testing.T) { laws.Check(t, suite.On(pebble.Engine())) })
	if rocksdb.Available {
		t.Run("rocksdb", func(t *testing.T) { laws.Check(t, suite.On(rocksdb.Engine())) })
	}
}
