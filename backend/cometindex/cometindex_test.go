package cometindex

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

func newTx(bytes string, events ...cometbft.Event) cometbft.Tx {
	hash := sha256.Sum256([]byte(bytes))
	return cometbft.Tx{Hash: chain.Hash(hash[:]), Bytes: []byte(bytes), Result: cometbft.Result{Events: events}}
}

func event(eventType, key, value string) cometbft.Event {
	return cometbft.Event{Type: eventType, Attributes: []cometbft.Attribute{{Key: key, Value: value}}}
}

func point(height uint64) chain.Point {
	return chain.Point{Slot: height, Hash: chain.Hash(fmt.Sprint("block", height))}
}

// An index is a runner that has followed blocks from height 1.
type index struct {
	*follower.Runner[cometbft.Block]
	t require.TestingT
}

func follow(t rapid.TB, b backend.Backend[cometbft.Block], blocks ...cometbft.Block) index {
	runner, err := follower.Open(context.Background(), memory.New(), b, follower.Config{})
	require.NoError(t, err)
	for i, body := range blocks {
		at := point(uint64(i + 1))
		require.NoError(t, runner.Apply(chain.Forward(chain.Block[cometbft.Block]{Slot: at.Slot, Hash: at.Hash, Body: body}, runner.Tip().Hash, 0)))
	}
	return index{runner, t}
}

func block(txs ...cometbft.Tx) cometbft.Block { return cometbft.Block{Txs: txs} }

type lookup func(backend.Reader, Page) (Found, error)

func byHash(hash chain.Hash) lookup {
	return func(r backend.Reader, p Page) (Found, error) { return ByHash(r, hash, p) }
}

func byEvent(eventType, key, value string) lookup {
	return func(r backend.Reader, p Page) (Found, error) { return ByEvent(r, eventType, key, value, p) }
}

// pages goes through an answer by its cursors, as a client of the HTTP API does.
func (x index) pages(find lookup, page Page) (pages [][]Tx) {
	for {
		var found Found
		require.NoError(x.t, x.View(func(v *backend.View) (err error) {
			found, err = find(v, page)
			return err
		}))
		if pages = append(pages, found.Txs); found.Next == "" {
			return pages
		}
		page.After = found.Next
	}
}

func (x index) all(find lookup) []Tx { return slices.Concat(x.pages(find, Page{})...) }

func TestHashThatIsNotOfTheBytes(t *testing.T) {
	wrapped := newTx("an envelope")
	wrapped.Hash = newTx("what it holds").Hash
	x := follow(t, New(), block(wrapped))
	assert.Equal(t, []Tx{{Position{1, 0}, wrapped}}, x.all(byHash(wrapped.Hash)))
}

func TestOneHashInTwoBlocks(t *testing.T) {
	failed, succeeded := newTx("send"), newTx("send", event("transfer", "to", "bob"))
	failed.Result.Code = 5
	x := follow(t, New(), block(failed), block(newTx("other"), succeeded))
	assert.Equal(t, []Tx{{Position{1, 0}, failed}, {Position{2, 1}, succeeded}}, x.all(byHash(failed.Hash)))

	require.NoError(t, x.RollBack(point(1)))
	assert.Equal(t, []Tx{{Position{1, 0}, failed}}, x.all(byHash(failed.Hash)))
	assert.Empty(t, x.all(byEvent("transfer", "to", "bob")))
}

// words are few, so that transactions share them, and awkward.
var words = rapid.SampledFrom([]string{"", "a", "a.b", "\xff\x00", strings.Repeat("long", backend.MaxKey)})

func listOf[T any](element func(*rapid.T) T, most int) *rapid.Generator[[]T] {
	return rapid.Map(rapid.SliceOfN(rapid.Custom(element), 0, most), func(list []T) []T { return append([]T(nil), list...) })
}

var genEvents = listOf(func(t *rapid.T) cometbft.Event {
	return cometbft.Event{Type: words.Draw(t, "type"), Attributes: listOf(func(t *rapid.T) cometbft.Attribute {
		return cometbft.Attribute{Key: words.Draw(t, "key"), Value: words.Draw(t, "value"), Index: rapid.Bool().Draw(t, "index")}
	}, 3).Draw(t, "attributes")}
}, 2)

var genBlock = rapid.Custom(func(t *rapid.T) cometbft.Block {
	return cometbft.Block{Events: genEvents.Draw(t, "events"), Txs: listOf(func(t *rapid.T) cometbft.Tx {
		tx := newTx("tx"+words.Draw(t, "bytes"), genEvents.Draw(t, "events")...)
		tx.Result.Code = rapid.Uint32Range(0, 1).Draw(t, "code")
		return tx
	}, 5).Draw(t, "txs")}
})

func TestLookUpsAgreeWithASearchOfTheBlocks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		blocks := rapid.SliceOfN(genBlock, 1, 12).Draw(t, "blocks")
		x := follow(t, New(), blocks...)
		type term struct{ eventType, key, value string }
		withTerm, withHash := map[term][]Tx{{"no", "such", "thing"}: nil}, map[chain.Hash][]Tx{"": nil}
		for i, b := range blocks {
			for j, tx := range b.Txs {
				placed := Tx{Position{uint64(i + 1), uint32(j)}, tx}
				withHash[tx.Hash] = append(withHash[tx.Hash], placed)
				seen := map[term]bool{}
				for _, e := range tx.Result.Events {
					for _, a := range e.Attributes {
						if k := (term{e.Type, a.Key, a.Value}); !seen[k] {
							seen[k], withTerm[k] = true, append(withTerm[k], placed)
						}
					}
				}
			}
		}
		page := Page{Limit: rapid.IntRange(1, 4).Draw(t, "limit"), Reverse: rapid.Bool().Draw(t, "reverse")}
		check := func(find lookup, want []Tx) {
			if page.Reverse {
				slices.Reverse(want)
			}
			pages := [][]Tx{{}}
			if len(want) > 0 {
				pages = slices.Collect(slices.Chunk(want, page.Limit))
			}
			require.Equal(t, pages, x.pages(find, page))
		}
		for k, want := range withTerm {
			check(byEvent(k.eventType, k.key, k.value), want)
		}
		for hash, want := range withHash {
			check(byHash(hash), want)
		}
	})
}

func TestCollisionsChangeNoAnswer(t *testing.T) {
	wanted, other := newTx("wanted", event("t", "k", "v")), newTx("other", event("t", "k", "w"), event("u", "k", "v"))
	colliding := backend.New(New().Schema(), func(tx *backend.Tx, b chain.Block[cometbft.Block]) error {
		err := apply(tx, b)
		txsByHash.Put(tx, hashKey{shorten(wanted.Hash), b.Slot, 0}, struct{}{})
		txsByEvent.Put(tx, eventKey{digestOf(hashAttribute("t", "k", "v")), b.Slot}, []uint32{0, 1, 2})
		return err
	})
	x := follow(t, colliding, block(other, wanted, other))
	want := [][]Tx{{{Position{1, 1}, wanted}}}
	assert.Equal(t, want, x.pages(byHash(wanted.Hash), Page{Limit: 1}))
	assert.Equal(t, want, x.pages(byEvent("t", "k", "v"), Page{Limit: 1}))
}

func TestPagesAreBounded(t *testing.T) {
	lengths := func(pages [][]Tx) (n []int) {
		for _, page := range pages {
			n = append(n, len(page))
		}
		return n
	}
	small, large := newTx("small"), newTx(strings.Repeat("x", maxPageBytes/2+1))
	x := follow(t, New(), block(slices.Repeat([]cometbft.Tx{small}, 1050)...), block(large, large, large))
	assert.Len(t, x.pages(byHash(small.Hash), Page{})[0], 100)
	assert.Equal(t, []int{1000, 50}, lengths(x.pages(byHash(small.Hash), Page{Limit: 5000})))
	assert.Equal(t, []int{2, 1}, lengths(x.pages(byHash(large.Hash), Page{})))
	for _, cursor := range []string{"1", "1.", "-1.0", "1.4294967296"} {
		require.ErrorContains(t, x.View(func(v *backend.View) error {
			_, err := ByHash(v, small.Hash, Page{After: cursor})
			return err
		}), "not that of an earlier page")
	}
}

var fullBlock = cometbft.Block{
	Header: cometbft.Header{
		Version: cometbft.Version{Block: 11, App: 2}, ChainID: "id", Height: 1, Time: time.Unix(-1, 999).UTC(),
		LastBlockID:    cometbft.BlockID{Hash: "a", Parts: cometbft.Parts{Total: 3, Hash: "b"}},
		LastCommitHash: "c", DataHash: "d", ValidatorsHash: "e", NextValidatorsHash: "f", ConsensusHash: "g",
		AppHash: "h", LastResultsHash: "i", EvidenceHash: "j", ProposerAddress: "k",
	},
	Events: []cometbft.Event{event("mint", "amount", "\xff")},
	Txs: []cometbft.Tx{{Hash: newTx("tx").Hash, Bytes: []byte("tx"), Result: cometbft.Result{
		Code: 4, Codespace: "sdk", Data: []byte{0}, Log: "log", Info: "info", GasWanted: -1, GasUsed: 1 << 62,
		Events: []cometbft.Event{{Type: "t", Attributes: []cometbft.Attribute{{Key: "k", Value: "v", Index: true}}}},
	}}},
}

func TestEveryFieldIsKept(t *testing.T) {
	require.NoError(t, follow(t, New(), fullBlock).View(func(v *backend.View) error {
		b, _ := Blocks.Get(v, 1)
		assert.Equal(t, Block{Hash: point(1).Hash, Header: fullBlock.Header, Txs: 1, Events: fullBlock.Events}, b)
		tx, _ := Txs.Get(v, Position{1, 0})
		assert.Equal(t, fullBlock.Txs[0], tx)
		return nil
	}))
}

// Rows that change here need a new version of the backend.
func TestStoredFormat(t *testing.T) {
	var rows []string
	require.NoError(t, follow(t, New(), fullBlock).View(func(v *backend.View) error {
		for _, table := range New().Schema().Tables {
			for key, value := range table.RawRows(v, store.Range{}) {
				rows = append(rows, fmt.Sprintf("%s %x %x", table.Name(), key, value))
			}
		}
		return nil
	}))
	assert.Equal(t, []string{
		"blocks 0000000000000001 010b020103ffffffffffffffffff01e70702696406626c6f636b31016101620163016401650166016701680169016a016b01046d696e740106616d6f756e7401ff00",
		"txs 000000000000000100000000 02747804ffffffffffffffffff018080808080808080400373646b0100036c6f6704696e666f01017401016b017601",
		"txs_by_hash 1b5b9ccb3e8d006a000000000000000100000000 ",
		"txs_by_event 82688688f0e371520000000000000001 0100",
	}, rows)
}

func FuzzRecord(f *testing.F) {
	var c coder
	c.tx(&fullBlock.Txs[0])
	f.Add(c.bytes)
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, record []byte) {
		_, _ = read(record, (*coder).block) // must not panic
		tx, err := read(record, (*coder).tx)
		if err != nil {
			return
		}
		var c coder
		c.tx(&tx)
		again, err := read(c.bytes, (*coder).tx)
		require.NoError(t, err)
		require.Equal(t, tx, again)
		_, err = read(c.bytes[:len(c.bytes)-1], (*coder).tx)
		require.ErrorIs(t, err, errDamaged)
	})
}
