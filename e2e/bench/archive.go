package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/archive"
)

func init() { groups["evm/archive"] = raceArchive }

// raceArchive compares whole processes with and without an archive. The window is a
// twentieth of the chain, which at the full size is the default.
func raceArchive(ctx context.Context, b *bench) error {
	c := tokenChain{blocks: b.pick(4000, 20_000), every: 1, logs: 100, span: 50}
	binary, err := b.binary(ctx)
	if err != nil {
		return err
	}
	node, err := c.startNode()
	if err != nil {
		return err
	}
	defer node.Close()
	follow := func(flags ...string) side {
		return timeFollow(binary, append(flags, "--chain", "evm", "--rpc", node.URL(), "--until", "head", "--window", strconv.Itoa(c.blocks/20)))
	}
	whole, tenth, late := filepath.Join(b.dir, "whole"), filepath.Join(b.dir, "tenth"), strconv.Itoa(c.blocks-c.blocks/10)
	rebuild, fromWhole, fromTenth := follow("--archive", whole), follow("--archive", whole, "--from", late), follow("--archive", tenth, "--from", late)
	for _, fill := range []side{rebuild, fromTenth} {
		if _, err := b.once(ctx, fill); err != nil {
			return err
		}
	}
	kept, asJSON := archive.Open(whole).Summarize(chain.Identity{}).Bytes, int64(0)
	for from := 1; from <= c.blocks; from += c.span {
		size, err := sizeOfLogs(ctx, node.URL(), from, min(from+c.span-1, c.blocks))
		if err != nil {
			return err
		}
		asJSON += size
	}

	medians, err := b.race(ctx, follow("--archive", "off"), follow(), rebuild)
	if err != nil {
		return err
	}
	report(fmt.Sprintf("first sync of %d blocks", c.blocks), medians[1], "no archive", medians[0])
	report("  from the archive", medians[2], "no archive", medians[0])
	report("  the archive", outcome{figures: []figure{space("", kept)}}, "the logs' JSON", outcome{figures: []figure{space("", asJSON)}})
	return b.compare(ctx, "  its last tenth", fromWhole, "a tenth as large", fromTenth)
}

// timeFollow counts the CPU time of the command and of this process, which is the node.
func timeFollow(binary string, flags []string) side {
	return func(ctx context.Context, dir string) (outcome, error) {
		var log bytes.Buffer
		cmd := exec.CommandContext(ctx, binary, append([]string{"follow", "--db", dir}, flags...)...)
		cmd.Stderr = &log
		began, nodeBefore := time.Now(), ownCPU()
		if err := cmd.Start(); err != nil {
			return outcome{}, err
		}
		peak := make(chan int64, 1)
		go func() { peak <- watchPeakRSS(cmd.Process.Pid) }()
		if err := cmd.Wait(); err != nil {
			return outcome{}, fmt.Errorf("chainfollow follow: %w: %s", err, &log)
		}
		own := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		figures := []figure{elapsed("", time.Since(began)), elapsed("CPU with the node's", own+ownCPU()-nodeBefore), elapsed("own CPU", own), space("peak RSS", <-peak)}
		digest, err := exec.CommandContext(ctx, binary, "digest", "--db", dir).Output()
		return outcome{string(digest), figures}, err
	}
}

// watchPeakRSS returns once the process has ended. The peak that the kernel reports then
// would count this process's memory too.
func watchPeakRSS(pid int) (peak int64) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		bytes, err := peakRSS(strconv.Itoa(pid))
		if err != nil {
			return peak
		}
		peak = bytes
	}
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // the arguments are valid
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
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
