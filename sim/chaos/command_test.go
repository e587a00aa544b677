package chaos_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/sim/chaos"
	"github.com/chainfollow/chainfollow/tutorial/traffic"
)

func execute[B any](t *testing.T, w chaos.Workload[B], line string) (string, error) {
	var out strings.Builder
	cmd := chaos.Command(w)
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetOut(&out)
	cmd.SetArgs(strings.Fields(line))
	err := cmd.ExecuteContext(t.Context())
	return out.String(), err
}

func TestEachIterationTakesTheNextSeed(t *testing.T) {
	out, err := execute(t, traffic.Workload, "--seed 7 --iterations 2 --nodes 2 --steps 10")
	require.NoError(t, err)
	assert.Regexp(t, `^seed 7 passes: .*\nseed 8 passes: .*\n$`, out)
}

func TestAFailurePrintsTheCommandThatReplaysIt(t *testing.T) {
	out, err := execute(t, forgetful, "--nodes 3 --iterations 10")
	require.ErrorContains(t, err, "the state check failed")
	_, replay, found := strings.Cut(err.Error(), "replay it with: chaos ")
	require.True(t, found, err)

	again, err := execute(t, forgetful, replay)
	require.Error(t, err)
	assert.Contains(t, again, out[strings.LastIndex(out, "seed "):])
	assert.Contains(t, again, "0: window ")
}

func TestBadFlagsNameTheirCause(t *testing.T) {
	for line, cause := range map[string]string{
		"--mode nope":                            "one of sim, live",
		"--nodes 301":                            "from 1 to 300 nodes",
		"--steps 10001":                          "from 1 to 10000 steps",
		"--nodes 0":                              "--nodes is 1 or more",
		"--iterations -1":                        "--iterations is 1 or more",
		"--endpoint x":                           "--endpoint is not for --mode sim",
		"--mode live":                            "with --endpoint",
		"--mode live --seed 1":                   "--seed is not for --mode live",
		"--mode LIVE --endpoint secret:x":        "endpoint 1: it is not a URL",
		"--mode live --endpoint x --steps 1":     "from 2 to",
		"--mode live --endpoint x --reachable 2": "from 1 to 1 of the endpoints",
		"secret":                                 "takes only flags",
	} {
		_, err := execute(t, traffic.Workload, line)
		require.ErrorContains(t, err, cause, line)
		assert.NotContains(t, err.Error(), "secret")
	}
}
