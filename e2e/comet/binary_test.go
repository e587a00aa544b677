package comet

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/e2e/internal/program"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/rocksdb"
)

func TestProgram(t *testing.T) {
	chainfollow := program.Build(t)
	t.Run("ends in the digest of a fresh sync after forks", func(t *testing.T) { testForks(t, chainfollow) })
	t.Run("survives kills at random moments of a sync", func(t *testing.T) { testKills(t, chainfollow) })
}

func onEachEngine(t *testing.T, test func(t *testing.T, engine string)) {
	for _, engine := range []string{"rocksdb", "pebble"} {
		t.Run(engine, func(t *testing.T) {
			if engine == "rocksdb" && !rocksdb.Available {
				t.Skip("built without RocksDB")
			}
			t.Parallel()
			test(t, engine)
		})
	}
}

// A process is the running binary.
type process struct {
	*exec.Cmd
	stdout, stderr bytes.Buffer
	exited         chan struct{}
	err            error
}

func (db database) start(t *testing.T, args ...string) *process {
	t.Helper()
	p := &process{Cmd: exec.CommandContext(t.Context(), string(db.program), append(args, "--db", db.dir)...), exited: make(chan struct{})}
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	require.NoError(t, p.Start())
	go func() {
		defer close(p.exited)
		if err := p.Wait(); err != nil {
			p.err = fmt.Errorf("chainfollow %s: %w: %s", strings.Join(args, " "), err, &p.stderr)
		}
	}()
	t.Cleanup(func() { <-p.exited }) // the test's context has ended by then, which kills it
	return p
}

// output waits for the process to end.
func (p *process) output() (string, error) {
	select {
	case <-p.exited:
		return strings.TrimSpace(p.stdout.String()), p.err
	case <-time.After(patience):
		return "", errors.New("the process does not end")
	}
}

func (p *process) stop(t *testing.T) {
	t.Helper()
	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	_, err := p.output()
	require.NoError(t, err)
}

// A database is a folder that need not exist yet.
type database struct {
	program     program.Program
	dir, engine string
	window      int
}

func newDatabase(t *testing.T, chainfollow program.Program, engine string, window int) database {
	return database{chainfollow, filepath.Join(t.TempDir(), "db"), engine, window}
}

func (db database) follow(t *testing.T, url string, more ...string) *process {
	t.Helper()
	args := []string{"follow", "--chain", "cometbft", "--rpc", url, "--engine", db.engine, "--window", fmt.Sprint(db.window)}
	return db.start(t, append(args, more...)...)
}

// sync follows up to the head, and returns the digest.
func (db database) sync(t *testing.T, url string) string {
	t.Helper()
	_, err := db.follow(t, url, "--until", "head").output()
	require.NoError(t, err)
	return db.digest(t)
}

func (db database) digest(t *testing.T) string {
	t.Helper()
	return strings.TrimSpace(db.program.Run(t, "digest", "--db", db.dir))
}

func (db database) status(t *testing.T) (status follower.Status, _ error) {
	t.Helper()
	out, err := db.start(t, "status", "--json").output()
	if err != nil {
		return status, err
	}
	return status, json.Unmarshal([]byte(out), &status)
}
