package evm

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/chain"
)

func TestLogsThatComeLateAreNotLost(t *testing.T) {
	for name, c := range map[string]struct{ receiptsToo, zeroBloom bool }{
		"the receipts have them":       {},
		"so do the receipts":           {receiptsToo: true},
		"so do receipts and the bloom": {receiptsToo: true, zeroBloom: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, late := newProvider(25, every(1, 3)), 5
			p.cut = func(_, _ uint64, logs []object) []object {
				return slices.DeleteFunc(logs, func(l object) bool { return numberOf(l) >= 24 && (late > 0 || !c.receiptsToo) })
			}
			p.override = func(q question) (any, bool) {
				hash, _ := param[Hash](q)
				if q.Method == "eth_getBlockReceipts" && hash == p.chain[24].Hash {
					late--
				}
				young := q.Method == "eth_getTransactionReceipt" || q.Method == "eth_getBlockReceipts" && p.byHash[hash] >= 24
				return nil, c.receiptsToo && late > 0 && young
			}
			if c.zeroBloom {
				p.bloom = func(Block) []Log { return nil }
			}
			requireSync(t, p.config(t, pings), p.want(pings), 10, true)
		})
	}
}

func TestAnswersThatAreCutShortLoseNoLog(t *testing.T) {
	twoFullBlocks := func(n int) (int, int) { return map[int]int{70: 150, 71: 100, 72: 150, 398: 150}[n] + n%3/2, 0 }
	everyThird := func() func(uint64, uint64, []object) []object {
		asked := 0
		return func(_, _ uint64, logs []object) []object {
			if asked++; asked%3 == 0 {
				return []object{}
			}
			return logs
		}
	}
	for name, build := range map[string]func() *provider{
		"to the first blocks":       func() *provider { return newProvider(400, every(25, 1)).cutBy(firstBlocks(10)) },
		"to the last blocks":        func() *provider { return newProvider(400, every(25, 1)).cutBy(lastBlocks(10)) },
		"to many blocks, rare logs": func() *provider { return newProvider(6000, every(700, 1)).cutBy(firstBlocks(500)) },
		"to the first logs":         func() *provider { return newProvider(400, twoFullBlocks).cutBy(firstLogs(100)) },
		"to the last logs":          func() *provider { return newProvider(400, twoFullBlocks).cutBy(lastLogs(100)) },
		"to as many as a block has": func() *provider { return newProvider(400, every(25, 4)).cutBy(firstLogs(4)) },
		"to nothing now and then":   func() *provider { return newProvider(400, every(25, 1)).cutBy(everyThird()) },
		"from the middle of the run": func() *provider {
			started := false
			return newProvider(9000, every(60, 1)).cutBy(func(from, to uint64, logs []object) []object {
				if started = started || to > 2000 && to-from > 100; started {
					return firstBlocks(10)(from, to, logs)
				}
				return logs
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, window int, sparse bool) { build().requireLogs(t, pings, window, sparse) })
		})
	}
}

func (p *provider) cutBy(cut func(from, to uint64, logs []object) []object) *provider {
	p.cut = cut
	return p
}

// limitReplies cuts lists of logs once a reply holds so many, and reports success.
func limitReplies(p *provider, f *fake, limit int) {
	left, inner := limit, p.cut
	p.cut = func(from, to uint64, logs []object) []object {
		if inner != nil {
			logs = inner(from, to, logs)
		}
		logs = logs[:min(len(logs), left)]
		left -= len(logs)
		return logs
	}
	f.send = func(w http.ResponseWriter, _ []question, reply []byte) {
		left = limit
		_, _ = w.Write(reply)
	}
}

func TestAReplyThatIsClosedInTheMiddleOfABlockLosesNoLog(t *testing.T) {
	inEachMode(t, func(t *testing.T, window int, sparse bool) {
		p := newProvider(300, every(1, 6))
		f := serve(t, p.answer)
		limitReplies(p, f, 100)
		requireSync(t, f.config(), p.chain, window, sparse)

		// A second look at both blocks, in the same order, would be closed in the same place.
		p = newProvider(300, func(n int) (int, int) { return map[int]int{1: 1, 100: 7, 120: 8}[n], 0 })
		f = serve(t, p.answer)
		limitReplies(p, f, 10)
		requireSync(t, f.config(), p.chain, window, sparse)
	})
}

func TestAHoleInTheNodesIndexIsFoundByTheBloom(t *testing.T) {
	p := newProvider(400, every(5, 2)).cutBy(func(_, _ uint64, logs []object) []object {
		return slices.DeleteFunc(logs, func(l object) bool { return numberOf(l) == 200 })
	})
	p.requireLogs(t, pings, 4, false)
	p.requireLogs(t, pings, 10_000, true)
}

func TestAnIndexThatFindsNothingIsNoticedWhateverTheBlooms(t *testing.T) {
	inEachMode(t, func(t *testing.T, window int, sparse bool) {
		p := newProvider(300, every(10, 1)).cutBy(firstLogs(0))
		p.bloom = oddBlooms(p.chain)["of earlier blocks"]
		p.requireLogs(t, pings, window, sparse)
	})
}

func TestPrunedReceiptsAreNotTakenForEmptyBlocks(t *testing.T) {
	for name, bloom := range map[string]func(Block) []Log{"blooms": nil, "zero blooms": func(Block) []Log { return nil }} {
		t.Run(name, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, window int, sparse bool) {
				p := newProvider(400, every(25, 1))
				p.prunedBelow, p.bloom = 200, bloom
				cfg, req := p.config(t, pings), chain.Request{Window: window, Sparse: sparse}
				_, err := stream(t, impatient(t, cfg), req)
				var pruned *chain.PrunedError
				require.ErrorAs(t, err, &pruned)
				assert.Equal(t, chain.PrunedError{Slot: 25, Lowest: 176}, *pruned)

				cfg.RPC.URLs = append(cfg.RPC.URLs, serve(t, newProvider(400, every(25, 1)).answer).URL)
				got, err := stream(t, impatient(t, cfg), req)
				require.NoError(t, err)
				requireSameLogs(t, p.chain, got)
			})
		})
	}
}

func TestNullForNoLogsIsBelievedIfTheBloomAgrees(t *testing.T) {
	inEachMode(t, func(t *testing.T, window int, sparse bool) {
		p := newProvider(300, every(25, 1))
		p.cut = func(_, to uint64, logs []object) []object {
			if len(logs) == 0 || to == 300 {
				return nil
			}
			return logs
		}
		p.requireLogs(t, pings, window, sparse)
	})
}

func TestChainsWithOddBloomsSync(t *testing.T) {
	mixed := func(n int) (int, int) { return n % 7 / 5, n % 3 / 2 }
	for name, bloom := range oddBlooms(newProvider(200, mixed).chain) {
		t.Run(name, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, window int, sparse bool) {
				p := newProvider(200, mixed)
				p.bloom = bloom
				p.requireLogs(t, pings, window, sparse)
			})
		})
	}
}

func oddBlooms(b branch) map[string]func(Block) []Log {
	return map[string]func(Block) []Log{
		"zero":              func(Block) []Log { return nil },
		"incomplete":        func(b Block) []Log { return selected(b, []Address{stranger}, nil).Logs },
		"of earlier blocks": func(at Block) []Log { return b[max(at.Number, 3)-3].Logs },
	}
}

func TestLogsAndTransactionsThatHaveNoReceiptAreNoObstacle(t *testing.T) {
	inEachMode(t, func(t *testing.T, window int, sparse bool) {
		p := newProvider(100, every(5, 3))
		p.override = func(q question) (any, bool) {
			if hash, _ := param[Hash](q); q.Method == "eth_getBlockReceipts" {
				receipts := p.receipts(p.chain[p.byHash[hash]])
				return receipts[:min(1, len(receipts))], true
			}
			return nil, q.Method == "eth_getTransactionReceipt"
		}
		p.requireLogs(t, pings, window, sparse)
	})
}

func TestReceiptsThatNumberLogsDifferentlyAddNone(t *testing.T) {
	p := newProvider(20, every(1, 4))
	p.override = func(q question) (any, bool) {
		hash, _ := param[Hash](q)
		receipts := p.receipts(p.chain[p.byHash[hash]])
		for _, receipt := range receipts {
			for i, log := range receipt["logs"].([]object) {
				log["logIndex"] = quantity(i)
			}
		}
		return receipts, q.Method == "eth_getBlockReceipts"
	}
	p.requireLogs(t, pings, 10, false)
}

func TestAThoroughSourceSeesWhatNoOtherCheckCan(t *testing.T) {
	p := newProvider(400, func(n int) (int, int) { return n % 2, 1 })
	p.bloom = oddBlooms(p.chain)["incomplete"]
	p.cut = func(_, _ uint64, logs []object) []object {
		return slices.DeleteFunc(logs, func(l object) bool { return numberOf(l) == 201 })
	}
	for _, turnOn := range []func(*Config){
		func(c *Config) { c.RPC.Thorough = true },
		func(c *Config) { c.RPC.Switches = []string{"logs-by-hash"} },
	} {
		cfg := p.config(t, pings)
		turnOn(&cfg)
		requireSync(t, cfg, p.want(pings), 4, true)
	}
}

func TestAnHonestNodeIsAskedForFewReceipts(t *testing.T) {
	inEachMode(t, func(t *testing.T, window int, sparse bool) {
		p, receipts := newProvider(1000, every(1, 2)), 0
		p.override = func(q question) (any, bool) {
			if q.Method == "eth_getBlockReceipts" {
				receipts++
			}
			return nil, false
		}
		f := serve(t, p.answer)
		requireSync(t, f.config(), p.chain, window, sparse)
		f.locked(func() { assert.Less(t, receipts, 50) })
	})
}

// Whatever a provider cuts, the source ends with the right logs, or stops and says why.
func TestNoCutLosesALog(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		head := rapid.SampledFrom([]int{60, 300, 700, 1500}).Draw(rt, "head")
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(rt, "seed"), 0))
		ours, others := rapid.SampledFrom([]int{2, 10, 40, 200}).Draw(rt, "one in"), rapid.SampledFrom([]int{3, 50, 1 << 30}).Draw(rt, "others")
		p := newProvider(head, func(int) (mine, theirs int) {
			if random.IntN(ours) == 0 {
				mine = 1 + random.IntN(2)*random.IntN(12)
			}
			return mine, max(0, 1-random.IntN(others))
		})
		p.bloom = oddBlooms(p.chain)[rapid.SampledFrom([]string{"standard", "standard", "zero", "incomplete", "of earlier blocks"}).Draw(rt, "bloom")]
		if rapid.IntRange(0, 4).Draw(rt, "method") == 4 {
			p.refuse(refusal{Code: -32004, Message: "not supported"}, calls("eth_getBlockReceipts"))
		}
		f := serve(t, p.answer)
		defer f.Close()
		drawCut(rt, p, f)

		cfg := f.config()
		cfg.Filter, cfg.Start = pings, uint64(rapid.SampledFrom([]int{0, 0, 33}).Draw(rt, "start"))
		req := chain.Request{Window: rapid.SampledFrom([]int{1, 10, 200}).Draw(rt, "window"), Sparse: rapid.IntRange(0, 2).Draw(rt, "mode") < 2}
		got, err := stream(t, impatient(rt, cfg), req)
		want := p.want(pings)[cfg.Start:]
		if err != nil {
			var pruned *chain.PrunedError
			require.ErrorAs(rt, err, &pruned)
			require.Less(rt, pruned.Slot, p.prunedBelow)
			want = want[:pruned.Slot-cfg.Start]
		}
		requireSameLogs(rt, want, got)
	})
}

func drawCut(rt *rapid.T, p *provider, f *fake) {
	size := rapid.SampledFrom([]int{1, 2, 5, 10, 30, 100}).Draw(rt, "size")
	// The provider is honest for so many queries.
	honest, asked := rapid.SampledFrom([]int{0, 0, 2, 5, 10, 25}).Draw(rt, "honest for"), 0
	var cut func(from, to uint64, logs []object) []object
	switch rapid.SampledFrom([]string{"first blocks", "last blocks", "first logs", "last logs", "reply", "empty", "pruned"}).Draw(rt, "cut") {
	case "first blocks":
		cut = firstBlocks(uint64(size))
	case "last blocks":
		cut = lastBlocks(uint64(size))
	case "first logs":
		cut = firstLogs(size)
	case "last logs":
		cut = lastLogs(size)
	case "empty":
		// Unless all answers are empty, no block is hidden twice: two wrong answers among
		// right ones are what the docs say cannot be detected.
		hidden := map[uint64]bool{}
		cut = func(_, _ uint64, logs []object) []object {
			if asked%size != 0 || size > 1 && slices.ContainsFunc(logs, func(l object) bool { return hidden[numberOf(l)] }) {
				return logs
			}
			for _, log := range logs {
				hidden[numberOf(log)] = true
			}
			return []object{}
		}
	case "reply":
		limitReplies(p, f, size)
		return
	case "pruned":
		p.prunedBelow = uint64(rapid.IntRange(0, max(0, len(p.chain)-100)).Draw(rt, "pruned below"))
		return
	}
	p.cut = func(from, to uint64, logs []object) []object {
		if asked++; asked <= honest {
			return logs
		}
		return cut(from, to, logs)
	}
}
