package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/mirror/sink"
	"github.com/chainfollow/chainfollow/store"
)

// An app is one run of a Program.
type app struct {
	Program
	indexers indexers
	ownFlags *pflag.FlagSet // of all the indexers
	// endless says that the command has no job to finish: a signal is how it ends.
	endless atomic.Bool

	// What every command on a database has, once it runs.
	db      string
	flags   *pflag.FlagSet
	stdout  io.Writer
	console *console
	log     *slog.Logger

	// The flags of the commands that have a source.
	kind, backend string
	node          nodeFlags

	sql    string      // the flag
	mirror sink.Mirror // nil without it
}

// onDatabase completes a command that has --db, logs, and takes flags from the
// environment. In its example, $0 stands for the program.
func (a *app) onDatabase(cmd *cobra.Command, run func(ctx context.Context, args []string) error) *cobra.Command {
	level, format := "info", "text"
	cmd.Flags().StringVar(&a.db, "db", "", "the database's `location`: a folder, or a server's URL")
	choiceFlag(cmd, &level, "log-level", "the least `level` to log", "debug", "info", "warn", "error")
	choiceFlag(cmd, &format, "log-format", "the `format` of logs", "text", "json")
	_ = cmd.MarkFlagDirname("db") // the flag exists
	cmd.Example = strings.ReplaceAll(cmd.Example, "$0", a.Name)
	cmd.Long = strings.TrimSpace(cmd.Short+".\n\n"+cmd.Long) + "\n\nFlags also come from the environment, such as --db from " + a.variable("db") + "."
	if cmd.Args == nil {
		cmd.Args, cmd.ValidArgsFunction = arguments(), cobra.NoFileCompletions
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.flags, a.stdout = cmd.Flags(), results{cmd.OutOrStdout()}
		if err := a.readEnvironment(); err != nil {
			return err
		}
		if a.db == "" {
			return fmt.Errorf("name the database with --db or %s", a.variable("db"))
		}
		a.console = newConsole(cmd.ErrOrStderr(), format == "text")
		a.log = newLogger(a.console, level, format)
		return run(store.WithLog(cmd.Context(), a.log), args)
	}
	return cmd
}

// withSource adds the flags of a command that talks to the chain.
func (a *app) withSource(cmd *cobra.Command) {
	a.ownFlags.VisitAll(cmd.Flags().AddFlag)
	if slices.ContainsFunc(a.indexers, func(x indexer) bool { return x.rpc }) {
		a.node.declare(cmd.Flags())
	}
}

// newJob makes the backend of a database, or of a new one if stored is zero. Its
// source is to start at the given slot.
func (a *app) newJob(stored follower.Identity, start uint64) (job, error) {
	if stored.Chain != (chain.Identity{}) {
		if a.kind != "" && a.kind != stored.Chain.Kind {
			return nil, contradiction("chain", fmt.Sprintf("follows a chain of kind %q", stored.Chain.Kind))
		}
		stored.Chain.Start = start
	}
	setup := Setup{From: start, Stored: stored, Given: a.flags.Changed, Log: a.log}
	x, err := a.choose(setup)
	if err != nil {
		return nil, err
	}
	if setup.RPC, err = a.node.rpc(); err != nil {
		return nil, err
	}
	if err := checkSwitches(setup.RPC, cmp.Or(x.chain, stored.Chain.Kind)); err != nil {
		return nil, err
	}
	return x.build(setup)
}

// connect is newJob for a command that needs the source.
func (a *app) connect(stored follower.Identity, start uint64) (job, error) {
	j, err := a.newJob(stored, start)
	if err != nil {
		return nil, err
	}
	return j, j.makeSource()
}

func otherKind(flag, flagKind, kind string) error {
	return fmt.Errorf("--%s is for chains of kind %s, not %s: leave it out", flag, flagKind, kind)
}

func contradiction(flag, fact string) error {
	return fmt.Errorf("--%s contradicts the database, which %s: leave the flag out, or name a new database", flag, fact)
}
