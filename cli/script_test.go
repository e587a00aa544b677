package cli_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/cli"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/store"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"ledger": func() { cli.Main(ledgerProgram()) }})
}

// The scripts in folder "engines" run once for each engine.
func TestScripts(t *testing.T) {
	runScripts(t, "testdata/script", "pebble")
	for _, engine := range engines {
		if engine.Missing == "" {
			t.Run(engine.Name, func(t *testing.T) { runScripts(t, "testdata/engines", engine.Name) })
		}
	}
}

func runScripts(t *testing.T, dir, engine string) {
	testscript.Run(t, testscript.Params{
		Dir:                 dir,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("ENGINE", engine)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Values["processes"] = processes{}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"chain": changeChain, "refuses": refuses, "await": await, "get": get, "tamper": tamper, "unfinish": unfinish,
			"start": start, "signal": sendSignal, "ends": ends,
		},
	})
}

const patience = time.Minute

// chain (grow N NAME | drop N | prune SLOT | final SLOT | id TEXT)... changes the chain in one
// step. Names and texts may have Go's escapes.
func changeChain(ts *testscript.TestScript, _ bool, args []string) {
	path := ts.MkAbs(chainPath)
	c, err := readChain(path)
	if os.IsNotExist(err) {
		c, err = chainFile{ID: "test"}, nil
	}
	ts.Check(err)
	text := func() string {
		word, err := strconv.Unquote(`"` + args[0] + `"`)
		ts.Check(err)
		args = args[1:]
		return word
	}
	number := func() int {
		n, err := strconv.Atoi(text())
		ts.Check(err)
		return n
	}
	for len(args) > 0 {
		switch verb := text(); verb {
		case "grow":
			for n, name := number(), text(); n > 0; n-- {
				c.grow(name)
			}
		case "drop":
			c.Blocks = c.Blocks[:len(c.Blocks)-number()]
		case "prune":
			c.Earliest = uint64(number())
		case "final":
			c.FinalBelow = uint64(number()) + 1
		case "id":
			c.ID = text()
		default:
			ts.Fatalf("chain cannot %s", verb)
		}
	}
	content, err := json.Marshal(c)
	ts.Check(err)
	ts.Check(os.WriteFile(path+".new", content, 0o644))
	ts.Check(os.Rename(path+".new", path))
}

// refuses PATTERN ARGS... runs the program, which must fail with one line that
// matches, and no word of a secret.
func refuses(ts *testscript.TestScript, _ bool, args []string) {
	if ts.Exec("ledger", args[1:]...) == nil {
		ts.Fatalf("the command succeeded")
	}
	line := ts.ReadFile("stderr")
	if !regexp.MustCompile(`^ledger: [[:print:]]*`+args[0]+`[[:print:]]*\n$`).MatchString(line) || strings.Contains(line, "SECRET") {
		ts.Fatalf("standard error is not one line with %q and without secrets", args[0])
	}
}

// await PATTERN COMMAND... repeats a command until its output matches.
func await(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if ts.Exec(args[1], args[2:]...) == nil && regexp.MustCompile(args[0]).MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("the output never matched %q", args[0])
}

// get NAME PATH PATTERN [HOST] asks the server that a process has printed the URL
// of, until its status and body match.
func get(ts *testscript.TestScript, _ bool, args []string) {
	await(ts, false, []string{`^http.*\n`, "cat", args[0] + ".out"})
	url, got := strings.TrimSpace(ts.ReadFile("stdout"))+args[1], ""
	request, err := http.NewRequest(http.MethodGet, url, nil)
	ts.Check(err)
	if len(args) > 3 {
		request.Host = args[3]
	}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		reply, err := http.DefaultClient.Do(request)
		ts.Check(err)
		body, err := io.ReadAll(reply.Body)
		reply.Body.Close()
		ts.Check(err)
		if got = reply.Status + " " + string(body); regexp.MustCompile(args[2]).MatchString(got) {
			return
		}
	}
	ts.Fatalf("the reply is %s", got)
}

// unfinish DB leaves a database as a resync does that is killed during its wipe.
func unfinish(ts *testscript.TestScript, _ bool, args []string) {
	ctx := context.Background()
	s, err := store.Open(ctx, ts.MkAbs(args[0]), store.ReadWrite, engines...)
	ts.Check(err)
	defer s.Close()
	status, err := follower.Inspect(s)
	ts.Check(err)
	err = follower.Follow(ctx, noClear{s}, ledger{status.Backend.Settings}, forked{status.Chain}, follower.Options{Resync: true})
	if !errors.Is(err, errKilled) {
		ts.Fatalf("the resync ended with %v", err)
	}
}

var errKilled = errors.New("killed")

// A forked source asks for a resync.
type forked struct{ id chain.Identity }

func (f forked) Identity(context.Context) (chain.Identity, error) { return f.id, nil }

func (forked) Stream(context.Context, chain.Request, func(...chain.Event[string]) error) error {
	return &chain.DeepForkError{MayResync: true}
}

type (
	noClear       struct{ store.Store }
	noClearWriter struct{ store.Writer }
)

func (s noClear) Writer(ctx context.Context) (store.Writer, error) {
	w, err := s.Store.Writer(ctx)
	return noClearWriter{w}, err
}

func (noClearWriter) Clear(context.Context, store.Column, store.Range) error { return errKilled }

// tamper DB NAME [VALUE] sets the stored bytes of a balance, or deletes it.
func tamper(ts *testscript.TestScript, _ bool, args []string) {
	s, err := store.Open(context.Background(), ts.MkAbs(args[0]), store.ReadWrite, engines...)
	ts.Check(err)
	defer s.Close()
	key, err := balances.ParseKey(args[1])
	ts.Check(err)
	write := store.Write{Key: append(state.Prefix(0), key...)}
	w, err := s.Writer(context.Background())
	ts.Check(err)
	switch {
	case len(args) == 2:
	case args[2] == "mint's":
		mint, _ := balances.ParseKey("mint")
		write.Value, err = w.Get(store.State, append(state.Prefix(0), mint...))
		ts.Check(err)
	default:
		write.Value = []byte(args[2])
	}
	ts.Check(w.Commit(store.Batch{store.State: {write}}))
}

type processes map[string]*exec.Cmd

func process(ts *testscript.TestScript, name string) *exec.Cmd {
	return ts.Value("processes").(processes)[name]
}

// start NAME ARGS... runs the program in the background, with its output in the
// files NAME.out and NAME.err. Unlike with exec, a script can read them meanwhile.
func start(ts *testscript.TestScript, _ bool, args []string) {
	create := func(suffix string) *os.File {
		f, err := os.Create(ts.MkAbs(args[0] + suffix))
		ts.Check(err)
		ts.Defer(func() { f.Close() })
		return f
	}
	cmd := exec.Command("ledger", args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = ts.MkAbs("."), create(".out"), create(".err")
	for _, name := range []string{"TMPDIR", "GORACE", "LEDGER_DB", "LEDGER_RPC"} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	ts.Check(cmd.Start())
	ts.Value("processes").(processes)[args[0]] = cmd
	ts.Defer(func() {
		if cmd.ProcessState == nil {
			ts.Check(cmd.Process.Kill())
			ts.Logf("%s was still running: %v", args[0], cmd.Wait())
		}
	})
}

// signal NAME INT|TERM|KILL
func sendSignal(ts *testscript.TestScript, _ bool, args []string) {
	signals := map[string]os.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "KILL": syscall.SIGKILL}
	ts.Check(process(ts, args[0]).Process.Signal(signals[args[1]]))
}

// ends NAME STATUS waits for a process. One that was killed has status -1.
func ends(ts *testscript.TestScript, _ bool, args []string) {
	cmd := process(ts, args[0])
	defer time.AfterFunc(patience, func() { _ = cmd.Process.Signal(syscall.SIGQUIT) }).Stop()
	if err := cmd.Wait(); strconv.Itoa(cmd.ProcessState.ExitCode()) != args[1] {
		ts.Fatalf("%s ended with %v: %s", args[0], err, ts.ReadFile(args[0]+".err"))
	}
}
