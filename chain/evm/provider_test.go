package evm

import (
	"fmt"
	"math/big"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
)

var (
	stranger = Address{0xbb}
	pings    = Filter{Addresses: []Address{token}, Topics: [][]Word{{ping}}}
)

// A provider is a model of a whole node, with blooms, receipts and filters. Its
// hooks make it go wrong.
type provider struct {
	chain  branch // with the logs of every contract
	byHash map[Hash]int
	// bloom, if set, gives the logs that a header's bloom is made of.
	bloom func(Block) []Log
	// cut, if set, gives what is left of the logs of blocks from one to another.
	cut func(from, to uint64, logs []object) []object
	// override, if set, may answer in the provider's place.
	override func(question) (answer any, ok bool)
	// prunedBelow is the first block whose logs and receipts are not empty lists.
	prunedBelow uint64
}

// newProvider makes a chain up to head, with so many logs of token and of a
// stranger in each block. A transaction has up to two logs.
func newProvider(head int, count func(n int) (ours, others int)) *provider {
	p := &provider{chain: newBranch(head, 1), byHash: map[Hash]int{}}
	for n := range p.chain {
		b := &p.chain[n]
		b.Logs, p.byHash[b.Hash] = nil, n
		ours, others := count(n)
		for i := 0; i < ours+others && n > 0; i++ {
			// All logs of a contract set the same bits, so no bloom tells how many there are.
			log := Log{Address: token, Topics: []Word{ping}, Data: Data{byte(i >> 8), byte(i)}, Index: uint64(i), TxIndex: uint64(i / 2)}
			if log.TxHash = b.Hash; i < others {
				log.Address = stranger
			}
			copy(log.TxHash[:], fmt.Sprintf("%06d", i/2))
			b.Logs = append(b.Logs, log)
		}
	}
	return p
}

// every puts so many logs of token into each block whose number is a multiple of step.
func every(step, logs int) func(int) (int, int) {
	return func(n int) (int, int) {
		if n%step == 0 {
			return logs, 0
		}
		return 0, 0
	}
}

// firstBlocks and the functions after it are ways to cut an answer.
func firstBlocks(n uint64) func(uint64, uint64, []object) []object {
	return func(from, _ uint64, logs []object) []object {
		return slices.DeleteFunc(logs, func(l object) bool { return numberOf(l) >= from+n })
	}
}

func lastBlocks(n uint64) func(uint64, uint64, []object) []object {
	return func(_, to uint64, logs []object) []object {
		return slices.DeleteFunc(logs, func(l object) bool { return numberOf(l)+n <= to })
	}
}

func firstLogs(n int) func(uint64, uint64, []object) []object {
	return func(_, _ uint64, logs []object) []object { return logs[:min(n, len(logs))] }
}

func lastLogs(n int) func(uint64, uint64, []object) []object {
	return func(_, _ uint64, logs []object) []object { return logs[len(logs)-min(n, len(logs)):] }
}

func numberOf(log object) uint64 { return uint64(log["blockNumber"].(quantity)) }

// logsQuestion is the whole parameter of eth_getLogs.
type logsQuestion struct {
	logParams
	Address []Address
	Topics  [][]Word
}

func selected(b Block, addresses []Address, topics [][]Word) Block {
	b.Logs = slices.DeleteFunc(slices.Clone(b.Logs), func(l Log) bool {
		for i, allowed := range topics {
			if len(allowed) > 0 && (i >= len(l.Topics) || !slices.Contains(allowed, l.Topics[i])) {
				return true
			}
		}
		return len(addresses) > 0 && !slices.Contains(addresses, l.Address)
	})
	if len(b.Logs) == 0 {
		b.Logs = nil
	}
	return b
}

// bloomJSON follows the Yellow Paper, and shares no code with the package's blooms.
func bloomJSON(logs []Log) Data {
	bits, seen := new(big.Int), map[string]bool{}
	for _, log := range logs {
		values := [][]byte{log.Address[:]}
		for _, topic := range log.Topics {
			values = append(values, topic[:])
		}
		for _, value := range values {
			if seen[string(value)] {
				continue
			}
			seen[string(value)] = true
			hash := keccak(value)
			for i := 0; i < 6; i += 2 {
				bits.SetBit(bits, int(hash[i]&7)<<8|int(hash[i+1]), 1)
			}
		}
	}
	return bits.FillBytes(make([]byte, 256))
}

func (p *provider) header(b Block) object {
	h, txs, inBloom := headerJSON(b.Header), []Hash{}, b.Logs
	for _, log := range b.Logs {
		txs = append(txs, log.TxHash)
	}
	if p.bloom != nil {
		inBloom = p.bloom(b)
	}
	h["transactions"], h["logsBloom"] = slices.Compact(txs), bloomJSON(inBloom)
	return h
}

func (p *provider) receipts(b Block) []object {
	receipts := []object{}
	for logs := range slices.Chunk(b.Logs, 2) {
		if b.Number >= p.prunedBelow {
			receipts = append(receipts, object{"blockHash": b.Hash, "transactionHash": logs[0].TxHash, "logs": logsJSON(Block{Header: b.Header, Logs: logs})})
		}
	}
	return receipts
}

func (p *provider) logs(q logsQuestion) any {
	from, to := uint64(q.FromBlock), uint64(q.ToBlock)
	if q.BlockHash != nil {
		n, ok := p.byHash[*q.BlockHash]
		if !ok {
			return refusal{Code: -32000, Message: "unknown block"}
		}
		from, to = uint64(n), uint64(n)
	}
	logs := []object{}
	for n := max(from, p.prunedBelow); n <= to && n < uint64(len(p.chain)); n++ {
		logs = append(logs, logsJSON(selected(p.chain[n], q.Address, q.Topics))...)
	}
	if p.cut != nil {
		return p.cut(from, to, logs)
	}
	return logs
}

func (p *provider) answer(q question) any {
	if p.override != nil {
		if answer, ok := p.override(q); ok {
			return answer
		}
	}
	hash, _ := param[Hash](q)
	switch q.Method {
	case "eth_getLogs":
		query, _ := param[logsQuestion](q)
		return p.logs(query)
	case "eth_getBlockReceipts":
		if n, ok := p.byHash[hash]; ok {
			return p.receipts(p.chain[n])
		}
		return nil
	case "eth_getTransactionReceipt":
		for _, b := range p.chain {
			if [26]byte(b.Hash[6:]) != [26]byte(hash[6:]) {
				continue
			}
			for _, receipt := range p.receipts(b) {
				if receipt["transactionHash"] == hash {
					return receipt
				}
			}
		}
		return nil
	}
	answer := p.chain.answer(q)
	if h, ok := answer.(object); ok {
		return p.header(p.chain[h["number"].(quantity)])
	}
	return answer
}

// refuse makes the provider give an error for the questions that match.
func (p *provider) refuse(with refusal, matches func(question) bool) {
	next := p.override
	p.override = func(q question) (any, bool) {
		if matches(q) {
			return with, true
		}
		if next == nil {
			return nil, false
		}
		return next(q)
	}
}

func calls(methods ...string) func(question) bool {
	return func(q question) bool { return slices.Contains(methods, q.Method) }
}

// want returns the chain as a source with the filter must deliver it.
func (p *provider) want(f Filter) (want branch) {
	for _, b := range p.chain {
		want = append(want, selected(b, f.Addresses, f.Topics))
	}
	return want
}

func (p *provider) config(t *testing.T, filter Filter) Config {
	cfg := serve(t, p.answer).config()
	cfg.Filter = filter
	return cfg
}

// impatient is [New] for a source that takes a block for pruned within moments.
func impatient(t require.TestingT, cfg Config) chain.Source[Block] {
	nodes, err := Nodes(cfg)
	require.NoError(t, err)
	for _, n := range nodes {
		n.(*node).patience = 20 * time.Millisecond
	}
	return chain.Poll(cfg.Poll, nodes...)
}

// requireLogs syncs from p, and checks that no log of the filter is lost or made up.
func (p *provider) requireLogs(t *testing.T, filter Filter, window int, sparse bool) {
	t.Helper()
	got, err := stream(t, impatient(t, p.config(t, filter)), chain.Request{Window: window, Sparse: sparse})
	require.NoError(t, err)
	requireSameLogs(t, p.want(filter), got)
}

func requireSameLogs(t require.TestingT, want, got []Block) {
	flat := func(blocks []Block) (logs []string) {
		for _, b := range blocks {
			for _, log := range b.Logs {
				logs = append(logs, fmt.Sprint(b.Number, log))
			}
		}
		return logs
	}
	wantLogs, gotLogs := flat(want), flat(got)
	require.Equal(t, len(wantLogs), len(gotLogs), "the number of logs") //nolint:testifylint // Len would print them all
	require.Equal(t, wantLogs, gotLogs)
}
