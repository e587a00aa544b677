package scenario

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chainfollow/chainfollow/internal/harness/steps"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

type command struct {
	engines []store.Engine
	suites  []AnySuite

	engine, url, level string
	dump               bool
}

// Command returns the scenario command, for files that name any of the backends.
// Its flag --engine offers memory and the given engines.
func Command(engines []store.Engine, suites ...AnySuite) *cobra.Command {
	c := &command{engines: append([]store.Engine{memory.Engine()}, engines...), suites: suites}
	var names []string
	for _, b := range suites {
		names = append(names, b.name())
	}
	cmd := &cobra.Command{
		Use:   "scenario FILE...",
		Short: "Test a backend with cases that are written in YAML",
		Long: `Test a backend with cases that are written in YAML.

Each case gets a throw-away database, and ends with a comparison against a clean
restore. A file names one of these backends: ` + strings.Join(names, ", ") + ".",
		RunE: c.run,
	}
	f := cmd.Flags()
	f.StringVar(&c.engine, "engine", "memory", "the `engine` to run on: "+c.engineNames())
	f.StringVar(&c.url, "url", "", "`URL` of an empty database, for a remote engine; it is left empty")
	f.StringVar(&c.level, "log-level", "warn", "the least `level` to log: debug, info, warn or error")
	f.BoolVar(&c.dump, "dump", false, "print each case's final chain: slot, hash and body")
	return cmd
}

func (c *command) engineNames() string {
	var names []string
	for _, e := range c.engines {
		names = append(names, e.Name)
	}
	return strings.Join(names, ", ")
}

// options repeats no value in its errors, since a misplaced one may be a secret.
func (c *command) options(cmd *cobra.Command) (o options, err error) {
	var level slog.Level
	if level.UnmarshalText([]byte(c.level)) != nil {
		return o, errors.New("--log-level must be debug, info, warn or error")
	}
	o.log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
	i := slices.IndexFunc(c.engines, func(e store.Engine) bool { return strings.EqualFold(e.Name, c.engine) })
	if i < 0 {
		return o, fmt.Errorf("--engine must be one of %s", c.engineNames())
	}
	place := steps.Place{Engine: c.engines[i], URL: c.url}
	if cmd.Flags().Changed("engine") || c.url != "" {
		o.place = &place
	}
	return o, place.Validate()
}

// run reads every file before it runs any, and ignores errors of its output, so
// that the exit status is always the verdict.
func (c *command) run(cmd *cobra.Command, paths []string) error {
	if len(paths) == 0 {
		return fmt.Errorf("scenario needs a FILE: see %s --help", cmd.CommandPath())
	}
	o, err := c.options(cmd)
	if err != nil {
		return err
	}
	files := make([]*file, len(paths))
	for i, path := range paths {
		if files[i], err = load(path, c.suites); err != nil {
			return err
		}
	}
	var dump bytes.Buffer
	if c.dump {
		o.dump = &dump
	}
	out, cases, failed := cmd.OutOrStdout(), 0, 0
	for _, f := range files {
		for _, each := range f.TestCases {
			dump.Reset()
			err := f.run(cmd.Context(), each, o)
			if cmd.Context().Err() != nil {
				return cmd.Context().Err()
			}
			title := steps.Printable(f.path) + ": " + nameOf(each)
			if cases++; err == nil {
				fmt.Fprintf(out, "ok    %s\n", title)
			} else {
				failed++
				fmt.Fprintf(out, "FAIL  %s\n%s\n", title, steps.Indent(err.Error()))
			}
			if dump.Len() > 0 {
				fmt.Fprintln(out, steps.Indent(strings.TrimSpace(dump.String())))
			}
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d cases failed", failed, cases)
	}
	return nil
}
