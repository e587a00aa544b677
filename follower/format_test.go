package follower_test

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
	"github.com/chainfollow/chainfollow/store/pebble"
	"github.com/chainfollow/chainfollow/store/postgres"
	"github.com/chainfollow/chainfollow/store/postgres/pgtest"
	"github.com/chainfollow/chainfollow/store/rocksdb"
)

// The databases in testdata/format1 were written by commit 8830dd5, with a window of 3:
// this backend, bound to testChain, applied these events.

func format1Backend[T any](value T) backend.Backend[string] {
	table := backend.NewTable("marshalled", backend.Uint64, backend.Struct[struct{ Value T }]())
	marshalling := backend.New(backend.Schema{Name: "marshalling", Tables: backend.Tables(table)}, func(tx *backend.Tx, b chain.Block[string]) error {
		table.Put(tx, b.Slot, struct{ Value T }{value})
		return nil
	})
	return backend.Compose(scripted, totaller{}, marshalling)
}

func format1Events() []event {
	events := grow(chain.Point{}, 0, "n+1 gone=1", "n+2 empty=", "n+3 @three", "n+4 @four", "n+5 -gone @five", "n+6 x=1 @six")
	events[0].Ahead, events[1].Ahead = deep, deep
	return events
}

var format1Time = time.Unix(1_700_000_000, 0).UTC()

// format1Digest is what that commit gave as their digest.
const format1Digest = "5105713cdc2b6769238133ecf94b42aef701de3fb1d5a119375c393098bc2477"

// onFormat1 gives test a function that makes a fresh copy of each engine's database.
func onFormat1(t *testing.T, test func(*testing.T, func() store.Store)) {
	opened := func(t *testing.T, location string, e store.Engine) store.Store {
		s, err := store.Open(t.Context(), location, store.ReadWrite, e)
		require.NoError(t, err)
		t.Cleanup(func() { s.Close() })
		return s
	}
	for _, e := range []store.Engine{pebble.Engine(), rocksdb.Engine()} {
		t.Run(e.Name, func(t *testing.T) {
			if e.Missing != "" {
				t.Skip(e.Missing)
			}
			test(t, func() store.Store {
				dir := t.TempDir()
				require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata/format1", e.Name))))
				return opened(t, dir, e)
			})
		})
	}
	t.Run("postgres", func(t *testing.T) {
		url := pgtest.Start(t).URL()
		dump, err := os.ReadFile("testdata/format1/postgres.sql")
		require.NoError(t, err)
		var last store.Store
		test(t, func() store.Store {
			if last != nil {
				require.NoError(t, last.Close())
			}
			conn, err := pgx.Connect(t.Context(), url)
			require.NoError(t, err)
			defer conn.Close(t.Context())
			_, err = conn.Exec(t.Context(), "DROP SCHEMA IF EXISTS chainfollow CASCADE;"+string(dump))
			require.NoError(t, err)
			last = opened(t, url, postgres.Engine())
			return last
		})
	})
}

func TestADatabaseOfFormat1OpensRollsBackAndGoesOn(t *testing.T) {
	b, events := format1Backend(format1Time), format1Events()
	fork := events[2].Point()
	branch := grow(fork, 0, "n+a", "n+b y=1")
	clean := memory.New()
	r, err := follower.Open(t.Context(), clean, b, follower.Config{})
	require.NoError(t, err)
	require.NoError(t, r.Apply(append(events[:3:3], branch...)...))

	onFormat1(t, func(t *testing.T, fresh func() store.Store) {
		for _, landed := range []bool{false, true} {
			s := &spy{Store: fresh()}
			readable := func() {
				require.Equal(t, format1Digest, digestOf(t, s))
				reader, err := follower.NewReader(s, b)
				require.NoError(t, err)
				require.NoError(t, reader.ViewAt(follower.AtPoint(fork), func(v *backend.View) error {
					require.Equal(t, rows{"n": "123", "gone": "1", "empty": ""}, rowsOf(v))
					return nil
				}))
			}
			readable()
			s.failAt(1, landed) // the migration
			_, err := follower.Open(t.Context(), s, b, follower.Config{})
			require.ErrorIs(t, err, errDisk)
			readable()

			r, err := follower.Open(t.Context(), s, b, follower.Config{})
			require.NoError(t, err)
			require.NoError(t, r.Bind(testChain))
			history, err := r.History()
			require.NoError(t, err)
			require.Len(t, history, 3)
			require.Equal(t, "four", history[0].Meta["note"])
			require.NoError(t, r.RollBack(fork))
			require.NoError(t, r.Apply(branch...))
			require.Equal(t, digestOf(t, clean), digestOf(t, s))

			_, err = follower.Open(t.Context(), s, format1Backend(netip.Addr{}), follower.Config{})
			require.ErrorIs(t, err, follower.ErrWrongDatabase, "the migration has recorded the type")
		}
	})
}
