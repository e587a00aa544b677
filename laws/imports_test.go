package laws_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestImportsStayLight(t *testing.T) {
	for pkg, unwanted := range map[string]string{
		".":               `pebble|rocksdb|cometbft|pgx|chainfollow/sim`,
		"../sim/scenario": `pebble|rocksdb|cometbft|pgx|rapid|(?m:^testing$)`,
	} {
		deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).CombinedOutput()
		require.NoError(t, err, "%s", deps)
		require.NotRegexp(t, unwanted, string(deps), pkg)
	}
}
