// Package cli gives any backend and source a whole command line: follow, status,
// digest, dump, rollback, reset, verify, backup and serve. A main function hands
// [Main] a [Program], which names the engines and indexers that it wants. No
// others are compiled in.
//
// Results go to standard output, and logs and progress to standard error. A
// refusal is one line and exit status 1. SIGINT and SIGTERM end any command
// within two seconds, with exit status 0.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/chainfollow/chainfollow/store"
)

// A Program is a command line.
type Program struct {
	// Name is the program's own. In upper case it is the prefix of the
	// environment variables that stand in for flags.
	Name string
	// Short is the first line of --help.
	Short string
	// Version is by default the one that Go has recorded in the program.
	Version string
	// Engines are those that it opens databases with. A new folder gets the
	// first that is built in.
	Engines []store.Engine
	// Indexers has an [Index] for each kind of chain that it follows.
	Indexers []Indexer
	// Commands are added to the built-in ones. Their context ends on a signal.
	Commands []*cobra.Command
}

// grace is how long a command may take to wind up after a signal. To cut it
// short then is as safe as a kill, since every commit is atomic.
const grace = 1700 * time.Millisecond

// Main runs the command that the process's arguments name, and exits.
func Main(p Program) {
	// A closed pipe becomes an error, so that commands clean up after themselves.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		time.Sleep(grace)
		go p.complain(os.Stderr, errors.New("interrupted before the command had finished")) // may block
		time.Sleep(50 * time.Millisecond)
		os.Exit(0)
	})
	status := p.Run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

// Run is [Main] for tests, and for a program that handles signals itself. It
// returns the exit status. The end of ctx counts as a signal.
func (p Program) Run(ctx context.Context, args []string, stdout, stderr io.Writer) (status int) {
	root, err := p.command()
	if err != nil {
		p.complain(stderr, err)
		return 1
	}
	root.SetArgs(append([]string{}, args...)) // cobra takes nil for the process's own
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil || closedPipe(err):
		return 0
	case interrupted(ctx, err):
		p.complain(stderr, fmt.Errorf("%s was interrupted, and has not finished", cmd.Name()))
		return 0
	default:
		p.complain(stderr, err)
		return 1
	}
}

func (p Program) complain(stderr io.Writer, err error) {
	fmt.Fprintf(stderr, "%s: %s\n", cmp.Or(p.Name, "cli"), oneLine(withoutSecrets(err.Error())))
}

func interrupted(ctx context.Context, err error) bool {
	return ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx)))
}

// closedPipe tells a reader of the output that has had enough from a broken
// connection, which is no file.
func closedPipe(err error) bool {
	file, ok := errors.AsType[*fs.PathError](err)
	return ok && errors.Is(file, syscall.EPIPE)
}

func (p Program) command() (*cobra.Command, error) {
	if p.Name == "" || len(p.Engines) == 0 || len(p.Indexers) == 0 {
		return nil, errors.New("a Program needs a Name, an engine and an indexer")
	}
	a, err := newApp(p)
	if err != nil {
		return nil, err
	}
	root := &cobra.Command{
		Use:           p.Name,
		Short:         cmp.Or(p.Short, "Keep a database equal to a blockchain's canonical chain"),
		Version:       p.version(),
		Args:          cobra.ArbitraryArgs,
		RunE:          unknownCommand,
		SilenceErrors: true,
		SilenceUsage:  true,

		SuggestionsMinimumDistance: 2,
	}
	root.SetVersionTemplate(p.versionLine() + "\n")
	root.SetFlagErrorFunc(flagError)
	root.AddCommand(a.follow(), a.status(), a.digest(), a.dump(), a.rollback(), a.reset(), a.verify(), a.backup(), a.serve(), a.versionCommand())
	root.AddCommand(p.Commands...)
	return root, nil
}
