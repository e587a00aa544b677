package scenario_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/sim/scenario"
	"github.com/chainfollow/chainfollow/tutorial/audit"
	"github.com/chainfollow/chainfollow/tutorial/balances"
)

func TestMetadataCanBeExpected(t *testing.T) {
	run := func(suite scenario.Suite[[]balances.Transfer], meta string) error {
		path := filepath.Join(t.TempDir(), "meta.yaml")
		require.NoError(t, os.WriteFile(path, []byte(`test_cases:
  - steps:
      - forward: {slot: 1, restore: true}
      - expect: {meta: {}}
      - forward: {slot: 2, body: [{from: a, to: b, amount: 100}]}
      - forward: {slot: 3}
      - rollback: {to: 2}
    results:
      meta: `+meta), 0o600))
		return scenario.Run(t.Context(), path, suite)
	}
	suite := scenario.For(audit.New())
	require.NoError(t, run(suite, "{flagged: 1, noted: 0}"))
	require.Regexp(t, `(?s):9.*the tip's metadata is .*"flagged":"1".*, not .*"flagged":"2"`, run(suite, "{flagged: 2, noted: 0}"))
	require.ErrorContains(t, run(suite, "{flagged: 1}"), "the tip's metadata is")

	quiet := suite.MetaInvariant("quiet", func(_ *backend.View, meta map[string]string, _ []chain.Block[[]balances.Transfer]) error {
		if meta["flagged"] != "0" {
			return fmt.Errorf("%q were flagged", meta["flagged"])
		}
		return nil
	})
	require.ErrorContains(t, run(quiet, "{}"), `"1" were flagged`)
}
