package cli_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProgramCompilesOnlyTheEngineThatItImports(t *testing.T) {
	libraries := map[string]string{"pebble": "cockroachdb/pebble", "rocksdb": "grocksdb", "postgres": "jackc/pgx", "memory": "store/memory"}
	for engine := range libraries {
		unwanted := `cometbft|pgregory.net/rapid|^testing($|/)|testify|go-ethereum|/mirror$`
		for other, library := range libraries {
			if other != engine {
				unwanted += "|" + library + "|store/" + other
			}
		}
		out, err := exec.Command("go", "list", "-deps", "../follower", "../backend", ".", "../store/"+engine).Output()
		require.NoError(t, err)
		require.Contains(t, string(out), "store/"+engine)
		pattern := regexp.MustCompile(unwanted)
		for pkg := range strings.FieldsSeq(string(out)) {
			assert.NotRegexp(t, pattern, pkg, "with engine %s", engine)
		}
	}
}
