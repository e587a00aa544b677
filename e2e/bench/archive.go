package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/archive"
)

// raceArchive compares whole processes with and without an archive. The window is a
// twentieth of the chain, which at the full size is the default.
func raceArchive(ctx context.Context, b *bench, c tokenChain, node string) error {
	binary, err := b.binary(ctx)
	if err != nil {
		return err
	}
	follow := func(flags ...string) side {
		return timeFollow(binary, node, append(flags, "--window", strconv.Itoa(c.blocks/20))...)
	}
	archives := filepath.Join(b.dir, "archives")
	defer os.RemoveAll(archives)
	whole, tenth, late := filepath.Join(archives, "whole"), filepath.Join(archives, "tenth"), strconv.Itoa(c.blocks-c.blocks/10)
	rebuild, fromWhole, fromTenth := follow("--archive", whole), follow("--archive", whole, "--from", late), follow("--archive", tenth, "--from", late)
	for _, fill := range []side{rebuild, fromTenth} {
		if _, err := b.once(ctx, fill); err != nil {
			return err
		}
	}
	kept, asJSON := archive.Open(whole).Summarize(chain.Identity{}).Bytes, int64(0)
	for from := 1; from <= c.blocks; from += c.span {
		size, err := sizeOfLogs(ctx, node, from, min(from+c.span-1, c.blocks))
		if err != nil {
			return err
		}
		asJSON += size
	}

	medians, err := b.race(ctx, follow("--archive", "off"), follow(), rebuild)
	if err != nil {
		return err
	}
	report("  filling the archive", medians[1], "no archive", medians[0])
	report("  from the archive", medians[2], "no archive", medians[0])
	report("  the archive", outcome{figures: []figure{space("", kept)}}, "the logs' JSON", outcome{figures: []figure{space("", asJSON)}})
	return b.compare(ctx, "  its last tenth", fromWhole, "a tenth as large", fromTenth)
}

// sizeOfLogs returns the length of the node's reply for a range, before any compression.
func sizeOfLogs(ctx context.Context, node string, from, to int) (int64, error) {
	call := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"eth_getLogs","params":[{"fromBlock":"%#x","toBlock":"%#x"}]}`, from, to)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, node, strings.NewReader(call))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	return io.Copy(io.Discard, reply.Body)
}
