package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/chainfollow/chainfollow/chain"
)

func init() {
	for _, w := range workloads {
		groups["storage/5-memory/"+w.name] = func(ctx context.Context, b *bench) error {
			if !b.full {
				return nil
			}
			n := 10 * w.blocks
			return threeWay(ctx, b.raceOnce, fmt.Sprintf("restore, %s, %d blocks", w.name, n), apart(w, "rocksdb", n), apart(w, "baseline", n), apart(w, "pebble", n), 2)
		}
	}
}

// apart runs a side in a process of its own, whose peak memory is then that side's.
func apart(w workload, name string, blocks int) side {
	return func(ctx context.Context, dir string) (o outcome, err error) {
		self, err := os.Executable()
		if err != nil {
			return o, err
		}
		child := exec.CommandContext(ctx, self, "-alone", fmt.Sprintf("%s/%s/%d", w.name, name, blocks))
		child.Dir, child.Stderr = dir, os.Stderr
		out, err := child.Output()
		if err != nil {
			return o, err
		}
		speed, peak := figure{unit: "blocks/s"}, int64(0)
		_, err = fmt.Sscan(string(out), &o.state, &speed.value, &peak)
		o.figures = []figure{speed, space("peak RSS", peak)}
		return o, err
	}
}

// runAlone makes the blocks as it goes, since they would not fit in memory.
func runAlone(ctx context.Context, spec string) error {
	var workloadName, name string
	var blocks int
	if _, err := fmt.Sscan(strings.ReplaceAll(spec, "/", " "), &workloadName, &name, &blocks); err != nil {
		return fmt.Errorf("-alone %q: %w", spec, err)
	}
	i := slices.IndexFunc(workloads, func(w workload) bool { return w.name == workloadName })
	q := queue(func(yield func([]chain.Event[work]) bool) {
		next := workloads[i].events(deep)
		for left := blocks; left > 0; left -= blocksPerRun {
			run := make([]chain.Event[work], min(left, blocksPerRun))
			for j := range run {
				run[j] = next()
			}
			if !yield(run) {
				return
			}
		}
	})
	run := map[string]side{
		"rocksdb": followed(onRocksDB, q, blocks), "pebble": followed(onPebble, q, blocks), "baseline": stepped(baseline(false), q, false),
	}[name]
	if i < 0 || run == nil {
		return fmt.Errorf("-alone %q names no workload and side", spec)
	}
	o, err := run(ctx, ".")
	if err != nil {
		return err
	}
	peak, err := peakRSS("self")
	if err != nil {
		return err
	}
	fmt.Println(o.state, o.figures[0].value, peak)
	return nil
}

// peakRSS is that of a running process, by its name under /proc.
func peakRSS(process string) (bytes int64, _ error) {
	status, err := os.ReadFile("/proc/" + process + "/status")
	if err != nil {
		return 0, err
	}
	var kib int64
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &kib)
	return kib << 10, err
}
