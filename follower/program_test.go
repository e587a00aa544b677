package follower_test

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/rollback"
	"github.com/chainfollow/chainfollow/store/memory"
)

var totals = backend.NewTable("totals", backend.String, backend.Int64)

// totaller adds the length of kv's "n" to a total, and has its own inverse, which
// reads kv too. It gets that wrong for a block with the word "wrong".
type totaller struct{}

func (totaller) Schema() backend.Schema {
	return backend.Schema{Name: "totals", Version: 1, Tables: backend.Tables(totals)}
}

func (totaller) add(tx *backend.Tx, sign int64) {
	n, _ := kv.Get(tx, "n")
	totals.Update(tx, "n", func(total int64) int64 { return total + sign*int64(len(n)) })
}

func (o totaller) Apply(tx *backend.Tx, _ chain.Block[string]) error {
	o.add(tx, 1)
	return nil
}

func (o totaller) Follow(tx *backend.Tx, b chain.Block[string]) ([]byte, error) {
	return []byte(b.Body), o.Apply(tx, b)
}

func (o totaller) ApplyInverse(tx *backend.Tx, inverse []byte) error {
	tx.SetMeta("note", "from a scratch transaction")
	switch body := string(inverse); {
	case strings.Contains(body, "lots"): // the lowest key is the one to report
		totals.Put(tx, "a", 0)
		totals.Put(tx, "z", 0)
		return nil
	case strings.Contains(body, "wrong"):
		return nil
	case strings.Contains(body, "stray"):
		totals.Put(tx, "stray", 0)
	case strings.Contains(body, "crash"):
		panic("boom")
	}
	clear(inverse)
	o.add(tx, -1)
	return nil
}

func TestComposedInversesAreUndoneInReverse(t *testing.T) {
	s := memory.New()
	r, err := follower.Open(t.Context(), s, backend.Compose(backend.Compose(scripted), totaller{}), follower.Config{})
	require.NoError(t, err)
	total := func(at follower.At) (n int64) {
		require.NoError(t, r.Reader().ViewAt(at, func(v *backend.View) error {
			n, _ = totals.Get(v, "n")
			return nil
		}))
		return n
	}
	first := extend(t, r, deep, "n+x")
	extend(t, r, 0, "n+xx @own", "n+xxx")
	require.Equal(t, int64(1+3+6), total(follower.At{}))
	require.Equal(t, int64(1+3), total(follower.AtDepth(1)))
	history, err := r.History()
	require.NoError(t, err)
	require.Equal(t, map[string]string{"note": "own"}, history[0].Meta)
	require.Nil(t, history[1].Meta)

	before := bytesOf(t, s)
	for body, want := range map[string]string{
		"n+x wrong":      `backend totals: ApplyInverse does not take back what Follow did: it leaves key "n" of table totals 17, which was 10`,
		"n+x stray":      `it leaves key "stray" of table totals 0, which was absent`,
		"n+x wrong lots": `it leaves key "a" of table totals 0, which was absent`,
		"n+x crash":      "the backend panicked",
	} {
		err := r.Apply(grow(r.Tip(), 0, body)...)
		require.ErrorIs(t, err, rollback.ErrWrongInverse)
		require.ErrorContains(t, err, "block 4 ")
		require.ErrorContains(t, err, want)
	}
	require.Equal(t, before, bytesOf(t, s))

	automatic := backend.New(totaller{}.Schema(), totaller{}.Apply)
	plain, err := follower.Open(t.Context(), s, backend.Compose(scripted, automatic), follower.Config{})
	require.NoError(t, err)
	require.ErrorContains(t, plain.RollBack(first), "no longer has ApplyInverse")
	merged := backend.New(backend.Compose(scripted, totaller{}).Schema(), scripted.Apply)
	plain, err = follower.Open(t.Context(), s, merged, follower.Config{})
	require.NoError(t, err)
	require.ErrorContains(t, plain.RollBack(first), "no longer has ApplyInverse")

	r, err = follower.Open(t.Context(), s, backend.Compose(scripted, totaller{}), follower.Config{})
	require.NoError(t, err)
	require.NoError(t, r.RollBack(first))
	require.Equal(t, int64(1), total(follower.At{}))
}

type halfInverter struct{ backend.Backend[string] }

func (halfInverter) Follow(*backend.Tx, chain.Block[string]) ([]byte, error) { return nil, nil }

type misspelt struct{ backend.Backend[string] }

func (misspelt) Genesis(*backend.Tx) error { return nil }

type forgetful struct{ backend.Backend[string] }

func (forgetful) Init(*backend.View) error { return nil }

type misnamed struct{}

func (misnamed) MarshalBinary() ([]byte, error) { return nil, nil }
func (*misnamed) UnmarshalBinary([]byte) error  { return nil }
func (misnamed) StoredName() string             { return "\xff" }

func TestAMistakenBackendIsRefusedAtOpen(t *testing.T) {
	named := func(name string, tables ...backend.AnyTable) backend.Backend[string] {
		return backend.New(backend.Schema{Name: name, Tables: tables}, scripted.Apply)
	}
	for want, b := range map[string]backend.Backend[string]{
		`two tables are named "kv"`:     backend.Compose(scripted, named("other", kv)),
		"method of backend.Initializer": forgetful{scripted},
		"hides the Genesis or Init":     struct{ backend.Backend[string] }{backend.Compose[string](seeded{scripted, 1})},
		"has no Name":                   named(""),
		"UTF-8, and":                    named("b", backend.NewTable("t", backend.String, backend.Struct[struct{ M misnamed }]())),
		"must be UTF-8":                 named("\xff"),
		`table name "a/b" is not`:       named("b", backend.NewTable("a/b", backend.String, backend.String)),
		"method of backend.Inverter":    halfInverter{scripted},
		"method of backend.Seeder":      backend.Compose[string](misspelt{scripted}),
		"method of backend.Restorer":    recorder{Backend: scripted},
	} {
		s := memory.New()
		_, err := follower.Open(t.Context(), s, b, follower.Config{})
		require.ErrorContains(t, err, want)
		require.Empty(t, bytesOf(t, s))
	}
}

// overriding has its own two methods, and leaves the Backend that it embeds nil.
type overriding struct{ backend.Backend[string] }

func (overriding) Schema() backend.Schema                       { return kvSchema }
func (overriding) Apply(*backend.Tx, chain.Block[string]) error { return nil }

func TestAnEmbeddedBackendMayBeNil(t *testing.T) {
	_, err := follower.Open(t.Context(), memory.New(), overriding{}, follower.Config{})
	require.NoError(t, err)
}

// A recorder notes the calls of its optional methods.
type recorder struct {
	backend.Backend[string]
	calls    []string
	initFail error
}

func (r *recorder) Init(v *backend.View, phase backend.Phase) error {
	n, _ := kv.Get(v, "n")
	r.calls = append(r.calls, fmt.Sprintf("%s at %d: %s", phase, v.Point().Slot, n))
	return r.initFail
}

func (r *recorder) Restore(tx *backend.Tx, b chain.Block[string]) error {
	r.calls = append(r.calls, "restore "+b.Body)
	return r.Apply(tx, b)
}

func TestInitIsToldWheneverMemoryMayBeStale(t *testing.T) {
	s, b := memory.New(), &recorder{Backend: scripted}
	expect := func(calls ...string) {
		t.Helper()
		require.Equal(t, calls, b.calls)
		b.calls = nil
	}
	r, err := follower.Open(t.Context(), s, b, follower.Config{})
	require.NoError(t, err)
	expect("restoring at 0: ")
	require.NoError(t, r.Stage(grow(r.Tip(), deep, "n+1")...))
	expect("restore n+1")
	fork := extend(t, r, 0, "n+2")
	expect("following at 1: 1")
	extend(t, r, 0, "n+3")
	expect()
	require.NoError(t, r.RollBack(fork))
	expect("following at 2: 12")
	require.NoError(t, r.RollBack(fork))
	expect()
	require.ErrorIs(t, r.Apply(grow(fork, deep, "n+4 fail")...), errBackend)
	expect("restoring at 2: 12", "restore n+4 fail", "following at 2: 12")

	extend(t, r, 0, "n+5")
	b.initFail = errBackend
	require.ErrorIs(t, r.RollBack(fork), errBackend)
	require.ErrorIs(t, r.Apply(grow(fork, 0, "n+6")...), errBackend)
	b.initFail, b.calls = nil, nil
	extend(t, r, 0, "n+7", "n+8")
	expect("following at 2: 12")

	r, err = follower.Open(t.Context(), s, b, follower.Config{})
	require.NoError(t, err)
	expect("following at 4: 1278")
	require.NoError(t, r.Armageddon(t.Context()))
	expect("restoring at 0: ")
}

// seeded starts with n rows, and a count that it reads back as it goes.
type seeded struct {
	backend.Backend[string]
	n int
}

func (s seeded) Genesis(_ context.Context, tx *backend.Tx) error {
	for i := range s.n {
		kv.Put(tx, fmt.Sprint("row", i), strings.Repeat("v", 100))
		kv.Update(tx, "count", func(old string) string { return old + "." })
	}
	return nil
}

func TestALargeGenesisIsStreamedAndCrashSafe(t *testing.T) {
	b, config := seeded{scripted, 200}, follower.Config{Memory: 40_000}
	whole := &spy{Store: memory.New()}
	r, err := follower.Open(t.Context(), whole, b, config)
	require.NoError(t, err)
	commits, want := whole.writes.Load(), stateOf(t, r)
	require.Greater(t, commits, int64(5))
	require.Len(t, want, 201)
	require.Len(t, want["count"], 200)

	for n := int64(1); n < commits; n++ {
		s := &spy{Store: memory.New()}
		s.failAt(n, true)
		_, err := follower.Open(t.Context(), s, b, config)
		require.ErrorIs(t, err, errDisk)
		reader, err := follower.NewReader(s, b)
		require.NoError(t, err)
		require.ErrorIs(t, reader.View(func(*backend.View) error { return nil }), follower.ErrUnfinished)
		r, err := follower.Open(t.Context(), s, b, config)
		require.NoError(t, err)
		require.Equal(t, want, stateOf(t, r))
	}

	extend(t, r, 0, "-count")
	require.NoError(t, r.RollBack(chain.Point{}))
	require.Equal(t, want, stateOf(t, r))
	extend(t, r, 0, "-count x=1")
	require.NoError(t, r.Armageddon(t.Context()))
	require.Equal(t, want, stateOf(t, r))

	failing := &spy{Store: memory.New()}
	failing.failAt(1, false)
	err = follower.Follow(t.Context(), failing, b, stream(nil), follower.Options{Memory: config.Memory})
	require.ErrorIs(t, err, errDisk)
	require.NotErrorIs(t, err, context.Canceled)

	cancelled, cancel := context.WithCancel(t.Context())
	s := &spy{Store: memory.New()}
	s.afterEachWrite(cancel)
	_, err = follower.Open(cancelled, s, b, config)
	require.ErrorIs(t, err, context.Canceled)
}

func TestComposedBackendsCannotSetTheSameMetadata(t *testing.T) {
	noting := func(name string) backend.Backend[string] {
		return backend.New(backend.Schema{Name: name}, func(tx *backend.Tx, _ chain.Block[string]) error {
			tx.SetMeta(name, "first")
			tx.SetMeta(name, "second")
			return nil
		})
	}
	composed := backend.Compose(noting("own"), noting("note"), scripted)
	for _, b := range []backend.Backend[string]{composed, struct{ backend.Backend[string] }{composed}} {
		r, err := follower.Open(t.Context(), memory.New(), b, follower.Config{})
		require.NoError(t, err)
		for _, ahead := range []uint64{deep, 0} {
			require.ErrorContains(t, r.Apply(grow(r.Tip(), ahead, "@clash")...), `two composed backends set the metadata "note"`)
		}
		extend(t, r, 0, "")
		history, err := r.History()
		require.NoError(t, err)
		require.Equal(t, map[string]string{"own": "second", "note": "second"}, history[0].Meta)
	}
}

// A hoarder keeps what it is given.
type hoarder struct {
	backend.Backend[string]
	kept *[]backend.Reader
}

func (h hoarder) keep(r backend.Reader) error {
	*h.kept = append(*h.kept, r)
	return nil
}

func (h hoarder) Genesis(_ context.Context, tx *backend.Tx) error     { return h.keep(tx) }
func (h hoarder) Init(v *backend.View, _ backend.Phase) error         { return h.keep(v) }
func (h hoarder) Restore(tx *backend.Tx, _ chain.Block[string]) error { return h.keep(tx) }
func (h hoarder) ApplyInverse(tx *backend.Tx, _ []byte) error         { return h.keep(tx) }
func (h hoarder) Follow(tx *backend.Tx, _ chain.Block[string]) ([]byte, error) {
	return nil, h.keep(tx)
}

func TestATxOrViewEndsWithItsCall(t *testing.T) {
	h := hoarder{scripted, new([]backend.Reader)}
	ended := func(err error) {
		require.NoError(t, err)
		for _, r := range *h.kept {
			require.PanicsWithValue(t, "chainfollow: a Tx or View was used after the call that it was given to returned", func() { kv.Get(r, "a") })
		}
	}
	r, err := follower.Open(t.Context(), memory.New(), h, follower.Config{})
	ended(err)
	ended(r.Apply(grow(r.Tip(), deep, "")...))
	ended(r.Apply(grow(r.Tip(), 0, "")...))
	ended(r.View(func(v *backend.View) error { return h.keep(v) }))
	require.False(t, reflect.TypeFor[*backend.View]().ConvertibleTo(reflect.TypeFor[*backend.Tx]()))
}
