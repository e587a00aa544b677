package laws

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// failWith names the suite that a child process of the test checks.
const failWith = "LAWS_TEST_SUITE"

// inChild runs the calling test again in a process of its own, where it fails.
func inChild(t *testing.T, suite, dir string, args ...string) string {
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self, append([]string{"-test.run=^" + t.Name() + "$"}, args...)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), failWith+"="+suite)
	out, err := cmd.CombinedOutput()
	require.Error(t, err, "%s", out)
	return string(out)
}

func TestCheckAsAUserSeesIt(t *testing.T) {
	switch os.Getenv(failWith) {
	case "stale":
		Check(t, ForNew(newStaleCache, bodies).Cases(30))
		return
	case "idle":
		Check(t, For(kv{}, rapid.Just(body{})).Cases(1))
		return
	}

	dir := t.TempDir()
	out := inChild(t, "stale", dir, "-rapid.seed=1")
	want, err := os.ReadFile("testdata/report.txt")
	require.NoError(t, err)
	unindented := regexp.MustCompile(`(?m)^ {8}`).ReplaceAllString(out, "")
	require.Contains(t, unindented, string(want))
	require.Equal(t, 1, strings.Count(out, "Likely culprit"), "one bug has one report:\n%s", out)
	require.Contains(t, out, "The law dfs_equals_canonical is broken too, likely by the same culprit as swap.")
	require.FileExists(t, filepath.Join(dir, regexp.MustCompile(`Scenario: +(\S+)`).FindStringSubmatch(out)[1]))

	replay := regexp.MustCompile(`Replay: +go test .*chainfollow/laws (?:-short )?-run '(.*)' (-rapid.seed=\d+)`).FindStringSubmatch(out)
	require.NotNil(t, replay, out)
	again := inChild(t, "stale", t.TempDir(), "-test.run="+replay[1], replay[2], "-rapid.checks=1")
	require.Contains(t, regexp.MustCompile(`(?m)^ {8}`).ReplaceAllString(again, ""), string(want))
	require.NotContains(t, again, "broken too")

	require.Regexp(t, `Replay: .* -rapid.failfile="testdata/rapid/.*\.fail"\n`, inChild(t, "stale", dir, "-test.run="+replay[1]))
	idle := inChild(t, "idle", dir, "-test.short")
	require.Regexp(t, `FAIL: .*/not_vacuous.*\n +the laws prove nothing`, idle)
	require.Contains(t, idle, "no generated block changed the table rows")
}
