package cometindex

import (
	"testing"

	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/laws"
	"github.com/chainfollow/chainfollow/store/pebble"
	"github.com/chainfollow/chainfollow/store/rocksdb"
)

func TestLaws(t *testing.T) {
	suite := laws.For(New(), genBlock).Dense()
	t.Run("memory", func(t *testing.T) { laws.Check(t, suite.Cases(testsize.Pick(30, 100))) })
	onDisk := suite.Cases(testsize.Pick(3, 30))
	t.Run("pebble", func(t *testing.T) { laws.Check(t, onDisk.On(pebble.Engine())) })
	t.Run("rocksdb", func(t *testing.T) {
		if !rocksdb.Available {
			t.Skip("built without RocksDB")
		}
		laws.Check(t, onDisk.On(rocksdb.Engine()))
	})
}
