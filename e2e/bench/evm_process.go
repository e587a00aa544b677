package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/chainfollow/chainfollow/chain"
)

// A process is a program with the commands of package cli, and the folder for its database.
type process struct{ binary, dir string }

func (p process) command(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, p.binary, append(args, "--db", filepath.Join(p.dir, "db"))...)
}

// follow syncs to the node's head. Its figures are the time from the start to the exit,
// the CPU time with and without that of this process, which is the node, and the peak RSS.
func (p process) follow(ctx context.Context, node string, flags ...string) ([]figure, error) {
	var log bytes.Buffer
	cmd := p.command(ctx, append([]string{"follow", "--chain", "evm", "--rpc", node, "--until", "head"}, flags...)...)
	cmd.Stderr = &log
	began, nodeBefore := time.Now(), ownCPU()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	peak := make(chan int64, 1)
	go func() { peak <- watchPeakRSS(cmd.Process.Pid) }()
	if err := cmd.Wait(); err != nil {
		return nil, fmt.Errorf("follow: %w: %s", err, &log)
	}
	own := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return []figure{elapsed("", time.Since(began)), elapsed("CPU with the node's", own+ownCPU()-nodeBefore), elapsed("own CPU", own), space("peak RSS", <-peak)}, nil
}

// tokenState returns the tip and the number of rows in the table of transfers.
func (p process) tokenState(ctx context.Context) (string, error) {
	var status struct{ Tip chain.Point }
	out, err := p.command(ctx, "status", "--json").Output()
	if err == nil {
		err = json.Unmarshal(out, &status)
	}
	if err != nil {
		return "", fmt.Errorf("status: %w", err)
	}
	var transfers lineCounter
	dump := p.command(ctx, "dump", "transfers")
	dump.Stdout = &transfers
	if err := dump.Run(); err != nil {
		return "", fmt.Errorf("dump: %w", err)
	}
	return tokenState(status.Tip.Hash, int(transfers)), nil
}

func tokenState(tip chain.Hash, transfers int) string {
	return fmt.Sprintf("%d transfers up to block %s", transfers, tip)
}

type lineCounter int

func (c *lineCounter) Write(text []byte) (int, error) {
	*c += lineCounter(bytes.Count(text, []byte("\n")))
	return len(text), nil
}

// followEVM is the side to race with the floor: it has only the time, and a [tokenState].
func followEVM(binary, node string, flags ...string) side {
	return func(ctx context.Context, dir string) (outcome, error) {
		p := process{binary, dir}
		figures, err := p.follow(ctx, node, flags...)
		if err != nil {
			return outcome{}, err
		}
		state, err := p.tokenState(ctx)
		return outcome{state, figures[:1]}, err
	}
}

// timeFollow is the side to race with another process: it has all figures, and the digest.
func timeFollow(binary, node string, flags ...string) side {
	return func(ctx context.Context, dir string) (outcome, error) {
		p := process{binary, dir}
		figures, err := p.follow(ctx, node, flags...)
		if err != nil {
			return outcome{}, err
		}
		digest, err := p.command(ctx, "digest").Output()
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
