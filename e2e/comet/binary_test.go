package comet

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/rocksdb"
)

var binDir string

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "chainfollow-bin"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

// build compiles the command as users do, with the engines that this test has.
var build = sync.OnceValues(func() (string, error) {
	path := filepath.Join(binDir, "chainfollow")
	cmd := exec.Command("go", "build", "-o", path)
	if rocksdb.Available {
		cmd.Args = append(cmd.Args, "-tags=rocksdb,grocksdb_clean_link")
	}
	cmd.Args, cmd.Dir = append(cmd.Args, "./cmd/chainfollow"), "../.."
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return path, nil
})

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

func start(t *testing.T, args ...string) *process {
	t.Helper()
	binary, err := build()
	require.NoError(t, err)
	p := &process{Cmd: exec.CommandContext(t.Context(), binary, args...), exited: make(chan struct{})}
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

func run(t *testing.T, args ...string) string {
	t.Helper()
	out, err := start(t, args...).output()
	require.NoError(t, err)
	return out
}

// A database is a folder that need not exist yet.
type database struct {
	dir, engine string
	window      int
}

func newDatabase(t *testing.T, engine string, window int) database {
	return database{filepath.Join(t.TempDir(), "db"), engine, window}
}

func (db database) follow(t *testing.T, url string, more ...string) *process {
	t.Helper()
	args := []string{"follow", "--chain", "cometbft", "--rpc", url, "--db", db.dir, "--engine", db.engine, "--window", fmt.Sprint(db.window)}
	return start(t, append(args, more...)...)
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
	return run(t, "digest", "--db", db.dir)
}

func (db database) status(t *testing.T) (status follower.Status, _ error) {
	t.Helper()
	out, err := start(t, "status", "--db", db.dir, "--json").output()
	if err != nil {
		return status, err
	}
	return status, json.Unmarshal([]byte(out), &status)
}
