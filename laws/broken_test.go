package laws

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
)

// A write sets a key, or deletes it if it has no value.
type write struct {
	Key   string
	Value *string
}

type (
	body  = []write
	block = chain.Block[body]
)

var bodies = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) write {
	return write{
		Key:   rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "key"),
		Value: rapid.SampledFrom([]*string{new("x"), new("y"), new(""), nil}).Draw(t, "value"),
	}
}), 0, 4)

var (
	rows  = backend.NewTable("rows", backend.String, backend.String)
	extra = backend.NewTable("extra", backend.String, backend.String)
)

// kv is a correct backend, which each broken one embeds and spoils.
type kv struct{}

func (kv) Schema() backend.Schema {
	return backend.Schema{Name: "kv", Version: 1, Tables: backend.Tables(rows, extra), Sparse: true}
}

func (kv) Apply(tx *backend.Tx, b block) error {
	perform(tx, b.Body...)
	return nil
}

// perform returns what takes the writes back, in the order to do it in.
func perform(tx *backend.Tx, writes ...write) (undo body) {
	for _, w := range writes {
		was := write{Key: w.Key}
		if value, ok := rows.Get(tx, w.Key); ok {
			was.Value = &value
		}
		if undo = slices.Insert(undo, 0, was); w.Value == nil {
			rows.Delete(tx, w.Key)
		} else {
			rows.Put(tx, w.Key, *w.Value)
		}
	}
	return undo
}

// inverter has its own inverse, which spoil may change.
type inverter struct {
	kv
	spoil func(undo body) body
}

func (i inverter) Follow(tx *backend.Tx, b block) ([]byte, error) {
	return json.Marshal(i.spoil(perform(tx, b.Body...)))
}

func (inverter) ApplyInverse(tx *backend.Tx, inverse []byte) error {
	var undo body
	err := json.Unmarshal(inverse, &undo)
	perform(tx, undo...)
	return err
}

func inWrongOrder(undo body) body {
	slices.Reverse(undo)
	return undo
}

func withoutDeletes(undo body) body {
	return slices.DeleteFunc(undo, func(w write) bool { return w.Value == nil })
}

func withAbsentAsEmpty(undo body) body {
	for i, w := range undo {
		if w.Value == nil {
			undo[i].Value = new("")
		}
	}
	return undo
}

// undoInMemory stores no inverse, and keeps those of the newest blocks itself.
type undoInMemory struct {
	kv
	keep  int
	undos []body
}

func (u *undoInMemory) Follow(tx *backend.Tx, b block) ([]byte, error) {
	if u.undos = append(u.undos, perform(tx, b.Body...)); len(u.undos) > u.keep {
		u.undos[len(u.undos)-1-u.keep] = nil
	}
	return []byte(strconv.Itoa(len(u.undos) - 1)), nil
}

func (u *undoInMemory) ApplyInverse(tx *backend.Tx, inverse []byte) error {
	n, err := strconv.Atoi(string(inverse))
	if n < len(u.undos) {
		perform(tx, u.undos[n]...)
	}
	return err
}

// hastyRestore takes it that a bulk sync has nothing to delete.
type hastyRestore struct{ kv }

func (hastyRestore) Restore(tx *backend.Tx, b block) error {
	perform(tx, withoutDeletes(slices.Clone(b.Body))...)
	return nil
}

// lateIndex keeps a second table only while following.
type lateIndex struct {
	kv
	phase backend.Phase
}

func (l *lateIndex) Init(_ *backend.View, phase backend.Phase) error {
	l.phase = phase
	return nil
}

func (l *lateIndex) Apply(tx *backend.Tx, b block) error {
	if l.phase == backend.Following && len(b.Body) > 0 {
		extra.Put(tx, "newest", b.Body[0].Key)
	}
	return l.kv.Apply(tx, b)
}

// staleCache skips the writes that it remembers having made.
type staleCache struct {
	kv
	cache map[string]*string
}

func newStaleCache() *staleCache { return &staleCache{cache: map[string]*string{}} }

func (s *staleCache) Apply(tx *backend.Tx, b block) error {
	for _, w := range b.Body {
		if known := s.cache[w.Key]; known == nil || w.Value == nil || *known != *w.Value {
			perform(tx, w)
		}
		s.cache[w.Key] = w.Value
	}
	return nil
}

// soundCache is staleCache put right.
type soundCache struct{ staleCache }

func (s *soundCache) Init(*backend.View, backend.Phase) error {
	s.cache = map[string]*string{}
	return nil
}

// counter numbers the writes from memory.
type counter struct {
	kv
	next int
}

func (c *counter) Apply(tx *backend.Tx, b block) error {
	for _, w := range b.Body {
		extra.Put(tx, strconv.Itoa(c.next), w.Key)
		c.next++
	}
	return nil
}

// onlyOnce ignores a block that it has seen, even one that was taken back since.
type onlyOnce struct {
	kv
	seen []chain.Hash
}

func (o *onlyOnce) Apply(tx *backend.Tx, b block) error {
	if slices.Contains(o.seen, b.Hash) {
		return nil
	}
	o.seen = append(o.seen, b.Hash)
	return o.kv.Apply(tx, b)
}

// ownCursor keeps its place outside the database, as in a file of its own.
type ownCursor struct {
	kv
	last chain.Hash
}

func (o *ownCursor) Genesis(context.Context, *backend.Tx) error {
	o.last = ""
	return nil
}

func (o *ownCursor) Apply(tx *backend.Tx, b block) error {
	if o.last == b.Hash {
		return nil
	}
	o.last = b.Hash
	return o.kv.Apply(tx, b)
}

// drainedGenesis reads its genesis from a stream that it cannot rewind.
type drainedGenesis struct {
	kv
	drained bool
}

func (d *drainedGenesis) Genesis(_ context.Context, tx *backend.Tx) error {
	if !d.drained {
		extra.Put(tx, "supply", "21")
	}
	d.drained = true
	return nil
}

// after is kv with something more in each block.
func after(more func(*backend.Tx, block)) backend.Backend[body] {
	return backend.New(kv{}.Schema(), func(tx *backend.Tx, b block) error {
		perform(tx, b.Body...)
		more(tx, b)
		return nil
	})
}

func inMapOrder(tx *backend.Tx, b block) {
	touched := map[string]bool{}
	for _, w := range b.Body {
		touched[w.Key] = true
	}
	for key := range touched {
		extra.Update(tx, "touched", func(keys string) string { return keys + key })
	}
}

func withClock(tx *backend.Tx, b block) {
	for _, w := range b.Body {
		extra.Put(tx, w.Key, time.Now().Format(time.RFC3339Nano))
	}
}

func withRandomMeta(tx *backend.Tx, _ block) { tx.SetMeta("id", fmt.Sprint(rand.Uint64())) }

func withHeight(tx *backend.Tx, b block) { extra.Put(tx, "height", fmt.Sprint(b.Slot)) }

func withNilDereference(tx *backend.Tx, b block) {
	for _, w := range b.Body {
		extra.Put(tx, *w.Value, w.Key)
	}
}

// withLostWrite has a bug that every history shares, so only an invariant sees it.
func withLostWrite(tx *backend.Tx, b block) {
	if len(b.Body) > 1 {
		perform(tx, b.Body[0])
	}
}

func lastWriteWins(v *backend.View, canonical []block) error {
	last := map[string]*string{}
	for _, b := range canonical {
		for _, w := range b.Body {
			last[w.Key] = w.Value
		}
	}
	for key, want := range last {
		if got, ok := rows.Get(v, key); ok != (want != nil) || ok && got != *want {
			return fmt.Errorf("key %s does not have its last write", key)
		}
	}
	return nil
}

// parentInMeta takes the last block that it saw for the parent, which after a fork it is not.
type parentInMeta struct {
	kv
	last chain.Hash
}

func newParentInMeta() *parentInMeta { return new(parentInMeta) }

func (p *parentInMeta) Apply(tx *backend.Tx, b block) error {
	tx.SetMeta("parent", p.last.String())
	p.last = b.Hash
	return p.kv.Apply(tx, b)
}
