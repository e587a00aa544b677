package chainfollow_test

import (
	"testing"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/laws"
	"github.com/chainfollow/chainfollow/store/pebble"
	"github.com/chainfollow/chainfollow/store/rocksdb"
	"github.com/chainfollow/chainfollow/tutorial/audit"
	tutorial "github.com/chainfollow/chainfollow/tutorial/balances"
	"github.com/chainfollow/chainfollow/tutorial/bodies"
)

func TestTutorialBackend(t *testing.T) {
	suite := laws.For(backend.Compose(tutorial.New(), audit.New()), bodies.Transfers)
	t.Run("memory", func(t *testing.T) { laws.Check(t, suite) })

	suite = suite.Cases(testsize.Pick(4, 100))
	t.Run("pebble", func(t *testing.T) { laws.Check(t, suite.On(pebble.Engine())) })
	if rocksdb.Available {
		t.Run("rocksdb", func(t *testing.T) { laws.Check(t, suite.On(rocksdb.Engine())) })
	}
}
