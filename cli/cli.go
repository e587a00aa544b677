// Package cli gives any backend and source a whole command line: follow, status,
// digest, dump, rollback, reset, verify, backup and serve. A main function hands
// [Main] a [Program], which names the engines and indexers that it wants. No
// others are compiled in.
//
// Results go to standard output, and logs and progress to standard error. A
// refusal is one line and exit status 1. SIGINT and SIGTERM end any command
// within two seconds. If that leaves its job unfinished, the exit status is 128 plus
// the signal's number. For serve, and follow without --until, a signal is the normal
// end, and the status is 0.
package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/chainfollow/chainfollow/mirror/sink"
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
	// SQL, if set to mirror.Open, gives follow and verify the flag --sql.
	SQL func(url string) (sink.Mirror, error)
	// Indexers has an [Index] for each kind of chain that it follows.
	Indexers []Indexer
	// Commands are added to the built-in ones. Their context ends on a signal. One
	// that then returns the context's error counts as unfinished, and nil as done.
	Commands []*cobra.Command
}

// grace is how long a command may take to wind up after a signal. To cut it
// short then is as safe as a kill, since every commit is atomic.
const grace = 1700 * time.Millisecond

// Main runs the command that the process's arguments name, and exits.
func Main(p Program) {
	// A closed pipe becomes an error, so that commands clean up after themselves.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, a := untilSignal(), &app{Program: p}
	context.AfterFunc(ctx, func() {
		time.Sleep(grace)
		go p.complain(os.Stderr, errors.New("interrupted before the command had finished")) // may block
		time.Sleep(50 * time.Millisecond)
		os.Exit(a.stoppedStatus(ctx))
	})
	os.Exit(a.execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// Run is [Main] for tests, and for a program that handles signals itself. It
// returns the exit status. The end of ctx counts as SIGINT.
func (p Program) Run(ctx context.Context, args []string, stdout, stderr io.Writer) (status int) {
	return (&app{Program: p}).execute(ctx, args, stdout, stderr)
}

func (a *app) execute(ctx context.Context, args []string, stdout, stderr io.Writer) (status int) {
	if err := a.describeIndexers(); err != nil {
		a.complain(stderr, err)
		return 1
	}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil for the process's own
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	return a.exitStatus(ctx, cmd.Name(), err, stderr)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           a.Name,
		Short:         cmp.Or(a.Short, "Keep a database equal to a blockchain's canonical chain"),
		Version:       a.version(),
		Args:          cobra.ArbitraryArgs,
		RunE:          unknownCommand,
		SilenceErrors: true,
		SilenceUsage:  true,

		SuggestionsMinimumDistance: 2,
	}
	root.SetVersionTemplate(a.versionLine() + "\n")
	root.SetFlagErrorFunc(flagError)
	root.AddCommand(a.follow(), a.status(), a.digest(), a.dump(), a.rollback(), a.reset(), a.verify(), a.backup(), a.serve(), a.versionCommand())
	root.AddCommand(a.Commands...)
	return root
}
