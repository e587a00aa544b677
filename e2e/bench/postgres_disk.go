package main

import (
	"context"
	"fmt"
	"os/exec"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/chainfollow/chainfollow/store/postgres/pgtest"
)

// raceEngineAndMirror compares the two ways to have a token chain in PostgreSQL.
func raceEngineAndMirror(ctx context.Context, b *bench, c tokenChain, node string) error {
	binary, err := b.binary(ctx)
	if err != nil {
		return err
	}
	// Each side counts the transfers, which on the engine are the third table.
	sync := func(countTransfers string, flags func(server, dir string) []string) side {
		return onNewServer(func(server *pgtest.Server) side {
			return func(ctx context.Context, dir string) (outcome, error) {
				args := append([]string{"follow", "--chain", "evm", "--rpc", node, "--until", "head", "--archive", "off"}, flags(server.URL(), dir)...)
				began := time.Now()
				if out, err := exec.CommandContext(ctx, binary, args...).CombinedOutput(); err != nil {
					return outcome{}, fmt.Errorf("follow: %w: %s", err, out)
				}
				took := elapsed("", time.Since(began))
				transfers, disk, err := countAndMeasure(ctx, server.URL(), countTransfers)
				return outcome{fmt.Sprint(transfers, " transfers"), []figure{took, space("disk", disk)}}, err
			}
		})
	}
	return b.compare(ctx, fmt.Sprintf("follow evm on the PostgreSQL engine, %d blocks", c.blocks),
		sync(`SELECT count(*) FROM chainfollow.state WHERE key >= '\x0003' AND key < '\x0004'`, func(server, _ string) []string { return []string{"--db", server} }),
		"the mirror",
		sync(`SELECT count(*) FROM transfers`, func(server, dir string) []string { return []string{"--db", dir, "--sql", server} }))
}

// countAndMeasure returns a query's number, and the size of the server's tables with their indexes.
func countAndMeasure(ctx context.Context, server, query string) (count, disk int64, err error) {
	conn, err := pgx.Connect(ctx, server)
	if err != nil {
		return 0, 0, err
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, `SELECT (`+query+`), sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables`).Scan(&count, &disk)
	return count, disk, err
}
