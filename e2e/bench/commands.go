package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

func init() {
	groups["commands/tokens"] = atBothSizes(raceCommands)
	groups["commands/indexes"] = atBothSizes(raceIndexes)
	groups["commands/verify"] = func(ctx context.Context, b *bench) error {
		return raceVerify(ctx, b, tokenChain{blocks: b.pick(200, 2000), every: 1, logs: transfersPerBlock})
	}
}

// A market runs a program, usually the one in the folder market, on a chain of so many blocks.
type market struct {
	binary string
	blocks int
	// race runs its sides only once at the larger size.
	race func(context.Context, ...side) ([]outcome, error)
}

const transfersPerBlock = 100

// atBothSizes gives a group a chain of 200,000 transfers, and in a full run one of 2 million.
func atBothSizes(group func(_ context.Context, m market, dir string) error) func(context.Context, *bench) error {
	return func(ctx context.Context, b *bench) error {
		binary := filepath.Join(b.dir, "market")
		if out, err := exec.CommandContext(ctx, "go", "build", "-o", binary, "./bench/market").CombinedOutput(); err != nil {
			return fmt.Errorf("build market: %w: %s", err, out)
		}
		sizes := []market{{binary, 2000, b.race}, {binary, 20_000, b.raceOnce}}
		for _, m := range sizes[:b.pick(1, 2)] {
			if _, err := b.once(ctx, func(ctx context.Context, dir string) (outcome, error) { return outcome{}, group(ctx, m, dir) }); err != nil {
				return err
			}
		}
		return nil
	}
}

// run times a command from its start to its exit. With a nil out, its results go to /dev/null.
func (m market) run(ctx context.Context, out io.Writer, args ...string) (time.Duration, error) {
	var log bytes.Buffer
	cmd := exec.CommandContext(ctx, m.binary, args...)
	cmd.Stdout, cmd.Stderr = out, &log
	began := time.Now()
	if err := cmd.Run(); err != nil {
		return 0, fmt.Errorf("%s %s: %w: %s", filepath.Base(m.binary), args[0], err, &log)
	}
	return time.Since(began), nil
}

// timed runs a command, and takes the digest of db for the state that it ended in.
func (m market) timed(ctx context.Context, db string, args ...string) (outcome, error) {
	took, err := m.run(ctx, nil, args...)
	if err != nil {
		return outcome{}, err
	}
	var digest bytes.Buffer
	_, err = m.run(ctx, &digest, "digest", "--db", db)
	return outcome{digest.String(), []figure{elapsed("", took)}}, err
}

// reading is a command that only reads db.
func (m market) reading(db string, args ...string) side {
	return func(ctx context.Context, _ string) (outcome, error) {
		return m.timed(ctx, db, append(args, "--db", db)...)
	}
}

func (m market) sync(ctx context.Context, db, backend string) (outcome, error) {
	return m.timed(ctx, db, "follow", "--db", db, "--backend", backend, "--blocks", strconv.Itoa(m.blocks), "--until", "head")
}

// syncing is a first sync into the side's own folder.
func (m market) syncing(backend string) side {
	return func(ctx context.Context, dir string) (outcome, error) { return m.sync(ctx, dir, backend) }
}

// A lineCount is a writer that counts lines.
type lineCount int

func (n *lineCount) Write(text []byte) (int, error) {
	*n += lineCount(bytes.Count(text, []byte("\n")))
	return len(text), nil
}

// dumping is a dump that must have a line for each transfer. Its reader is this process.
func (m market) dumping(db string, args ...string) side {
	return func(ctx context.Context, _ string) (outcome, error) {
		var lines lineCount
		took, err := m.run(ctx, &lines, append([]string{"dump", "--db", db}, args...)...)
		if want := m.blocks * transfersPerBlock; err == nil && int(lines) != want {
			err = fmt.Errorf("dump printed %d lines, and not %d", lines, want)
		}
		return outcome{fmt.Sprint(lines), []figure{elapsed("", took)}}, err
	}
}

// raceCommands compares dump and backup with digest, which reads every row and no more, and
// verify with the sync that it repeats.
func raceCommands(ctx context.Context, m market, db string) error {
	if _, err := m.sync(ctx, db, "erc20"); err != nil {
		return err
	}
	if _, err := m.dumping(db, "transfers")(ctx, ""); err != nil {
		return err
	}
	backup := func(ctx context.Context, dir string) (outcome, error) {
		return m.timed(ctx, dir, "backup", "--db", db, dir)
	}
	medians, err := m.race(ctx, m.reading(db, "digest"), m.reading(db, "dump", "transfers"), backup,
		m.syncing("erc20"), m.reading(db, "verify", "--blocks", strconv.Itoa(m.blocks)))
	if err != nil {
		return err
	}
	report(fmt.Sprintf("dump of %d transfers", m.blocks*transfersPerBlock), medians[1], "digest", medians[0])
	report("  backup", medians[2], "digest", medians[0])
	report("  verify", medians[4], "a first sync", medians[3])
	return nil
}

// raceIndexes compares indexes with tables that are kept by hand, and reading through an
// index with reading in key order.
func raceIndexes(ctx context.Context, m market, db string) error {
	medians, err := m.race(ctx, m.syncing("indexed"), m.syncing("by-hand"))
	if err != nil {
		return err
	}
	report(fmt.Sprintf("sync of %d trades with two indexes", m.blocks*transfersPerBlock), medians[0], "tables by hand", medians[1])
	if _, err := m.sync(ctx, db, "indexed"); err != nil {
		return err
	}
	if medians, err = m.race(ctx, m.dumping(db, "trades", "--index", "by_buyer"), m.dumping(db, "trades")); err != nil {
		return err
	}
	report("  dump --index", medians[0], "in key order", medians[1])
	return raceRequests(ctx, m, db)
}

// raceVerify is on a real node, which verify asks for each block's receipts.
func raceVerify(ctx context.Context, b *bench, c tokenChain) error {
	binary, err := b.binary(ctx)
	if err != nil {
		return err
	}
	node, err := c.startNode()
	if err != nil {
		return err
	}
	defer node.Close()
	m, db := market{binary: binary}, filepath.Join(b.dir, "verified")
	sync := func(ctx context.Context, dir string) (outcome, error) {
		return m.timed(ctx, dir, "follow", "--db", dir, "--chain", "evm", "--rpc", node.URL(), "--until", "head")
	}
	if _, err := sync(ctx, db); err != nil {
		return err
	}
	name := fmt.Sprintf("verify of %d blocks, from geth", c.blocks)
	return b.compare(ctx, name, m.reading(db, "verify", "--rpc", node.URL()), "a first sync", sync)
}
