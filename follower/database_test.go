package follower_test

import (
	"context"
	"encoding/hex"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/internal/core/wire"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

var testChain = chain.Identity{Kind: "test", ID: "one", Genesis: "g", Start: 1, Filter: "all"}

func digestOf(t testing.TB, s store.Store) string {
	t.Helper()
	digest, _, err := follower.Digest(t.Context(), s)
	require.NoError(t, err)
	return digest
}

func TestAnotherChainOrBackendIsRefused(t *testing.T) {
	s := memory.New()
	r := open(t, s, 5)
	require.NoError(t, r.Bind(testChain))
	extend(t, r, 0, "a=1", "a=2")
	before := bytesOf(t, s)

	r = open(t, s, 5)
	require.NoError(t, r.Bind(testChain))
	other := testChain
	other.ID = "two"
	require.ErrorIs(t, r.Bind(other), follower.ErrWrongDatabase)

	for want, edit := range map[string]func(*backend.Schema){
		`its backend is "kv", and this one is "other"`:     func(s *backend.Schema) { s.Name = "other" },
		`version 1 of backend "kv", and this is version 2`: func(s *backend.Schema) { s.Version = 2 },
		`settings "" of backend "kv", and these are "x"`:   func(s *backend.Schema) { s.Settings = "x" },
		`lacks its table "kv"`:                             func(s *backend.Schema) { s.Tables = nil },
		`has a new table "totals"`:                         func(s *backend.Schema) { s.Tables = backend.Tables(totals, kv) },
		`maps "string" to "string", and this backend's "string" to "bytes"`: func(s *backend.Schema) {
			s.Tables = backend.Tables(backend.NewTable("kv", backend.String, backend.Bytes))
		},
	} {
		schema := kvSchema
		edit(&schema)
		b := backend.New(schema, scripted.Apply)
		_, err := follower.Open(t.Context(), s, b, follower.Config{Window: 1})
		require.ErrorIs(t, err, follower.ErrWrongDatabase)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "reset")
		reader, err := follower.NewReader(s, b)
		require.NoError(t, err)
		require.ErrorIs(t, reader.View(func(*backend.View) error { return nil }), follower.ErrWrongDatabase)
	}
	require.Equal(t, before, bytesOf(t, s))
}

func TestUnknownContentIsNeverTouched(t *testing.T) {
	for want, spoil := range map[string]func(store.Store){
		"has format 3, and this program knows only up to 2": func(s store.Store) {
			open(t, s, 5)
			tamper(t, s, store.State, "\x00\x00head", func(b []byte) []byte { return wire.Seal(append([]byte("chainfollow\x03"), b[12:len(b)-8]...), 0) })
		},
		"holds something other": func(s store.Store) { tamper(t, s, store.State, "mine", func([]byte) []byte { return []byte{} }) },
		"holds something":       func(s store.Store) { tamper(t, s, store.Inverse, "mine", func([]byte) []byte { return []byte{} }) },
	} {
		s := memory.New()
		spoil(s)
		before := bytesOf(t, s)
		_, err := follower.Open(t.Context(), s, scripted, follower.Config{})
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, follower.Reset(t.Context(), s), want)
		require.Equal(t, before, bytesOf(t, s))
	}
}

func TestADamagedDatabaseIsRefusedAndCanBeReset(t *testing.T) {
	for key, want := range map[string]string{"\x00\x00head": "cursor", "\x00\x00identity": "identity"} {
		s := memory.New()
		extend(t, open(t, s, 5), 0, "a=1")
		tamper(t, s, store.State, key, flipByte(11))
		_, err := follower.Open(t.Context(), s, scripted, follower.Config{})
		require.ErrorContains(t, err, "the database's "+want+": the record is damaged")
		_, err = follower.Copy(t.Context(), memory.New(), s)
		require.ErrorContains(t, err, "the record is damaged")
		require.NoError(t, follower.Reset(t.Context(), s))
		require.Empty(t, bytesOf(t, s))
	}
}

func TestAWipeThatIsCutShortIsFinishedByTheNextWriter(t *testing.T) {
	onEngines(t, func(t *testing.T, reopen disk) {
		for n := int64(1); n <= 4; n++ {
			s := &spy{Store: reopen()}
			r := open(t, s, 5)
			require.NoError(t, r.Bind(testChain))
			extend(t, r, 0, "a=1", "b=2")
			s.failAt(n, n < 4)
			require.ErrorIs(t, r.Armageddon(t.Context()), errDisk)
			require.ErrorIs(t, r.Apply(grow(r.Tip(), 0, "c=3")...), errDisk)
			require.ErrorIs(t, r.View(func(*backend.View) error { return nil }), follower.ErrUnfinished)
			_, _, err := follower.Digest(t.Context(), s)
			require.ErrorIs(t, err, follower.ErrUnfinished)
			require.Equal(t, follower.Status{Phase: follower.Unfinished, Window: 5}, statusOf(t, s))

			again := reopen()
			r = open(t, again, 0)
			require.Equal(t, 5, r.Window())
			require.Equal(t, []chain.Point{{}}, r.Points())
			require.Len(t, bytesOf(t, again), 2, "only the cursor and the identity")
			require.Zero(t, statusOf(t, again).Chain)
		}
	})
}

func TestArmageddonDropsWhatWasStagedAndKeepsTheWindow(t *testing.T) {
	s := memory.New()
	open(t, s, 7)
	r := open(t, s, 0)
	require.NoError(t, r.Stage(grow(r.Tip(), 0, "a=1")...))
	require.NoError(t, r.Armageddon(t.Context()))
	extend(t, r, 0, "a+2")
	require.Equal(t, rows{"a": "2"}, stateOf(t, r))
	require.Equal(t, 7, statusOf(t, s).Window)

	require.NoError(t, follower.Reset(t.Context(), s))
	require.Equal(t, follower.Status{Phase: follower.Empty}, statusOf(t, s))
	require.ErrorIs(t, r.View(func(*backend.View) error { return nil }), follower.ErrEmpty)
	require.Equal(t, digestOf(t, memory.New()), digestOf(t, s))

	_, err := follower.Open(t.Context(), s, totaller{}, follower.Config{})
	require.NoError(t, err)
	require.ErrorIs(t, r.View(func(*backend.View) error { return nil }), follower.ErrWrongDatabase)
}

func TestTheDigestDependsOnTheRowsAlone(t *testing.T) {
	restored := memory.New()
	extend(t, open(t, restored, 5), deep, "ab=c")
	onEngines(t, func(t *testing.T, reopen disk) {
		s := reopen()
		r := open(t, s, 2)
		extend(t, r, 0, "a=bc")
		require.NotEqual(t, digestOf(t, restored), digestOf(t, s))
		tip := extend(t, r, 0, "-a", "ab=c")
		digest, at, err := follower.Digest(t.Context(), s)
		require.NoError(t, err)
		require.Equal(t, digestOf(t, restored), digest)
		require.Equal(t, tip, at)

		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		_, _, err = follower.Digest(cancelled, s)
		require.ErrorIs(t, err, context.Canceled)
	})
}

func TestACopyIsADatabase(t *testing.T) {
	src := memory.New()
	r := open(t, src, 5)
	fork := extend(t, r, 0, "a=1 empty=")
	tip := extend(t, r, 0, "a=2 big="+strings.Repeat("v", 33<<20)+" last=1")
	onEngines(t, func(t *testing.T, reopen disk) {
		dst := &spy{Store: reopen()}
		tamper(t, dst, store.State, "\x00\x01stale", func([]byte) []byte { return nil })
		dst.failAt(3, true)
		_, err := follower.Copy(t.Context(), dst, src)
		require.ErrorIs(t, err, errDisk)
		require.Equal(t, follower.Unfinished, statusOf(t, dst).Phase)
		tamper(t, dst, store.State, "\x00\x01stale", func([]byte) []byte { return []byte{} })

		written := 0
		dst.write = func(_ int64, b store.Batch, land func() error) error {
			for _, w := range b[store.State] {
				if w.Value != nil {
					written++
				}
			}
			return land()
		}
		at, err := follower.Copy(t.Context(), dst, src)
		require.NoError(t, err)
		require.Equal(t, tip, at)
		require.Equal(t, 4+3, written, "each row once, the marker, the cursor and the identity")
		require.Equal(t, digestOf(t, src), digestOf(t, dst))
		copied := open(t, reopen(), 0)
		require.NoError(t, copied.RollBack(fork))
		require.Equal(t, rows{"a": "1", "empty": ""}, stateOf(t, copied))
	})
	_, err := follower.Copy(t.Context(), src, src)
	require.ErrorContains(t, err, "holds a state already")
	extend(t, r, 0, "still=writing")
	_, err = follower.Copy(t.Context(), memory.New(), memory.New())
	require.ErrorIs(t, err, follower.ErrEmpty)
}

// formatOne is a database in format 1. It must open in every later version.
var formatOne = rows{
	"0 000068656164": "636861696e666f6c6c6f77010202232cf702750effed00010108313a6e3d6120653d020f323a6e2b62202d65206b3d7620406d360835faa07fa06e",
	"0 00006964656e74697479": hex.EncodeToString([]byte(`{"chain":{"kind":"test","id":"one","genesis":"67","start":1,"filter":"all"},` +
		`"backend":{"name":"kv+totals","version":2,"settings":"kv v1 \"\", totals v1 \"\"",` +
		`"tables":[{"name":"kv","key":"string","value":"string"},{"name":"totals","key":"string","value":"int64"}]}}`)),
	"0 00016b":             "76",
	"0 00016e":             "6162",
	"0 00026e":             "8000000000000003",
	"1 6f0000000000000000": "00100300016e026103000165010300016b00010d6e2b62202d65206b3d7620406d1ad4789bf2076f0a",
	"1 700000000000000000": "020f323a6e2b62202d65206b3d7620406d8e3884de4cafac7485a5904ac3f2b765046e6f7465016d5e934fc7f11be964",
}

func TestFormatOne(t *testing.T) {
	b := backend.Compose(scripted, totaller{})
	written := memory.New()
	r, err := follower.Open(t.Context(), written, b, follower.Config{Window: 2})
	require.NoError(t, err)
	require.NoError(t, r.Bind(testChain))
	base := extend(t, r, deep, "n=a e=")
	extend(t, r, 0, "n+b -e k=v @m")
	formatTwo := maps.Clone(formatOne)
	formatTwo["0 000068656164"] = "636861696e666f6c6c6f77020202232cf702750effed00010108313a6e3d6120653d020f323a6e2b62202d65206b3d7620406d00b79250912f34b048"
	require.Equal(t, formatTwo, bytesOf(t, written))

	s := memory.New()
	for row, value := range formatOne {
		key, err := hex.DecodeString(row[2:])
		require.NoError(t, err)
		raw, err := hex.DecodeString(value)
		require.NoError(t, err)
		tamper(t, s, store.Column(row[0]-'0'), string(key), func([]byte) []byte { return raw })
	}
	require.Equal(t, "3306d6893fff3a7509d77b6fbef2dce66d5be6d6266107bfbe298f67c2e45b3f", digestOf(t, s))
	require.Equal(t, formatOne, bytesOf(t, s), "reading migrates nothing")
	r, err = follower.Open(t.Context(), s, b, follower.Config{})
	require.NoError(t, err)
	require.Equal(t, formatTwo, bytesOf(t, s))
	require.NoError(t, r.RollBack(base))
	require.Equal(t, rows{"n": "a", "e": ""}, stateOf(t, r))
}

func TestTheStartMovesOnlyBeforeTheFirstBlock(t *testing.T) {
	s := memory.New()
	require.NoError(t, follower.MoveStart(t.Context(), s, 7))
	require.Empty(t, bytesOf(t, s))
	require.NoError(t, open(t, s, 5).Bind(testChain))
	want := statusOf(t, s)
	want.Chain.Start = 7
	require.NoError(t, follower.MoveStart(t.Context(), s, 7))
	require.Equal(t, want.Identity, statusOf(t, s).Identity)

	r := open(t, s, 0)
	require.Equal(t, want, statusOf(t, s))
	require.ErrorIs(t, r.Bind(testChain), follower.ErrWrongDatabase)
	extend(t, r, 0, "a=1")
	before := bytesOf(t, s)
	require.NoError(t, follower.MoveStart(t.Context(), s, 7))
	require.ErrorIs(t, follower.MoveStart(t.Context(), s, 8), follower.ErrWrongDatabase)
	require.Equal(t, before, bytesOf(t, s))
}

// On a remote database, a writer that stays open keeps every other process out.
func TestNoCallLeavesItsWriterOpen(t *testing.T) {
	src := memory.New()
	open(t, src, 5)
	failing := hooked{scripted, func(string) error { return errBackend }}
	for name, call := range map[string]func(store.Store){
		"Follow":        func(s store.Store) { _ = follow(t, s, follower.Options{}, threeBlocks) },
		"Reset":         func(s store.Store) { _ = follower.Reset(t.Context(), s) },
		"MoveStart":     func(s store.Store) { _ = follower.MoveStart(t.Context(), s, 1) },
		"Copy":          func(s store.Store) { _, _ = follower.Copy(t.Context(), s, src) },
		"a failed Open": func(s store.Store) { _, _ = follower.Open(t.Context(), s, failing, follower.Config{}) },
	} {
		s := &spy{Store: memory.New()}
		call(s)
		require.ErrorIs(t, s.writer.Commit(store.Batch{}), store.ErrFenced, name)
	}
}

func TestACancelledCopyStaysUnfinished(t *testing.T) {
	src, dst := memory.New(), &spy{Store: memory.New()}
	extend(t, open(t, src, 5), 0, "a=1")
	ctx, cancel := context.WithCancel(t.Context())
	dst.afterEachWrite(func() {
		if dst.writes.Load() == 3 { // the last of the wipe
			cancel()
		}
	})
	_, err := follower.Copy(ctx, dst, src)
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, follower.Unfinished, statusOf(t, dst).Phase)
}
