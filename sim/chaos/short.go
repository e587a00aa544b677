package chaos

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
)

// The poller cannot see that a body is incomplete: that is for the source to find out.
// So an endpoint with the fault Shorten is an EVM provider, and its blocks are fetched by
// the real EVM source. Each block has one transaction for each of its logs.

// logsIn returns how many logs a block has.
func logsIn(b *block) int { return int(b.Hash[0] % 4) }

// A provider answers JSON-RPC from a branch, in memory. It cuts its answers to
// eth_getLogs without saying so, in the way that size picks.
type provider struct {
	branch
	size uint8
	cut  bool // it has left a log out
}

// fetch has the EVM source fetch a span. A block that arrives with fewer logs than it has
// is replaced by a copy, which no check takes for the block itself.
func (p *provider) fetch(span chain.Span) reply {
	ctx := context.Background()
	// A new node remembers nothing, so the real clock has no effect on it.
	nodes, err := evm.Nodes(evm.Config{RPC: chain.RPC{URLs: []string{"http://provider.invalid"}, Transport: p}})
	if err != nil {
		return reply{err: err}
	}
	if _, err := nodes[0].Status(ctx); err != nil {
		return reply{err: err}
	}
	run, err := nodes[0].Fetch(ctx, span)
	if err != nil { // it has caught the provider, and now asks in another way
		run, err = nodes[0].Fetch(ctx, span)
	}
	r := reply{err: err, run: chain.Run[*block]{Through: run.Through}}
	for _, got := range run.Blocks {
		b := p.from(got.Slot)[0]
		if len(got.Body.Logs) != logsIn(b) {
			b = new(*b)
		}
		r.run.Blocks = append(r.run.Blocks, chain.Fetched[*block]{Header: b.Header, Body: b})
	}
	return r
}

type rpcCall struct {
	ID     int
	Method string
	Params []json.RawMessage
}

// RoundTrip answers one call or a batch.
func (p *provider) RoundTrip(request *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	if body[0] != '[' {
		body = slices.Concat([]byte("["), body, []byte("]"))
	}
	var calls []rpcCall
	if err := json.Unmarshal(body, &calls); err != nil {
		return nil, err
	}
	var answers []json.RawMessage
	for _, c := range calls {
		answers = append(answers, fmt.Appendf(nil, `{"id":%d,%s}`, c.ID, p.answer(c)))
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(list(answers)))}, nil
}

// answer returns the result or the error of a call, as a member of a JSON object.
func (p *provider) answer(c rpcCall) string {
	var (
		name  string
		query struct{ BlockHash, FromBlock, ToBlock string }
	)
	_, _ = json.Unmarshal(c.Params[0], &name), json.Unmarshal(c.Params[0], &query) // it is one of the two
	blocks := p.between(cmp.Or(name, query.BlockHash, query.FromBlock), cmp.Or(name, query.BlockHash, query.ToBlock))
	var items []json.RawMessage
	switch {
	case c.Method == "eth_getLogs":
		items = p.shortLogs(blocks)
	case len(blocks) == 0 && number(name) < p.tip().Slot:
		return `"error":{"code":12,"message":"requested epoch was a null round"}`
	case len(blocks) == 0:
		return `"result":null`
	case c.Method == "eth_getBlockByNumber":
		return `"result":` + headerJSON(blocks[0])
	default:
		for i := range logsIn(blocks[0]) {
			items = append(items, fmt.Appendf(nil, `{"blockHash":"0x%s","transactionHash":%s,"logs":[%s]}`,
				blocks[0].Hash, txJSON(blocks[0], i), logJSON(blocks[0], i)))
		}
	}
	return `"result":` + string(list(items))
}

// between returns the blocks from one to another, each named by number, hash or tag.
func (p *provider) between(first, last string) []*block {
	if hash, err := chain.ParseHash(first); err == nil && len(hash) == len(evm.Hash{}) {
		i := slices.IndexFunc(p.branch, func(b *block) bool { return b.Hash == hash })
		return p.branch[max(i, 0) : i+1]
	}
	if first == "latest" || first == "finalized" {
		return p.branch[len(p.branch)-1:]
	}
	blocks := p.from(number(first))
	return blocks[:len(blocks)-len(p.from(number(last)+1))]
}

func number(text string) uint64 {
	n, _ := strconv.ParseUint(text, 0, 64) // the source sends no other
	return n
}

// shortLogs keeps the first few logs, or those of the first few blocks, or none of the
// newest block's.
func (p *provider) shortLogs(blocks []*block) (logs []json.RawMessage) {
	limit := 1 + int(p.size/3%3)
	for nth, b := range blocks {
		for i := range logsIn(b) {
			if [...]bool{len(logs) < limit, nth < limit && b != p.tip(), b != p.tip()}[p.size%3] {
				logs = append(logs, logJSON(b, i))
			} else {
				p.cut = true
			}
		}
	}
	return logs
}

func list(items []json.RawMessage) []byte {
	text, _ := json.Marshal(append([]json.RawMessage{}, items...)) // they are valid
	return text
}

func txJSON(b *block, i int) json.RawMessage { return fmt.Appendf(nil, `"0x%.62s%02x"`, b.Hash, i) }

func headerJSON(b *block) string {
	var txs []json.RawMessage
	for i := range logsIn(b) {
		txs = append(txs, txJSON(b, i))
	}
	return fmt.Sprintf(`{"number":"%#x","hash":"0x%s","parentHash":"0x%064s","timestamp":"0x1","gasUsed":"%#x","transactions":%s}`,
		b.Slot, b.Hash, b.Parent, len(txs), list(txs))
}

func logJSON(b *block, i int) json.RawMessage {
	return fmt.Appendf(nil, `{"address":"%s","topics":[],"data":"0x%02x","blockNumber":"%#x","blockHash":"0x%s",`+
		`"transactionHash":%s,"transactionIndex":"%#x","logIndex":"%#x"}`, evm.Address{}, i, b.Slot, b.Hash, txJSON(b, i), i, i)
}
