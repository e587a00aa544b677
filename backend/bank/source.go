package bank

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
)

// A SourceConfig says what to follow. Only RPC.URLs is required, and Start is
// best left at 0.
type SourceConfig struct {
	cometbft.Config
	// TrustEvents saves the queries that compare balances with the application's.
	TrustEvents bool
	// Log is warned when the application cannot be asked. The default is slog's.
	Log *slog.Logger
}

// NewSource returns the blocks after g, each with the application's own answers
// for the balances and supplies that it changes. It does no I/O.
func NewSource(g *Genesis, cfg SourceConfig) (chain.Source[Block], error) {
	if cfg.Start != 0 && cfg.Start != g.height {
		return nil, fmt.Errorf("the genesis file has the balances before block %d, so the database has to start there: "+
			"to start at another block, use a state that a node has exported at the height before it", g.height)
	}
	cfg.Start = g.height
	blocks, err := cometbft.New(cfg.Config)
	if err != nil {
		return nil, err
	}
	a := &auditor{genesis: g, log: cmp.Or(cfg.Log, slog.Default())}
	return chain.Map(blocks, func(ctx context.Context, b chain.Block[cometbft.Block]) (Block, error) {
		if cfg.TrustEvents {
			return Block{Block: b.Body}, nil
		}
		return a.audit(ctx, b)
	}), nil
}

// An auditor asks the application about each block.
type auditor struct {
	genesis *Genesis
	log     *slog.Logger
	warn    sync.Once
	refused atomic.Bool // the last time that it asked
}

func (a *auditor) audit(ctx context.Context, b chain.Block[cometbft.Block]) (Block, error) {
	block := Block{Block: b.Body}
	c, err := readEvents(b.Body)
	if err != nil {
		return block, nil // the backend refuses the block for the same reason
	}
	if b.Slot == a.genesis.height {
		for _, account := range a.genesis.sample {
			c.add(account, new(big.Int))
		}
	}
	accounts, denoms := c.balances.keys, c.supply.keys
	if len(accounts) == 0 {
		return block, nil
	}

	// Refusals come in long runs, such as for all pruned heights. One question shows the end.
	if a.refused.Load() {
		_, _, err = ask(ctx, b.Point(), nil, denoms[:1])
	}
	if err == nil {
		block.Balances, block.Supply, err = ask(ctx, b.Point(), accounts, denoms)
	}
	if ctx.Err() != nil || errors.As(err, new(*chain.RetryError)) || errors.Is(err, chain.ErrNotReady) {
		return block, cmp.Or(err, ctx.Err())
	}
	a.refused.Store(err != nil)
	if err != nil {
		a.warn.Do(func() {
			a.log.Warn("where the application cannot be asked, balances rest on the events alone", "height", b.Slot, "reason", err)
		})
	}
	return block, nil
}

// ask returns the application's balances and supplies after a block.
func ask(ctx context.Context, at chain.Point, accounts []Account, denoms []string) (balances []Balance, supply []Coin, _ error) {
	var questions []cometbft.Request
	for _, a := range accounts {
		questions = append(questions, cometbft.Request{Path: "/cosmos.bank.v1beta1.Query/Balance", Data: request(a.Address, a.Denom)})
	}
	for _, denom := range denoms {
		questions = append(questions, cometbft.Request{Path: "/cosmos.bank.v1beta1.Query/SupplyOf", Data: request(denom)})
	}
	answers, err := cometbft.QueryMany(ctx, at, questions)
	if err != nil {
		return nil, nil, err
	}
	for i, answer := range answers {
		// Both replies have one field, a Coin, which is a denomination and an amount.
		reply := field(answer, 1)
		coin, err := parseCoin(string(field(reply, 2)), string(field(reply, 1)))
		switch {
		case err != nil:
			return nil, nil, errors.New("its answer is not that of the Cosmos SDK's bank")
		case i < len(accounts):
			balances = append(balances, Balance{accounts[i], coin.Amount})
		default:
			supply = append(supply, Coin{denoms[i-len(accounts)], coin.Amount})
		}
	}
	return balances, supply, nil
}

// request encodes a protobuf message whose fields are strings, numbered from 1.
func request(fields ...string) (message []byte) {
	for i, text := range fields {
		message = protowire.AppendString(protowire.AppendTag(message, protowire.Number(i+1), protowire.BytesType), text)
	}
	return message
}

// field returns a string or a message within a protobuf message, or nil.
func field(message []byte, want protowire.Number) []byte {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			break
		}
		if number == want && kind == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):])
			return value
		}
		message = message[size:]
	}
	return nil
}
