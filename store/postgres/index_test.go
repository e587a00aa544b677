package postgres_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/postgres/pgtest"
)

func TestABackendsIndexFollowsItsTable(t *testing.T) {
	t.Parallel()
	const tokens = 3000
	owners := backend.NewTable("owners", backend.Uint64, backend.Uint64)
	byOwner := backend.NewIndex(owners, "by_owner", backend.Uint64, func(_, owner uint64) uint64 { return owner })
	// A block deals all tokens out anew, to so many owners as its body says.
	dealer := backend.New(backend.Schema{Name: "dealer", Tables: backend.Tables(owners)}, func(tx *backend.Tx, b chain.Block[uint64]) error {
		for token := range uint64(tokens) {
			owners.Put(tx, token, token%b.Body)
		}
		return nil
	})
	location := pgtest.Start(t).Location()

	// Each step opens the database again, so that no row comes from memory.
	step := func(among uint64, change func(*follower.Runner[uint64]) error) {
		db := open(t, location, store.Create)
		runner, err := follower.Open(t.Context(), db, dealer, follower.Config{})
		require.NoError(t, err)
		require.NoError(t, change(runner))
		var want, got [][2]uint64
		for owner := range among {
			for token := owner; token < tokens; token += among {
				want = append(want, [2]uint64{token, owner})
			}
		}
		require.NoError(t, runner.View(func(v *backend.View) error {
			for token, owner := range byOwner.Scan(v).All() {
				got = append(got, [2]uint64{token, owner})
			}
			return nil
		}))
		assert.Equal(t, want, got)
		require.NoError(t, db.Close())
	}
	block := func(slot, among uint64) chain.Block[uint64] {
		return chain.Block[uint64]{Slot: slot, Hash: chain.Hash(fmt.Sprint(slot)), Body: among}
	}
	first, second := block(1, 7), block(2, 11)
	step(7, func(r *follower.Runner[uint64]) error {
		return r.Apply(chain.Forward(first, "", follower.DefaultWindow))
	})
	step(11, func(r *follower.Runner[uint64]) error { return r.Apply(chain.Forward(second, first.Hash, 0)) })
	step(7, func(r *follower.Runner[uint64]) error { return r.RollBack(first.Point()) })
}
