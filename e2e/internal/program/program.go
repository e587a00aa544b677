// Package program builds chainfollow and runs it as real processes, for tests.
package program

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/store/rocksdb"
)

// A Program is the path of an executable.
type Program string

// Build builds chainfollow, until the end of the test.
func Build(t *testing.T) Program { return BuildMain(t, "./cmd/chainfollow") }

// BuildMain builds a package of the root module, with that module's own
// requirements and the engines that the test has.
func BuildMain(t *testing.T, pkg string) Program { return BuildMainOf(t, "../..", pkg) }

// BuildMainOf is [BuildMain] for the module in a folder.
func BuildMainOf(t *testing.T, module, pkg string) Program {
	path, tags := filepath.Join(t.TempDir(), filepath.Base(pkg)), "-tags="
	if rocksdb.Available {
		tags += "rocksdb,grocksdb_clean_link"
	}
	// Unlike go build, go run keeps what it has linked in the build cache, so the tests of
	// all packages share one link. Its -exec copies the program in place of running it.
	Program("go").Run(t, "run", "-C", module, tags, "-buildvcs=true", "-exec=cp", pkg, path)
	return Program(path)
}

func (p Program) run(t *testing.T, args []string) (stdout, stderr string, err error) {
	var out, log strings.Builder
	cmd := exec.CommandContext(t.Context(), string(p), args...)
	cmd.Stdout, cmd.Stderr = &out, &log
	err = cmd.Run()
	return out.String(), log.String(), err
}

// Run returns the output of a command that must succeed.
func (p Program) Run(t *testing.T, args ...string) string {
	t.Helper()
	stdout, stderr, err := p.run(t, args)
	require.NoError(t, err, "%v\n%s%s", args, stdout, stderr)
	return stdout
}

// Refuse returns the one line of a command that must fail.
func (p Program) Refuse(t *testing.T, args ...string) string {
	t.Helper()
	_, stderr, err := p.run(t, args)
	require.EqualError(t, err, "exit status 1", "%v\n%s", args, stderr)
	require.Regexp(t, `^chainfollow: .*\n$`, stderr)
	return stderr
}

// A Server is a process that serves the HTTP API.
type Server struct {
	*exec.Cmd
	URL string
	log string
}

// Serve starts a command on a free port. It is killed at the end of the test.
func (p Program) Serve(t *testing.T, args ...string) *Server {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer log.Close()
	s := &Server{Cmd: exec.CommandContext(t.Context(), string(p), append(args, "--listen", "0")...), log: log.Name()}
	s.Stderr = log
	stdout, err := s.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, s.Start())
	t.Cleanup(func() {
		if ended := s.Wait(); t.Failed() {
			t.Logf("%s at %s: %v\n%s", args[0], s.URL, ended, s.Log(t))
		}
	})
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	s.URL = strings.TrimSpace(line)
	return s
}

// Log returns what the process has written to standard error.
func (s *Server) Log(t *testing.T) string {
	log, err := os.ReadFile(s.log)
	require.NoError(t, err)
	return string(log)
}
