package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/cometindex"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/store/rocksdb"
)

// expectNoTemporaryFiles fails the test if it leaves any.
func expectNoTemporaryFiles(t *testing.T) {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Cleanup(func() {
		left, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Empty(t, left)
	})
}

func TestTheDemoShowsARollbackAndEqualDigests(t *testing.T) {
	expectNoTemporaryFiles(t)
	var out strings.Builder
	require.NoError(t, runDemo(t.Context(), &out, cometindex.New(), ""))

	assert.Regexp(t, `(?s)at block 200 .*winner=alice.*rolled back 5 blocks, to block 195.*at block 202 .*winner=bob.*digests are equal`, out.String())
	assert.Equal(t, 1, strings.Count(out.String(), "alice"))
	assert.Equal(t, rocksdb.Available, strings.Contains(out.String(), "database on RocksDB"))
}

func TestTheDemoFailsIfTheDigestsDiffer(t *testing.T) {
	expectNoTemporaryFiles(t)
	applied := int64(0) // which no rollback takes back
	counts := backend.NewTable("counts", backend.Uint64, backend.Int64)
	impure := backend.New(backend.Schema{Name: "impure", Version: 1, Tables: backend.Tables(counts)},
		func(tx *backend.Tx, b chain.Block[cometbft.Block]) error {
			if b.Slot == 1 {
				applied = 0
			}
			applied++
			counts.Put(tx, b.Slot, applied)
			return nil
		})
	var out strings.Builder
	assert.ErrorContains(t, runDemo(t.Context(), &out, backend.Compose(cometindex.New(), impure), ""), "the digests differ")
	assert.NotContains(t, out.String(), "are equal")
}

// An interrupter cancels a context when it is given a certain text.
type interrupter struct {
	at     string
	cancel context.CancelFunc
}

func (i interrupter) Write(p []byte) (int, error) {
	if strings.Contains(string(p), i.at) {
		i.cancel()
	}
	return len(p), nil
}

func TestTheDemoCleansUpAfterAnInterrupt(t *testing.T) {
	expectNoTemporaryFiles(t)
	for _, step := range []string{"1. Start", "2. Index", "3. Fork", "rolled back", "4. Sync"} {
		ctx, cancel := context.WithCancel(t.Context())
		assert.ErrorIs(t, runDemo(ctx, interrupter{step, cancel}, cometindex.New(), ""), context.Canceled, step)
		cancel()
	}
}

func TestTheDemoCanGoOnWithAPageAndAChainThatForks(t *testing.T) {
	expectNoTemporaryFiles(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	printed, stdout := io.Pipe()
	status := make(chan int)
	go func() {
		ended := program().Run(ctx, []string{"demo", "--listen", "0"}, stdout, t.Output())
		stdout.Close()
		status <- ended
	}()
	lines := bufio.NewScanner(printed)
	for lines.Scan() && !strings.HasPrefix(lines.Text(), "http://") {
		t.Log(lines.Text())
	}
	for path, want := range map[string]string{
		"/":                                    "Newest blocks",
		"/metrics":                             `(?m)^chainfollow_rollbacks_total [1-9]`,
		"/tables/players/rows?index=by_points": `"points":`,
	} {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			reply, err := http.Get(lines.Text() + path)
			require.NoError(t, err)
			defer reply.Body.Close()
			body, err := io.ReadAll(reply.Body)
			require.NoError(t, err)
			assert.Regexp(t, want, string(body))
		}, 2*time.Minute, 50*time.Millisecond)
	}
	cancel()
	assert.Zero(t, <-status)
}
