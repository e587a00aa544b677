package scenario_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/sim/scenario"
)

const wideSteps = 200

// wide runs a case whose state is 1 MiB and changes at every block. A block whose
// body is true, as the second is if there are last steps, gives another row when
// it is applied again.
func wide(t *testing.T, lastSteps string, check func(tip int)) error {
	t.Helper()
	rows := backend.NewTable("rows", backend.Uint64, backend.Bytes)
	applied := 0
	b := backend.New(backend.Schema{Name: "wide", Tables: backend.Tables(rows)}, func(tx *backend.Tx, b chain.Block[bool]) error {
		if b.Slot == 1 {
			rows.Put(tx, 0, make([]byte, 1<<20))
		}
		if b.Body {
			applied++
		}
		rows.Put(tx, b.Slot, fmt.Append(nil, b.Body && applied > 1))
		return nil
	})
	var file strings.Builder
	file.WriteString("test_cases:\n- steps:\n")
	for slot := 1; slot <= wideSteps; slot++ {
		fmt.Fprintf(&file, "  - forward: {slot: %d, body: %t}\n", slot, slot == 2 && lastSteps != "")
	}
	path := filepath.Join(t.TempDir(), "wide.yaml")
	require.NoError(t, os.WriteFile(path, []byte(file.String()+lastSteps), 0o600))
	return scenario.Run(t.Context(), path, scenario.For(b).Invariant("", func(_ *backend.View, blocks []chain.Block[bool]) error {
		check(len(blocks))
		return nil
	}))
}

func TestMemoryDoesNotGrowWithTheStatesSeen(t *testing.T) {
	var start, end runtime.MemStats
	require.NoError(t, wide(t, "", func(tip int) {
		if stats := map[int]*runtime.MemStats{1: &start, wideSteps: &end}[tip]; stats != nil {
			runtime.GC()
			runtime.ReadMemStats(stats)
		}
	}))
	require.Less(t, end.HeapAlloc, start.HeapAlloc+64<<20)
}

func TestStateSeenLongAgoIsStillCompared(t *testing.T) {
	err := wide(t, "  - rollback: {to: 1}\n  - forward: {slot: 2, body: true}\n", func(int) {})
	require.ErrorContains(t, err, "is not what it was after step 2")
}
