// Bench prints the table of docs/performance.md. Each row is a ratio from one
// run on one machine: the sides take turns, and must end in the same state.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"slices"
)

// groups holds the cases by name. Each file adds its own.
var groups = map[string]func(context.Context, *bench) error{}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	var b bench
	flag.BoolVar(&b.full, "full", false, "use the full sizes, and add the runs at ten times the size")
	flag.IntVar(&b.runs, "runs", 5, "how often each side runs")
	only := flag.String("run", "", "run only the groups that match this regular expression")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this file")
	alone := flag.String("alone", "", "run one side of a memory case, as `WORKLOAD/SIDE/BLOCKS`, in the current folder")
	flag.Parse()
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	if b.runs < 1 {
		return fmt.Errorf("-runs is %d, and must be at least 1", b.runs)
	}
	if b.dir, err = os.MkdirTemp("", "chainfollow-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if *profile != "" {
		out, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer out.Close()
		if err := pprof.StartCPUProfile(out); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if *alone != "" {
		return runAlone(ctx, *alone)
	}
	fmt.Printf(rowFormat, "case", "ours", "other", "", "ratio")
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		if !wanted.MatchString(name) {
			continue
		}
		if err := groups[name](ctx, &b); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
