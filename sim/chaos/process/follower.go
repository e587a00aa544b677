package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/sim/chaos/internal/probe"
)

const (
	// patience is how long a follower may take to reach the tip, or to stop.
	patience = time.Minute
	askEvery = 10 * time.Millisecond
)

// A follower is a database, and the process that writes it, if one runs.
type follower struct {
	Program
	name, db, rpc string

	cmd            *exec.Cmd // nil while it is down
	stdout, stderr *tail
	exited         chan struct{}
}

// A tail keeps the end of what a process prints.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text[max(0, len(t.text)-4096):], p...)
	return len(p), nil
}

// line returns the last line that is complete.
func (t *tail) line() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.Split("\n"+string(t.text), "\n")
	return lines[len(lines)-2]
}

func (f *follower) follow(flags ...string) []string {
	return slices.Concat([]string{"follow", "--db", f.db, "--rpc", f.rpc, "--window", strconv.Itoa(window)}, f.Flags, flags)
}

func (f *follower) command(ctx context.Context, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, f.Path, args...)
	f.stdout, f.stderr = new(tail), new(tail)
	cmd.Stdout, cmd.Stderr = f.stdout, f.stderr
	return cmd
}

// output runs a command to its end, and returns its last line.
func (f *follower) output(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := f.command(ctx, args).Run(); err != nil {
		return "", fmt.Errorf("%s: %w: %s", args[0], err, f.stderr.line())
	}
	return f.stdout.line(), nil
}

func (f *follower) digest(ctx context.Context) (string, error) {
	digest, err := f.output(ctx, "digest", "--db", f.db)
	if err == nil && digest == "" {
		err = errors.New("digest printed nothing")
	}
	return digest, err
}

// start does not wait for the process to be ready, so that it can be killed before.
func (f *follower) start(ctx context.Context) error {
	if f.cmd != nil {
		return nil
	}
	cmd, exited := f.command(ctx, f.follow("--listen", "127.0.0.1:0")), make(chan struct{})
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		defer close(exited)
		_ = cmd.Wait() // its ProcessState tells how it ended
	}()
	f.cmd, f.exited = cmd, exited
	return nil
}

func (f *follower) ended() error {
	return fmt.Errorf("it ended with %s: %s", f.cmd.ProcessState, f.stderr.line())
}

// end sends a signal, and checks how the process ends.
func (f *follower) end(signal os.Signal, exitCode int) error {
	if f.cmd == nil {
		return nil
	}
	defer func() { f.cmd = nil }()
	_ = f.cmd.Process.Signal(signal) // if it has ended already, its exit code shows
	select {
	case <-f.exited:
	case <-time.After(patience):
		_ = f.cmd.Process.Kill()
	}
	if <-f.exited; f.cmd.ProcessState.ExitCode() != exitCode {
		return f.ended()
	}
	return nil
}

// kill fails unless it was a signal that ended the process.
func (f *follower) kill() error { return f.end(os.Kill, -1) }

func (f *follower) stop() error { return f.end(syscall.SIGTERM, 0) }

// await returns once a follower that runs is at the tip of the chain.
func (f *follower) await(ctx context.Context, want chain.Point) error {
	if f.cmd == nil {
		return nil
	}
	for deadline := time.Now().Add(patience); ; {
		tip, err := f.tip(ctx)
		switch late := time.Now().After(deadline); {
		case err == nil && tip == want:
			return nil
		case err == nil && (late || tip.Slot > want.Slot):
			return fmt.Errorf("it is at %s, and the chain at %s", tip, want)
		case late:
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-f.exited:
			return f.ended()
		case <-time.After(askEvery):
		}
	}
}

func (f *follower) tip(ctx context.Context) (chain.Point, error) {
	api, err := probe.New(f.stdout.line())
	if err != nil {
		return chain.Point{}, errors.New("it has not printed the URL of its API")
	}
	return api.Tip(ctx)
}
