package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"time"
)

// raceRequests compares what the page asks of serve with a page of rows in key order. Each
// request for rows starts at a random key, or reads at a point that no other has, as the
// server would have cached that.
func raceRequests(ctx context.Context, m market, db string) error {
	serve := exec.CommandContext(ctx, m.binary, "serve", "--db", db, "--listen", "0", "--log-level", "warn")
	serve.Stderr = os.Stderr
	out, err := serve.StdoutPipe()
	if err != nil {
		return err
	}
	if err := serve.Start(); err != nil {
		return err
	}
	defer func() {
		_ = serve.Process.Kill() // it has only read
		_ = serve.Wait()
	}()
	var server string
	if _, err := fmt.Fscan(bufio.NewReader(out), &server); err != nil {
		return fmt.Errorf("serve printed no URL: %w", err)
	}

	random := rand.New(rand.NewPCG(1, 2))
	// below gives each request one more confirmation than the last.
	below := func(depth int) func() string {
		return func() string {
			depth++
			return fmt.Sprint("/tables/volumes/rows?confirmations=", depth)
		}
	}
	cases := []struct {
		name     string
		requests int
		path     func() string
	}{
		{"", 200, func() string { return fmt.Sprint("/tables/trades/rows?from=", random.IntN(m.blocks-1)) }},
		{"by an index", 200, func() string {
			return fmt.Sprintf("/tables/trades/rows?index=by_buyer&from=%04x%036x", random.IntN(0xf000), 0)
		}},
		{"the top of an index that keeps changing", 200, func() string { return "/tables/volumes/rows?index=by_size&reverse=true" }},
		{"its bottom", 20, func() string { return "/tables/volumes/rows?index=by_size" }},
		{"some 10 blocks back", 3, below(5)},
		{"some 900 blocks back", 3, below(900)},
	}
	var sides []side
	for _, c := range cases {
		sides = append(sides, pages(server, c.requests, c.path))
	}
	medians, err := m.race(ctx, sides...)
	if err != nil {
		return err
	}
	for i, c := range cases[1:] {
		report("  API, 100 rows, "+c.name, medians[i+1], "in key order", medians[0])
	}
	return nil
}

// pages asks for full pages one after another, and gives the median time.
func pages(server string, requests int, path func() string) side {
	return func(ctx context.Context, _ string) (outcome, error) {
		took := make([]time.Duration, requests)
		for i := range took {
			began := time.Now()
			page, err := fetch(ctx, server+path())
			if took[i] = time.Since(began); err != nil {
				return outcome{}, err
			}
			if bytes.Count(page, []byte(`{"key":`)) != 100 {
				return outcome{}, fmt.Errorf("the reply is no page of 100 rows: %.200s", page)
			}
		}
		slices.Sort(took)
		return outcome{"100 rows", []figure{elapsed("", took[requests/2])}}, nil
	}
}

func fetch(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	return io.ReadAll(reply.Body)
}
