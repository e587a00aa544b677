package laws_test

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"

	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/gen"
)

// The backends of this file have bugs that short chains of small blocks in one process do not show.

type deposit struct {
	Account string
	Amount  uint64
}

type (
	deposits     = []deposit
	depositBlock = chain.Block[deposits]
)

func depositsOf(account *rapid.Generator[string], amount *rapid.Generator[uint64]) *rapid.Generator[deposits] {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) deposit {
		return deposit{account.Draw(t, "account"), amount.Draw(t, "amount")}
	}), 0, 4)
}

var (
	threeAccounts = rapid.SampledFrom([]string{"alice", "bob", "carol"})
	fewDeposits   = depositsOf(threeAccounts, rapid.Uint64Range(1, 100))
	manyAccounts  = depositsOf(rapid.StringMatching(`[a-l][a-l]`), rapid.Uint64Range(1, 100))
	busyBlocks    = rapid.Map(rapid.SliceOfN(manyAccounts, 6, 12), func(all []deposits) deposits { return slices.Concat(all...) })
	// rareWhales has an amount above 2^53 in about one deposit of 500.
	rareWhales = depositsOf(threeAccounts, rapid.Custom(func(t *rapid.T) uint64 {
		if rapid.IntRange(0, 255).Draw(t, "kind") == 201 {
			return 1<<53 + 1
		}
		return 5
	}))

	funds = backend.NewTable("funds", backend.String, backend.Uint64)
	notes = backend.NewTable("notes", backend.String, backend.String)
)

// bank is correct.
type bank struct{}

func (bank) Schema() backend.Schema {
	return backend.Schema{Name: "bank", Tables: backend.Tables(funds, notes)}
}

func (bank) Apply(tx *backend.Tx, b depositBlock) error {
	for _, d := range b.Body {
		funds.Update(tx, d.Account, func(n uint64) uint64 { return n + d.Amount })
	}
	return nil
}

func bankWith(more func(*backend.Tx, depositBlock)) backend.Backend[deposits] {
	return backend.New(bank{}.Schema(), func(tx *backend.Tx, b depositBlock) error {
		more(tx, b)
		return bank{}.Apply(tx, b)
	})
}

func setFunds(tx *backend.Tx, account string, n uint64) {
	if n == 0 {
		funds.Delete(tx, account)
	} else {
		funds.Put(tx, account, n)
	}
}

func withdraw(tx *backend.Tx, all deposits) {
	for _, d := range all {
		n, _ := funds.Get(tx, d.Account)
		setFunds(tx, d.Account, n-d.Amount)
	}
}

// ringCache evicts what a rollback took back, but knows only its last 8 blocks.
type ringCache struct {
	bank
	cache  map[string]uint64
	recent []depositBlock
}

func newRingCache() *ringCache { return &ringCache{cache: map[string]uint64{}} }

func (c *ringCache) Apply(tx *backend.Tx, b depositBlock) error {
	for _, d := range b.Body {
		n, ok := c.cache[d.Account]
		if !ok {
			n, _ = funds.Get(tx, d.Account)
		}
		c.cache[d.Account] = n + d.Amount
		funds.Put(tx, d.Account, n+d.Amount)
	}
	c.recent = append(c.recent[max(len(c.recent)-8, 0):], b)
	return nil
}

func (c *ringCache) Init(v *backend.View, _ backend.Phase) error {
	if v.Point().IsOrigin() || len(c.recent) == 0 {
		clear(c.cache)
	}
	for len(c.recent) > 0 && c.recent[len(c.recent)-1].Point() != v.Point() {
		for _, d := range c.recent[len(c.recent)-1].Body {
			delete(c.cache, d.Account)
		}
		c.recent = c.recent[:len(c.recent)-1]
	}
	return nil
}

// flusher writes a checkpoint after so many blocks, which it counts in memory.
type flusher struct {
	bank
	every, blocks int
}

func (f *flusher) Apply(tx *backend.Tx, b depositBlock) error {
	if f.blocks++; f.blocks%f.every == 0 {
		notes.Put(tx, "checkpoint", fmt.Sprint(b.Slot))
	}
	return f.bank.Apply(tx, b)
}

func (f *flusher) Init(*backend.View, backend.Phase) error {
	f.blocks = 0
	return nil
}

// counted has an inverse that starts with its number of deposits, in one byte.
type counted struct {
	bank
	most int // deposits in a block, if it has such a limit
}

func (c counted) Apply(tx *backend.Tx, b depositBlock) error {
	if c.most > 0 && len(b.Body) > c.most {
		return errors.New("the block is too large")
	}
	return c.bank.Apply(tx, b)
}

func (c counted) Follow(tx *backend.Tx, b depositBlock) ([]byte, error) {
	inverse := []byte{byte(len(b.Body))}
	for _, d := range b.Body {
		inverse = append(append(binary.BigEndian.AppendUint64(inverse, d.Amount), byte(len(d.Account))), d.Account...)
	}
	return inverse, c.Apply(tx, b)
}

func (counted) ApplyInverse(tx *backend.Tx, inverse []byte) error {
	rest := inverse[1:]
	for range inverse[0] {
		end := 9 + rest[8]
		withdraw(tx, deposits{{string(rest[9:end]), binary.BigEndian.Uint64(rest)}})
		rest = rest[end:]
	}
	return nil
}

// floating reads its inverse back through float64.
type floating struct{ bank }

func (f floating) Follow(tx *backend.Tx, b depositBlock) ([]byte, error) {
	_ = f.Apply(tx, b)
	return json.Marshal(b.Body)
}

func (floating) ApplyInverse(tx *backend.Tx, inverse []byte) error {
	var all []struct {
		Account string
		Amount  float64
	}
	err := json.Unmarshal(inverse, &all)
	for _, d := range all {
		withdraw(tx, deposits{{d.Account, uint64(d.Amount)}})
	}
	return err
}

// oldFunds has a correct inverse, if no account is in a block twice.
type oldFunds struct{ bank }

func (o oldFunds) Follow(tx *backend.Tx, b depositBlock) ([]byte, error) {
	was := map[string]uint64{}
	for _, d := range b.Body {
		was[d.Account], _ = funds.Get(tx, d.Account)
		funds.Put(tx, d.Account, was[d.Account]+d.Amount)
	}
	return json.Marshal(was)
}

func (oldFunds) ApplyInverse(tx *backend.Tx, inverse []byte) error {
	var was map[string]uint64
	err := json.Unmarshal(inverse, &was)
	for account, n := range was {
		setFunds(tx, account, n)
	}
	return err
}

// lru has a correct inverse, and two generations of cached funds. Init forgets the older.
type lru struct {
	oldFunds
	young, old map[string]uint64
}

func newLRU() *lru { return &lru{young: map[string]uint64{}} }

func (l *lru) Init(*backend.View, backend.Phase) error {
	clear(l.young)
	return nil
}

func (l *lru) Follow(tx *backend.Tx, b depositBlock) ([]byte, error) {
	was := map[string]uint64{}
	for _, d := range b.Body {
		n, ok := l.young[d.Account]
		if !ok {
			n, ok = l.old[d.Account]
		}
		if !ok {
			n, _ = funds.Get(tx, d.Account)
		}
		if _, ok := was[d.Account]; !ok {
			was[d.Account] = n
		}
		funds.Put(tx, d.Account, n+d.Amount)
		l.young[d.Account] = n + d.Amount
		if len(l.young) == 64 {
			l.young, l.old = map[string]uint64{}, l.young
		}
	}
	return json.Marshal(was)
}

// A coin is spent at most once, so its generator needs the ancestors.
type payment struct{ Spend, Make string }

type payments struct {
	Miner string
	Txs   []payment
}

func genPayments(t *rapid.T, at gen.Place[payments]) payments {
	unspent := map[string]bool{}
	pay := func(p payment) {
		delete(unspent, p.Spend)
		unspent[p.Make] = true
	}
	for _, b := range at.Ancestors {
		for _, p := range b.Body.Txs {
			pay(p)
		}
	}
	body := payments{Miner: threeAccounts.Draw(t, "miner")}
	for i := range rapid.IntRange(0, 3).Draw(t, "payments") {
		p := payment{Make: fmt.Sprintf("%x:%d", string(at.Hash[:6]), i)}
		if len(unspent) > 3 {
			p.Spend = rapid.SampledFrom(slices.Sorted(maps.Keys(unspent))).Draw(t, "coin")
		}
		pay(p)
		body.Txs = append(body.Txs, p)
	}
	return body
}

// coins takes back only so many payments of a block.
type coins struct{ most int }

func (coins) Schema() backend.Schema {
	return backend.Schema{Name: "coins", Tables: backend.Tables(funds)}
}

func (coins) Apply(tx *backend.Tx, b chain.Block[payments]) error {
	for _, p := range b.Body.Txs {
		if p.Spend != "" && !funds.Has(tx, p.Spend) {
			return fmt.Errorf("there is no coin %s", p.Spend)
		}
		funds.Delete(tx, p.Spend)
		funds.Put(tx, p.Make, 1)
	}
	return nil
}

func (c coins) Follow(tx *backend.Tx, b chain.Block[payments]) ([]byte, error) {
	inverse, err := json.Marshal(b.Body.Txs[:min(len(b.Body.Txs), c.most)])
	return inverse, cmp.Or(err, c.Apply(tx, b))
}

func (coins) ApplyInverse(tx *backend.Tx, inverse []byte) error {
	var all []payment
	err := json.Unmarshal(inverse, &all)
	for _, p := range slices.Backward(all) {
		funds.Delete(tx, p.Make)
		if p.Spend != "" {
			funds.Put(tx, p.Spend, 1)
		}
	}
	return err
}

var interned = map[string]int{}

func withInterner(tx *backend.Tx, b depositBlock) {
	for _, d := range b.Body {
		if _, ok := interned[d.Account]; !ok {
			interned[d.Account] = len(interned)
		}
		notes.Put(tx, fmt.Sprint(interned[d.Account]), d.Account)
	}
}

var (
	founding sync.Once
	founder  string
)

func withOnce(tx *backend.Tx, b depositBlock) {
	for _, d := range b.Body {
		founding.Do(func() { founder = d.Account })
		notes.Put(tx, "founder", founder)
	}
}

var hashSeed = maphash.MakeSeed()

func withShards(tx *backend.Tx, b depositBlock) {
	for _, d := range b.Body {
		notes.Put(tx, d.Account, fmt.Sprint("shard ", maphash.String(hashSeed, d.Account)%4))
	}
}

func withLocalDay(tx *backend.Tx, b depositBlock) {
	notes.Put(tx, "day", time.Unix(1_700_000_000+int64(b.Slot%1e6)*12, 0).Format(time.DateOnly))
}

func withHour(tx *backend.Tx, _ depositBlock) {
	notes.Put(tx, "indexed", time.Now().UTC().Truncate(time.Hour).String())
}

// journaled keeps its inverses in a package variable, which a restart within a test leaves alone.
type journaled struct{ bank }

var journal = map[string]deposits{}

func (j journaled) Follow(tx *backend.Tx, b depositBlock) ([]byte, error) {
	key := fmt.Sprint(b.Body)
	journal[key] = b.Body
	return []byte(key), j.Apply(tx, b)
}

func (journaled) ApplyInverse(tx *backend.Tx, inverse []byte) error {
	withdraw(tx, journal[string(inverse)])
	return nil
}

func totalOf(r backend.Reader) string {
	var sum uint64
	for _, n := range funds.Scan(r).All() {
		sum += n
	}
	return fmt.Sprint(sum)
}

// withTotal is right after the block's deposits, and always wrong before them.
func withTotal(tx *backend.Tx, _ depositBlock) { tx.SetMeta("total", totalOf(tx)) }

func totalIsRight(v *backend.View, meta map[string]string, _ []depositBlock) error {
	if want := totalOf(v); meta["total"] != want {
		return fmt.Errorf("the total is %q, not %s", meta["total"], want)
	}
	return nil
}

// withEpochs is correct, and goes through every epoch since the first.
func withEpochs(tx *backend.Tx, b depositBlock) {
	last, _ := funds.Get(tx, "epoch")
	for e := last; e < b.Slot/100; e++ {
		funds.Update(tx, "treasury", func(n uint64) uint64 { return n + 1 })
		funds.Put(tx, "epoch", e+1)
	}
}

// withSignedSlot is wrong only from slot 2^63 on.
func withSignedSlot(_ *backend.Tx, b depositBlock) {
	if int64(b.Slot) < 0 {
		panic("a negative slot")
	}
}
