package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
)

// work is the body of a block of the storage cases.
type work struct {
	counts  [][20]byte
	spends  [][36]byte
	outputs []output
	records []record
}

type output struct {
	key   [36]byte
	value [64]byte
}

type record struct {
	key   [32]byte
	value [200]byte
}

// A workload makes the same bodies each time that it is started.
type workload struct {
	name   string
	blocks int
	start  func() (next func() work)
}

var (
	accounts  = workload{"accounts", 5000, counting(400)}
	utxo      = workload{"utxo", 5000, spending}
	appending = workload{"append", 5000, recording}
	sparse    = workload{"sparse", 200_000, counting(4)}
	workloads = []workload{accounts, utxo, appending, sparse}
)

func random() (*rand.ChaCha8, *rand.Rand) {
	bytes := rand.NewChaCha8([32]byte{})
	return bytes, rand.New(bytes)
}

// derive fills a key, whose length is a multiple of 4, with noise that depends on n alone.
func derive(key []byte, n uint64) {
	noise := rand.NewPCG(n, 0)
	for ; len(key) > 0; key = key[4:] {
		binary.BigEndian.PutUint32(key, uint32(noise.Uint64()))
	}
}

func counting(perBlock int) func() func() work {
	return func() func() work {
		_, r := random()
		zipf := rand.NewZipf(r, 1.1, 10, 1<<20-1)
		return func() work {
			counts := make([][20]byte, perBlock)
			for i := range counts {
				derive(counts[i][:], zipf.Uint64())
			}
			return work{counts: counts}
		}
	}
}

func spending() func() work {
	bytes, r := random()
	var made uint32
	var unspent []uint32 // oldest first, but for those moved into a spent one's place
	return func() work {
		w := work{spends: make([][36]byte, min(200, len(unspent))), outputs: make([]output, 250)}
		for s := range w.spends {
			among := len(unspent)
			if r.IntN(10) < 7 {
				among = min(among, 5000)
			}
			i, last := len(unspent)-1-r.IntN(among), len(unspent)-1
			derive(w.spends[s][:], uint64(unspent[i]))
			// An old output's place goes to one that is no longer among the newest.
			if edge := last - 5000; i < edge {
				unspent[i], i = unspent[edge], edge
			}
			unspent[i], unspent = unspent[last], unspent[:last]
		}
		for i := range w.outputs {
			derive(w.outputs[i].key[:], uint64(made))
			_, _ = bytes.Read(w.outputs[i].value[:]) // it never fails
			unspent, made = append(unspent, made), made+1
		}
		return w
	}
}

func recording() func() work {
	bytes, _ := random()
	return func() work {
		records := make([]record, 200)
		for i := range records {
			_, _ = bytes.Read(records[i].key[:]) // it never fails
			_, _ = bytes.Read(records[i].value[:])
		}
		return work{records: records}
	}
}

// events returns a function that makes the workload's chain, a block at a time.
func (w workload) events(ahead uint64) func() chain.Event[work] {
	next := w.start()
	var tip chain.Point
	return func() chain.Event[work] {
		parent := tip
		tip = chain.Point{Slot: parent.Slot + 1, Hash: chain.Hash(fmt.Sprintf("%032d", parent.Slot+1))}
		return chain.Forward(chain.Block[work]{Slot: tip.Slot, Hash: tip.Hash, Body: next()}, parent.Hash, ahead)
	}
}

// chain returns the workload's first n blocks, made before any clock starts.
func (w workload) chain(n int, ahead uint64) []chain.Event[work] {
	next, events := w.events(ahead), make([]chain.Event[work], n)
	for i := range events {
		events[i] = next()
	}
	return events
}

var (
	counters = backend.NewTable("counters", backend.Ordered[[20]byte](), backend.Uint64)
	outputs  = backend.NewTable("outputs", backend.Ordered[[36]byte](), backend.Bytes)
	records  = backend.NewTable("records", backend.Ordered[[32]byte](), backend.Bytes)
)

// worker is the workloads as a user writes them.
var worker = backend.New(backend.Schema{Name: "bench", Version: 1, Tables: backend.Tables(counters, outputs, records)},
	func(tx *backend.Tx, b chain.Block[work]) error {
		for _, key := range b.Body.counts {
			counters.Update(tx, key, func(n uint64) uint64 { return n + 1 })
		}
		for _, key := range b.Body.spends {
			if _, ok := outputs.Get(tx, key); !ok {
				return fmt.Errorf("output %x is not there to spend", key)
			}
			outputs.Delete(tx, key)
		}
		for i := range b.Body.outputs {
			outputs.Put(tx, b.Body.outputs[i].key, b.Body.outputs[i].value[:])
		}
		for i := range b.Body.records {
			records.Put(tx, b.Body.records[i].key, b.Body.records[i].value[:])
		}
		return nil
	})
