package proof

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/internal/guard"
)

// A tape is an engine that only records its changes, so that any can be lost.
type tape struct {
	Engine
	changes []Change
}

func (t *tape) Write(c Change) error {
	t.changes = append(t.changes, c)
	return nil
}

func (*tape) Compact(context.Context, store.Column, store.Range) error { return nil }

// stamps is a view of the stamps that are left of some changes.
type stamps struct {
	guard.View
	rows [store.Columns]map[string][]byte
}

func (s stamps) Iterate(c store.Column, _ store.Range) (guard.Iterator, error) {
	var page guard.Page
	for _, key := range slices.Sorted(maps.Keys(s.rows[c])) {
		page = page.Append([]byte(key), s.rows[c][key])
	}
	return onePage(page), nil
}

type onePage guard.Page

func (p onePage) Fill(guard.Page, int) (guard.Page, bool, error) { return guard.Page(p), false, nil }
func (onePage) Close() error                                     { return nil }

func TestEveryLossButThatOfTheEndIsRefused(t *testing.T) {
	recorded, row := new(tape), []store.Write{{Key: []byte("key")}}
	d := &database{engine: recorded, empty: true}
	require.NoError(t, cmp.Or(
		d.Commit(store.Batch{store.State: row}, ""),
		d.Commit(store.Batch{row, row}, ""),
		d.Commit(store.Batch{store.Inverse: row}, ""),
		d.Clear(t.Context(), store.State, store.Range{}),
		d.Clear(t.Context(), store.Inverse, store.Range{}),
		d.Commit(store.Batch{store.State: row}, ""),
		d.Commit(store.Batch{row, row}, ""),
	))
	type part struct {
		commit uint64
		column int
		Stamp
	}
	var parts []part
	for i, change := range recorded.changes {
		for c, stamp := range change.Stamps {
			if stamp.Put != nil {
				parts = append(parts, part{uint64(i + 1), c, stamp})
			}
		}
	}
	require.Len(t, parts, 11)

	for kept := range 1 << len(parts) {
		left := stamps{rows: [...]map[string][]byte{{}, {}}}
		var newest uint64
		for i, p := range parts {
			if kept>>i&1 == 1 {
				newest = p.commit
				delete(left.rows[p.column], string(p.Drop))
				for _, w := range p.Put {
					left.rows[p.column][string(w.Key)] = w.Value
				}
			}
		}
		whole := true
		for i, p := range parts {
			whole = whole && (p.commit > newest || kept>>i&1 == 1)
		}
		found, err := readStamps(left)
		if whole {
			require.NoError(t, err, "%011b", kept)
			require.Equal(t, newest, found.commits())
		} else {
			require.ErrorIs(t, err, store.ErrDamaged, "%011b", kept)
		}
	}
}

// These bytes are in users' databases.
func TestStoredForm(t *testing.T) {
	change := Change{Batch: store.Batch{store.Inverse: {{Key: []byte("key")}}}}
	mark{counts: [...]uint64{6, 0}}.stamp(&change, "block 9")
	number := func(n byte) []byte { return append(make([]byte, 7), n) }
	key := func(n byte) []byte { return append([]byte("\x00\x00store:"), number(n)...) }
	require.Equal(t, [...]Stamp{
		{Put: []store.Write{{Key: key(7), Value: bytes.Join([][]byte{number(7), number(1), []byte("block 9")}, nil)}}, Drop: key(6)},
		{Put: []store.Write{{Key: key(0), Value: []byte{}}, {Key: key(1), Value: []byte{}}}},
	}, change.Stamps)
}
