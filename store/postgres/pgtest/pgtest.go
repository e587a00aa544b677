// Package pgtest runs throw-away PostgreSQL servers on loopback, for tests and
// benchmarks. It needs initdb on PATH, and works as root too.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// ErrNotInstalled is returned by [New] where there is no server to run.
var ErrNotInstalled = errors.New("PostgreSQL's initdb is not on PATH: `make test` installs it")

// nobody is the user that root runs a server as.
const nobody = 65534

// A Server is a running server, with a user and a password of its own.
type Server struct {
	bin, dir string
	port     int
	password string
	settings []string
	process  *exec.Cmd
	exited   chan struct{}
}

// Start returns a server that lasts until the end of a test. Where none is
// installed it skips the test, or fails it if CI is "true". The server's data
// survives its own crash, but not the machine's.
func Start(t testing.TB) *Server {
	t.Helper()
	s, err := New("fsync=off", "shared_buffers=32MB")
	if errors.Is(err, ErrNotInstalled) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	return during(t, s, err)
}

func during(t testing.TB, s *Server, err error) *Server {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// New starts a server that the caller closes. Settings such as
// "shared_buffers=256MB" replace PostgreSQL's defaults.
func New(settings ...string) (*Server, error) {
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		return nil, ErrNotInstalled
	}
	if initdb, err = filepath.EvalSymlinks(initdb); err != nil {
		return nil, err
	}
	s := &Server{bin: filepath.Dir(initdb), password: rand.Text(), settings: settings}
	return s, s.create(func() *exec.Cmd {
		return s.command("sh", "-c", `echo "$PGPASSWORD" >password && exec "$0" "$@"`, initdb,
			"--pgdata=data", "--username=test", "--pwfile=password", "--auth=password", "--no-sync", "--no-locale", "--encoding=UTF8")
	})
}

// Replica returns a streaming replica of the server, until the end of a test.
func (s *Server) Replica(t testing.TB) *Server {
	t.Helper()
	r := &Server{bin: s.bin, password: s.password, settings: append([]string{"hot_standby_feedback=on"}, s.settings...)}
	return during(t, r, r.create(func() *exec.Cmd {
		return r.command(filepath.Join(r.bin, "pg_basebackup"),
			"--pgdata=data", "--dbname="+s.URL(), "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	}))
}

// URL returns the server's address, with credentials. Add "&schema=NAME" to it
// for a database of that name.
func (s *Server) URL() string {
	return fmt.Sprintf("postgres://test:%s@127.0.0.1:%d/postgres?sslmode=disable", s.password, s.port)
}

// Location returns the URL of a new schema, which does not exist yet.
func (s *Server) Location() string { return s.URL() + "&schema=test_" + strings.ToLower(rand.Text()) }

// create has a command fill the folder "data", and starts the server on it.
func (s *Server) create(fill func() *exec.Cmd) (err error) {
	if s.dir, err = os.MkdirTemp("", "pgtest"); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()
	cmd := fill()
	if user := cmd.SysProcAttr.Credential; user != nil {
		if err := os.Chown(s.dir, int(user.Uid), int(user.Gid)); err != nil {
			return err
		}
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("make a PostgreSQL server's files: %w: %s", err, output)
	}
	// PostgreSQL cannot pick a port itself, so another process may take this one first.
	for range 3 {
		if s.port, err = freePort(); err == nil {
			if err = s.Resume(); err == nil {
				break
			}
		}
	}
	return err
}

func freePort() (int, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return l.Addr().(*net.TCPAddr).Port, l.Close()
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = s.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "PGPASSWORD=" + s.password} // none of the user's PG settings
	cmd.SysProcAttr = attributes(s.bin, filepath.Dir(s.dir))
	return cmd
}

// Resume starts a stopped server at its old address, and waits until it answers.
func (s *Server) Resume() error {
	args := []string{"-D", "data", "-h", "127.0.0.1", "-p", fmt.Sprint(s.port), "-k", ""}
	for _, setting := range s.settings {
		args = append(args, "-c", setting)
	}
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	process, exited := s.command(filepath.Join(s.bin, "postgres"), args...), make(chan struct{})
	process.Stderr = log

	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // on Linux the server ends with the thread that started it
		started <- process.Start()
		_ = process.Wait() // its log tells more than its status
		cancel()
		close(exited)
	}()
	if err := <-started; err != nil {
		return err
	}
	s.process, s.exited = process, exited
	conn, err := backoff.Retry(ctx, func() (*pgconn.PgConn, error) { return pgconn.Connect(ctx, s.URL()) },
		backoff.WithBackOff(backoff.NewConstantBackOff(20*time.Millisecond)))
	if err != nil {
		s.Stop()
		output, _ := os.ReadFile(log.Name())
		return fmt.Errorf("start PostgreSQL: %w: %s", err, output)
	}
	return conn.Close(ctx)
}

// Stop ends the server at once, as a crash would. Its files remain.
func (s *Server) Stop() {
	if s.process != nil {
		_ = s.process.Process.Signal(syscall.SIGQUIT) // it may have ended already
		<-s.exited
		s.process = nil
	}
}

// Restart is Stop and then Resume.
func (s *Server) Restart() error {
	s.Stop()
	return s.Resume()
}

// Close stops the server and removes its files.
func (s *Server) Close() error {
	s.Stop()
	return os.RemoveAll(s.dir)
}
