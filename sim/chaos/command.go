package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

// A Mode is a kind of seeded run, for [Command]. Run returns a summary.
type Mode struct {
	Name string
	// Help is a line for --help.
	Help string
	Run  func(context.Context, Config) (string, error)
}

// Command returns the chaos command, with the mode sim for w, the mode live, and
// any more, such as that of package process.
func Command[B any](w Workload[B], more ...Mode) *cobra.Command {
	c := &command{modes: append([]Mode{{
		Name: "sim",
		Help: fmt.Sprintf("followers in memory, on virtual time (%d nodes, %d steps)", defaultNodes, defaultSteps),
		Run: func(ctx context.Context, c Config) (string, error) {
			report, err := Sim(ctx, w, c)
			return report.String(), err
		},
	}}, more...)}
	c.modes = append(c.modes, Mode{Name: liveMode, Help: "watch real followers or CometBFT nodes, and change nothing (60 steps)"})

	var names []string
	help := "Test followers under faults that persist and pile up. The modes, with their defaults:\n"
	for _, m := range c.modes {
		names, help = append(names, m.Name), help+fmt.Sprintf("\n  %-8s %s", m.Name, m.Help)
	}
	c.choices = strings.Join(names, ", ")
	cmd := &cobra.Command{
		Use:     "chaos",
		Short:   "Test followers under faults that persist and pile up",
		Long:    help + "\n\nA failure names its check, and prints the command that replays it.",
		Example: "  chaos --iterations 100\n  chaos --seed 7 --nodes 300 --steps 1000\n  chaos --mode live --endpoint http://localhost:26657 --endpoint http://localhost:8080",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // not repeated, as it may be a URL with a key
				return errors.New("chaos takes only flags: put --endpoint before each URL")
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	f := cmd.Flags()
	f.StringVar(&c.mode, "mode", "sim", "`kind` of run: "+c.choices)
	f.Uint64Var(&c.Seed, "seed", 0, "`number` that picks the first run (default: a random one)")
	f.IntVar(&c.Nodes, "nodes", 0, fmt.Sprintf("`number` of followers, or of validators for lifecycle, up to %d", MaxNodes))
	f.IntVar(&c.Steps, "steps", 0, "`number` of steps in a run")
	f.IntVar(&c.iterations, "iterations", 1, "`number` of runs, each with the next seed")
	f.BoolVar(&c.verbose, "verbose", false, "print the event log")
	f.StringArrayVar(&c.live.Endpoints, "endpoint", nil, "live: `URL` of a follower's API or a CometBFT node; may be repeated")
	f.DurationVar(&c.live.Interval, "interval", 0, "live: pause between two steps (default 1s)")
	f.IntVar(&c.live.Reachable, "reachable", 0, "live: `number` of endpoints that must answer (default: more than two thirds)")
	_ = cmd.RegisterFlagCompletionFunc("mode", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return cmd
}

const liveMode = "live"

type command struct {
	Config
	modes         []Mode
	mode, choices string
	iterations    int
	verbose       bool
	live          LiveConfig
}

func (c *command) check(given func(flag string) bool) (Mode, error) {
	i := slices.IndexFunc(c.modes, func(m Mode) bool { return strings.EqualFold(m.Name, c.mode) })
	if i < 0 {
		return Mode{}, fmt.Errorf("--mode is one of %s", c.choices)
	}
	mode, misplaced := c.modes[i], []string{"endpoint", "interval", "reachable"}
	if mode.Name == liveMode {
		misplaced = []string{"seed", "nodes"}
	}
	if i := slices.IndexFunc(misplaced, given); i >= 0 {
		return mode, fmt.Errorf("--%s is not for --mode %s: leave one of them out", misplaced[i], mode.Name)
	}
	for _, count := range []struct {
		flag string
		n    int
	}{{"nodes", c.Nodes}, {"steps", c.Steps}, {"iterations", c.iterations}, {"reachable", c.live.Reachable}} {
		if given(count.flag) && count.n < 1 {
			return mode, fmt.Errorf("--%s is 1 or more", count.flag)
		}
	}
	if mode.Name == liveMode && !given("endpoint") {
		return mode, errors.New("give the URL of each follower or node to watch with --endpoint")
	}
	return mode, nil
}

func (c *command) run(cmd *cobra.Command) error {
	mode, err := c.check(cmd.Flags().Changed)
	if err != nil {
		return err
	}
	if !cmd.Flags().Changed("seed") {
		c.Seed = uint64(rand.Uint32())
	}
	if c.verbose {
		c.Log = cmd.OutOrStdout()
	}
	c.live.Steps, c.live.Log = c.Steps, c.Log
	for range c.iterations {
		summary, err := c.once(cmd, mode)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), summary); err != nil {
			return err
		}
		c.Seed++
	}
	return nil
}

func (c *command) once(cmd *cobra.Command, mode Mode) (string, error) {
	if mode.Name == liveMode {
		return Live(cmd.Context(), c.live)
	}
	summary, err := mode.Run(cmd.Context(), c.Config)
	failure, failed := errors.AsType[*CheckError](err)
	if !failed {
		return fmt.Sprintf("seed %d passes: %s", c.Seed, summary), err
	}
	replay := fmt.Sprintf("%s --mode %s --seed %d", cmd.CommandPath(), mode.Name, c.Seed)
	for _, size := range []string{"nodes", "steps"} {
		if cmd.Flags().Changed(size) {
			replay += fmt.Sprintf(" --%s %s", size, cmd.Flag(size).Value)
		}
	}
	// An error is one line, and a failure may have a table of rows.
	fmt.Fprintf(cmd.OutOrStdout(), "seed %d: %s\n", c.Seed, steps.PrintableLines(err.Error()))
	return "", fmt.Errorf("the %s check failed; replay it with: %s --verbose", failure.Check, replay)
}
