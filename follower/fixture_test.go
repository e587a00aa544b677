package follower_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
	"github.com/chainfollow/chainfollow/store/pebble"
	"github.com/chainfollow/chainfollow/store/rocksdb"
)

type (
	event  = chain.Event[string]
	runner = follower.Runner[string]
	rows   = map[string]string
)

var (
	kv         = backend.NewTable("kv", backend.String, backend.String)
	kvSchema   = backend.Schema{Name: "kv", Version: 1, Tables: backend.Tables(kv)}
	errBackend = errors.New("the backend refuses")
	errDisk    = errors.New("the disk fails")
)

// scripted runs a body of words: k=v sets, k+v appends, -k deletes, @v is
// metadata, and fail and panic do that.
var scripted = backend.New(kvSchema, func(tx *backend.Tx, b chain.Block[string]) error {
	for word := range strings.FieldsSeq(b.Body) {
		if k, v, ok := strings.Cut(word, "="); ok {
			kv.Put(tx, k, v)
		} else if k, v, ok := strings.Cut(word, "+"); ok {
			kv.Update(tx, k, func(old string) string { return old + v })
		}
		switch {
		case word[0] == '-':
			kv.Delete(tx, word[1:])
		case word[0] == '@':
			tx.SetMeta("note", word[1:])
		case word == "fail":
			return errBackend
		case word == "panic":
			panic("boom")
		}
	}
	return nil
})

// deep is an Ahead at which any window restores.
const deep = follower.MaxWindow

// grow returns a block for each body, on top of from.
func grow(from chain.Point, ahead uint64, bodies ...string) []event {
	events := make([]event, len(bodies))
	for i, body := range bodies {
		b := chain.Block[string]{Slot: from.Slot + 1, Hash: chain.Hash(fmt.Sprintf("%d:%.40s", from.Slot+1, body)), Body: body}
		events[i], from = chain.Forward(b, from.Hash, ahead), b.Point()
	}
	return events
}

func extend(t testing.TB, r *runner, ahead uint64, bodies ...string) chain.Point {
	t.Helper()
	require.NoError(t, r.Apply(grow(r.Tip(), ahead, bodies...)...))
	return r.Tip()
}

func open(t testing.TB, s store.Store, window int) *runner {
	t.Helper()
	r, err := follower.Open(t.Context(), s, scripted, follower.Config{Window: window})
	require.NoError(t, err)
	return r
}

func rowsOf(v *backend.View) rows {
	all := rows{}
	for k, value := range kv.Scan(v).All() {
		all[k] = value
	}
	return all
}

func stateOf(t testing.TB, r *runner) (all rows) {
	t.Helper()
	require.NoError(t, r.View(func(v *backend.View) error {
		all = rowsOf(v)
		return nil
	}))
	return all
}

// bytesOf returns every row of every column.
func bytesOf(t testing.TB, s store.Store) rows {
	t.Helper()
	snapshot, err := s.Snapshot()
	require.NoError(t, err)
	defer snapshot.Close()
	all := rows{}
	for c := range store.Columns {
		require.NoError(t, snapshot.Scan(c, store.Range{}, func(key, value []byte) bool {
			all[fmt.Sprintf("%d %x", c, key)] = fmt.Sprintf("%x", value)
			return true
		}))
	}
	return all
}

func inverseRows(t testing.TB, s store.Store) (n int) {
	for key := range bytesOf(t, s) {
		if key[0] == '1' {
			n++
		}
	}
	return n
}

func statusOf(t testing.TB, s store.Store) follower.Status {
	t.Helper()
	status, err := follower.Inspect(s)
	require.NoError(t, err)
	return status
}

// tamper commits a write behind the follower's back.
func tamper(t testing.TB, s store.Store, c store.Column, key string, to func(old []byte) []byte) {
	t.Helper()
	w, err := s.Writer(t.Context())
	require.NoError(t, err)
	change(t, w, c, key, to)
}

func change(t testing.TB, w store.Writer, c store.Column, key string, to func(old []byte) []byte) {
	t.Helper()
	old, err := w.Get(c, []byte(key))
	require.NoError(t, err)
	var batch store.Batch
	batch[c] = []store.Write{{Key: []byte(key), Value: to(old)}}
	require.NoError(t, w.Commit(batch))
}

func flipByte(i int) func([]byte) []byte {
	return func(b []byte) []byte {
		b[i] ^= 1
		return b
	}
}

// A disk opens the same database again and again. Each call closes the last.
type disk func() store.Store

func diskOf(t testing.TB, e store.Engine) disk {
	location := "memory://db"
	if len(e.Schemes) == 0 {
		location = t.TempDir()
	}
	var last store.Store
	t.Cleanup(func() { last.Close() })
	return func() store.Store {
		if last != nil {
			require.NoError(t, last.Close())
		}
		var err error
		last, err = store.Open(t.Context(), location, store.Create, e)
		require.NoError(t, err)
		return last
	}
}

// bestEngine is the one that a new database gets.
func bestEngine() store.Engine {
	if rocksdb.Available {
		return rocksdb.Engine()
	}
	return pebble.Engine()
}

func onEngines(t *testing.T, test func(*testing.T, disk)) {
	for _, e := range []store.Engine{memory.Engine(), pebble.Engine(), rocksdb.Engine()} {
		if e.Missing == "" {
			t.Run(e.Name, func(t *testing.T) { test(t, diskOf(t, e)) })
		}
	}
}

// A spy is a store whose writer can be watched, and made to fail.
type spy struct {
	store.Store
	writer store.Writer // the newest
	writes atomic.Int64 // commits and clears
	reads  atomic.Int64 // rows scanned and keys asked for
	trips  atomic.Int64 // calls of Get and GetMany
	// write, if set, makes the nth write by calling land, or does not.
	write    func(n int64, b store.Batch, land func() error) error
	readFail error
	delay    time.Duration // of each trip
	scanned  store.Range   // the last
}

func (s *spy) trip() {
	s.trips.Add(1)
	time.Sleep(s.delay)
}

// failAt makes the nth write from now fail, after it has landed if landed is set.
func (s *spy) failAt(n int64, landed bool) {
	n += s.writes.Load()
	s.write = func(i int64, _ store.Batch, land func() error) error {
		if i != n {
			return land()
		}
		if landed {
			return errors.Join(errDisk, land())
		}
		return errDisk
	}
}

func (s *spy) Writer(ctx context.Context) (store.Writer, error) {
	w, err := s.Store.Writer(ctx)
	s.writer = w
	return spyWriter{w, s}, err
}

type spyWriter struct {
	store.Writer
	spy *spy
}

func (w spyWriter) do(b store.Batch, land func() error) error {
	if n := w.spy.writes.Add(1); w.spy.write != nil {
		return w.spy.write(n, b, land)
	}
	return land()
}

func (w spyWriter) Commit(b store.Batch) error {
	return w.do(b, func() error { return w.Writer.Commit(b) })
}

func (w spyWriter) Clear(ctx context.Context, c store.Column, r store.Range) error {
	return w.do(store.Batch{}, func() error { return w.Writer.Clear(ctx, c, r) })
}

func (w spyWriter) Get(c store.Column, key []byte) ([]byte, error) {
	w.spy.trip()
	if w.spy.reads.Add(1); w.spy.readFail != nil {
		return nil, w.spy.readFail
	}
	return w.Writer.Get(c, key)
}

func (w spyWriter) GetMany(c store.Column, keys [][]byte) ([][]byte, error) {
	w.spy.trip()
	if w.spy.reads.Add(int64(len(keys))); w.spy.readFail != nil {
		return nil, w.spy.readFail
	}
	return w.Writer.GetMany(c, keys)
}

func (w spyWriter) Scan(c store.Column, r store.Range, yield func(key, value []byte) bool) error {
	w.spy.reads.Add(1)
	w.spy.scanned = r
	return w.Writer.Scan(c, r, yield)
}

func (s *spy) afterEachWrite(do func()) {
	s.write = func(_ int64, _ store.Batch, land func() error) error {
		defer do()
		return land()
	}
}
