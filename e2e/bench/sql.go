package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/e2e/internal/gethnode"
	"github.com/chainfollow/chainfollow/store/postgres/pgtest"
)

func init() { groups["evm/sql"] = raceInPostgreSQL }

// raceInPostgreSQL times first syncs, and then the mirror at the head.
func raceInPostgreSQL(ctx context.Context, b *bench) error {
	c := denseChain(2000)
	binary, err := b.binary(ctx)
	if err != nil {
		return err
	}
	node, err := c.startNode()
	if err != nil {
		return err
	}
	defer node.Close()
	if err := raceSQL(ctx, b, c, node.URL()); err != nil {
		return err
	}
	if err := raceEngineAndMirror(ctx, b, c, node.URL()); err != nil {
		return err
	}
	delays, err := b.once(ctx, onNewServer(func(server *pgtest.Server) side { return mirrorAtHead(binary, node, server.URL(), c.txs()[:200]) }))
	if err != nil {
		return err
	}
	target := elapsed("", 50*time.Millisecond)
	report("from a commit at the head to SQL's", delays, "the target", outcome{figures: []figure{target, target}})
	return nil
}

// raceSQL times a first sync with --sql against the floor.
func raceSQL(ctx context.Context, b *bench, c tokenChain, node string) error {
	binary, err := b.binary(ctx)
	if err != nil {
		return err
	}
	medians, err := b.race(ctx, onNewServer(func(server *pgtest.Server) side { return mirrorEVM(binary, node, server.URL()) }),
		c.floor(node, jsonV1), followEVM(binary, node))
	if err != nil {
		return err
	}
	report(fmt.Sprintf("follow evm --sql, %d blocks, 100 logs in each", c.blocks), medians[0], "fetch and decode", medians[1])
	report("", medians[0], "without --sql", medians[2])
	return nil
}

// mirrorEVM is followEVM, with the state that SQL has.
func mirrorEVM(binary, node, sql string) side {
	return func(ctx context.Context, dir string) (outcome, error) {
		o, err := followEVM(binary, node, "--sql", sql)(ctx, dir)
		if err != nil {
			return o, err
		}
		conn, err := pgx.Connect(ctx, sql)
		if err != nil {
			return o, err
		}
		defer conn.Close(ctx)
		var tip []byte
		var transfers int
		err = conn.QueryRow(ctx, `SELECT decode(hash, 'hex'), (SELECT count(*) FROM transfers) FROM chainfollow_block`).Scan(&tip, &transfers)
		o.state = tokenState(chain.Hash(tip), transfers)
		return o, err
	}
}

// mirrorAtHead adds blocks one by one, and takes each one's delay from the follower's metrics.
func mirrorAtHead(binary string, node *gethnode.Node, sql string, blocks [][]gethnode.Tx) side {
	return func(ctx context.Context, dir string) (outcome, error) {
		ctx, stop := context.WithTimeout(ctx, 10*time.Minute)
		defer stop()
		cmd := exec.CommandContext(ctx, binary, "follow", "--chain", "evm", "--rpc", node.URL(), "--db", filepath.Join(dir, "db"),
			"--sql", sql, "--listen", "0", "--poll-interval", "20ms")
		stdout, err := cmd.StdoutPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			return outcome{}, err
		}
		defer func() {
			stop()
			_ = cmd.Wait() // it has been killed
		}()
		address, err := bufio.NewReader(stdout).ReadString('\n')
		if err != nil {
			return outcome{}, err
		}
		address = strings.TrimSpace(address) + "/metrics"
		before, err := delayAtHead(ctx, address, node)
		var delays []time.Duration
		for i := 0; i < len(blocks) && err == nil; i++ {
			if err := node.Grow(blocks[i]); err != nil {
				return outcome{}, err
			}
			var after time.Duration
			after, err = delayAtHead(ctx, address, node)
			delays, before = append(delays, after-before), after
		}
		if err != nil {
			return outcome{}, err
		}
		slices.Sort(delays)
		return outcome{figures: []figure{elapsed("p50", delays[len(delays)/2]), elapsed("p99", delays[len(delays)*99/100])}}, nil
	}
}

var delaySum = regexp.MustCompile(`\nchainfollow_sql_delay_seconds_sum (\S+)`)

// delayAtHead waits until the mirror is at the node's head, and returns its delay so far.
func delayAtHead(ctx context.Context, metrics string, node *gethnode.Node) (time.Duration, error) {
	head, _ := node.Head()
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		reply, err := http.Get(metrics)
		if err != nil {
			return 0, err
		}
		body, err := io.ReadAll(reply.Body)
		reply.Body.Close()
		if err != nil {
			return 0, err
		}
		if strings.Contains(string(body), fmt.Sprintf("\nchainfollow_sql_tip_slot %d\n", head)) {
			seconds, err := strconv.ParseFloat(string(delaySum.FindSubmatch(body)[1]), 64)
			return time.Duration(seconds * float64(time.Second)), err
		}
	}
	return 0, ctx.Err()
}
