package names

import (
	"testing"

	"github.com/chainfollow/chainfollow/sim/scenario"
)

func TestScenarios(t *testing.T) { scenario.Check(t, "testdata/*.yaml", scenario.ForNew(newCached)) }
