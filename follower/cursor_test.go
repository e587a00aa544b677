package follower

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/wire"
	"github.com/chainfollow/chainfollow/rollback"
)

func FuzzCursor(f *testing.F) {
	span := rollback.Span{Tip: chain.Point{Slot: 300, Hash: "tip"}, First: 1, Count: 2}
	sealed := cursor{phase: backend.Following, window: 1000, identity: 7, span: span, finalBelow: 9}.write().Value
	f.Add(sealed[:len(sealed)-8])
	f.Add([]byte(magic + "\x01\x03"))
	f.Fuzz(func(t *testing.T, fields []byte) {
		// Sealed, to get past the checksum.
		if cur, err := decodeCursor(wire.Seal(fields[:len(fields):len(fields)], 0)); err == nil {
			again, err := decodeCursor(cur.write().Value)
			require.NoError(t, err)
			cur.outdated = false
			require.Equal(t, cur, again)
		}
	})
}
