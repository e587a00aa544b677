package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/chainfollow/chainfollow/backend/erc20"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
)

type decoder func(io.Reader, any) error

// The floor runs with the standard library, and with the faster decoder that
// chainfollow uses.
func jsonV1(r io.Reader, v any) error { return json.NewDecoder(r).Decode(v) }
func jsonV2(r io.Reader, v any) error { return jsonv2.UnmarshalRead(r, v) }

// floor is the least that any indexer does: two workers fetch ranges of logs and
// the headers of their blocks, and decode them. It knows the head, checks
// nothing and stores nothing.
func (c tokenChain) floor(node string, decode decoder) side {
	type log struct {
		Address evm.Address `json:"address"`
		Topics  []evm.Word  `json:"topics"`
		Data    evm.Data    `json:"data"`
		Number  string      `json:"blockNumber"`
		Block   evm.Hash    `json:"blockHash"`
		Tx      evm.Hash    `json:"transactionHash"`
		Index   string      `json:"logIndex"`
	}
	type header struct {
		Number string   `json:"number"`
		Hash   evm.Hash `json:"hash"`
		Parent evm.Hash `json:"parentHash"`
		Time   string   `json:"timestamp"`
	}
	return func(ctx context.Context, _ string) (outcome, error) {
		client := &http.Client{Transport: &http.Transport{DisableCompression: true}}
		defer client.CloseIdleConnections()
		var (
			transfers atomic.Int64
			tip       evm.Hash
		)
		began := time.Now()
		workers, ctx := errgroup.WithContext(ctx)
		workers.SetLimit(2)
		for from := 1; from <= c.blocks; from += c.span {
			workers.Go(func() error {
				to := min(from+c.span-1, c.blocks)
				query := map[string]any{"fromBlock": fmt.Sprintf("%#x", from), "toBlock": fmt.Sprintf("%#x", to), "topics": erc20.Filter().Topics}
				ranges, err := askGeth[[]log](ctx, client, decode, node, "eth_getLogs", []any{query})
				if err != nil {
					return err
				}
				var numbers [][]any
				for i, l := range ranges[0] {
					if i == 0 || l.Number != ranges[0][i-1].Number {
						numbers = append(numbers, []any{l.Number, false})
					}
				}
				headers, err := askGeth[header](ctx, client, decode, node, "eth_getBlockByNumber", numbers...)
				if transfers.Add(int64(len(ranges[0]))); err == nil && to == c.blocks {
					tip = headers[len(headers)-1].Hash
				}
				return err
			})
		}
		err := workers.Wait()
		return outcome{tokenState(chain.Hash(tip[:]), int(transfers.Load())), []figure{elapsed("", time.Since(began))}}, err
	}
}

// askGeth sends one batch, with a call for each list of parameters.
func askGeth[T any](ctx context.Context, client *http.Client, decode decoder, node, method string, params ...[]any) ([]T, error) {
	calls := make([]map[string]any, len(params))
	for i := range params {
		calls[i] = map[string]any{"jsonrpc": "2.0", "id": i, "method": method, "params": params[i]}
	}
	body, err := json.Marshal(calls)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, node, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	var replies []struct {
		Result *T `json:"result"`
	}
	if err := decode(resp.Body, &replies); err != nil {
		return nil, err
	}
	results := make([]T, len(params))
	for i := range results {
		if i >= len(replies) || replies[i].Result == nil {
			return nil, fmt.Errorf("the node did not answer call %d of %s", i, method)
		}
		results[i] = *replies[i].Result
	}
	return results, nil
}
