package rollback

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/internal/core/wire"
)

// The targets seal what they are given, to get past the checksum.

func FuzzEntry(f *testing.F) {
	sealed := Entry{Point: chain.Point{Slot: 9, Hash: "h"}, Meta: map[string]string{"a": "b"}, sum: sum{1, 2}}.encode()
	f.Add(sealed[:len(sealed)-8])
	f.Fuzz(func(t *testing.T, fields []byte) {
		record := wire.Seal(fields[:len(fields):len(fields)], 7)
		_, err := decodeEntry(8, record)
		require.ErrorIs(t, err, wire.ErrDamaged, "a record in the wrong place")
		if e, err := decodeEntry(7, record); err == nil {
			again, err := decodeEntry(7, e.encode())
			require.NoError(t, err)
			require.Equal(t, e, again)
		}
	})
}

func FuzzOps(f *testing.F) {
	f.Add([]byte{displacedSection, 6, 3, 0, 1, 'k', 2, 'v', ownSection, 1, 'x'})
	f.Add([]byte{displacedSection, 3, 1, 0, 0})
	f.Add([]byte{2, 0})
	f.Fuzz(func(t *testing.T, ops []byte) {
		if err := applyOps(wire.Read(ops), keyCheck{t: t}); err != nil {
			require.ErrorIs(t, err, wire.ErrDamaged)
		}
	})
}

// A keyCheck requires each key to name a table.
type keyCheck struct{ t *testing.T }

func (k keyCheck) Set(key, _ []byte)            { require.GreaterOrEqual(k.t, len(key), state.PrefixSize) }
func (keyCheck) ApplyInverse(int, []byte) error { return nil }

func TestOpsOfAnUnknownKindOrWithNoTableAreRefused(t *testing.T) {
	for _, ops := range [][]byte{{2, 0}, {displacedSection, 3, 1, 0, 0}, {displacedSection, 4, 2, 0, 1, 9}, {ownSection, 9}} {
		err := applyOps(wire.Read(ops), keyCheck{t: t})
		require.ErrorIs(t, err, wire.ErrDamaged, "%x", ops)
	}
}
