package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// A bench is one run of the program.
type bench struct {
	full bool
	runs int
	dir  string
}

// pick returns the size for this run.
func (b *bench) pick(usual, full int) int {
	if b.full {
		return full
	}
	return usual
}

// binary returns the path of the chainfollow command, built once as users build it.
func (b *bench) binary(ctx context.Context) (string, error) {
	path := filepath.Join(b.dir, "chainfollow")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	build := exec.CommandContext(ctx, "go", "build", "-o", path, "./cmd/chainfollow")
	build.Dir = ".."
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build chainfollow: %w: %s", err, out)
	}
	return path, nil
}

// A side does a case's work once, with an empty folder of its own, and times
// what counts of it.
type side func(ctx context.Context, dir string) (outcome, error)

// An outcome is what one side measured. All sides give the same figures in the
// same order.
type outcome struct {
	state   string // what it ended in, which all sides must agree on
	figures []figure
}

// A figure is one measure, and becomes one row.
type figure struct {
	name, unit string
	value      float64
	lessIsMore bool
}

// rate is a figure of n things, such as "blocks", done in a time.
func rate(n int, things string, took time.Duration) figure {
	return figure{unit: things + "/s", value: float64(n) / took.Seconds()}
}

// elapsed is a figure of time. Its name may be empty.
func elapsed(name string, took time.Duration) figure {
	return figure{name: name, unit: "ms", value: took.Seconds() * 1000, lessIsMore: true}
}

// space is a figure of disk or memory.
func space(name string, bytes int64) figure {
	return figure{name: name, unit: "MiB", value: float64(bytes) / (1 << 20), lessIsMore: true}
}

// race runs the sides in turn, again and again, and returns each one's medians.
func (b *bench) race(ctx context.Context, sides ...side) ([]outcome, error) {
	return b.raceFor(ctx, b.runs, sides)
}

// raceOnce is race for a case that is too long to repeat.
func (b *bench) raceOnce(ctx context.Context, sides ...side) ([]outcome, error) {
	return b.raceFor(ctx, 1, sides)
}

func (b *bench) raceFor(ctx context.Context, runs int, sides []side) ([]outcome, error) {
	all := make([][]outcome, len(sides))
	for range runs {
		for i, s := range sides {
			o, err := b.once(ctx, s)
			if err != nil {
				return nil, err
			}
			if all[i] = append(all[i], o); o.state == "" || o.state != all[0][0].state {
				return nil, fmt.Errorf("side %d ended in state %q, and side 1 in %q", i+1, o.state, all[0][0].state)
			}
		}
	}
	medians := make([]outcome, len(sides))
	for i, runs := range all {
		for f := range runs[0].figures {
			slices.SortFunc(runs, func(x, y outcome) int { return cmp.Compare(x.figures[f].value, y.figures[f].value) })
			medians[i].figures = append(medians[i].figures, runs[len(runs)/2].figures[f])
		}
	}
	return medians, nil
}

func (b *bench) once(ctx context.Context, s side) (outcome, error) {
	if err := ctx.Err(); err != nil {
		return outcome{}, err
	}
	dir, err := os.MkdirTemp(b.dir, "side-")
	if err != nil {
		return outcome{}, err
	}
	defer os.RemoveAll(dir)
	runtime.GC() // no side pays for another's garbage
	return s(ctx, dir)
}

// compare races two sides and prints their rows.
func (b *bench) compare(ctx context.Context, name string, ours side, other string, theirs side) error {
	medians, err := b.race(ctx, ours, theirs)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	report(name, medians[0], other, medians[1])
	return nil
}

const rowFormat = "%-58s %19s %19s %-18s %7s\n"

// report prints a row for each figure. A ratio above 1 means that ours is better.
func report(name string, ours outcome, other string, theirs outcome) {
	for i, f := range ours.figures {
		ratio := f.value / theirs.figures[i].value
		if f.lessIsMore {
			ratio = 1 / ratio
		}
		fmt.Printf(rowFormat, strings.TrimSuffix(name+", "+f.name, ", "), f, theirs.figures[i], other, fmt.Sprintf("%.2fx", ratio))
	}
}

func (f figure) String() string {
	if f.value < 100 {
		return fmt.Sprintf("%.2f %s", f.value, f.unit)
	}
	return fmt.Sprintf("%.0f %s", f.value, f.unit)
}
