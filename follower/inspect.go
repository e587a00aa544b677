package follower

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/internal/core/wire"
	"github.com/chainfollow/chainfollow/store"
)

// A Status is where a database stands.
type Status struct {
	Tip chain.Point `json:"tip"`
	// Phase may also be [Empty] or [Unfinished].
	Phase backend.Phase `json:"phase"`
	// Oldest is the oldest point that a rollback can reach.
	Oldest         chain.Point `json:"oldest"`
	RollbackPoints int         `json:"rollback_points"`
	Window         int         `json:"window"`
	// FinalBelow is the slot below which the source has called every block final, or
	// 0 if it never has. It may be above the tip. See [AtFinalized].
	FinalBelow uint64 `json:"final_below,omitempty"`
	// Identity is zero for a database that is new or reset. A resync keeps it, also
	// while the phase is [Unfinished].
	Identity
}

// atCursor calls read with a snapshot of s and its cursor.
func atCursor(s store.Store, read func(store.Reader, cursor) error) error {
	snapshot, err := s.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	cur, err := readCursor(snapshot)
	if err != nil {
		return err
	}
	return read(snapshot, cur)
}

// Inspect returns the status of a database of any backend.
func Inspect(s store.Store) (status Status, err error) {
	err = atCursor(s, func(from store.Reader, cur cursor) (err error) {
		status, err = statusOf(from, cur)
		return err
	})
	return status, err
}

func statusOf(from store.Reader, cur cursor) (status Status, err error) {
	status = Status{
		Tip: cur.span.Tip, Phase: cur.phase, Oldest: cur.span.Base,
		RollbackPoints: int(cur.span.Count), Window: cur.window, FinalBelow: cur.finalBelow,
	}
	status.Identity, err = readIdentity(from, cur)
	return status, err
}

// Digest returns a hash of the rows of all tables, and the point that they were
// read at. It is the same for the same rows, whatever the engine or the history:
// SHA-256 over each row in order of table name and key, as the table's name, the
// key and the value, each after its length as a varint.
func Digest(ctx context.Context, s store.Store) (digest string, at chain.Point, err error) {
	hash := sha256.New()
	out := bufio.NewWriter(hash)
	err = atCursor(s, func(from store.Reader, cur cursor) error {
		if at = cur.span.Tip; cur.phase == Empty {
			return nil
		}
		if err := cur.readable(); err != nil {
			return err
		}
		id, err := readIdentity(from, cur)
		for i := 0; i < len(id.Backend.Tables) && err == nil; i++ {
			err = from.Scan(store.State, store.Prefix(state.Prefix(i)), func(key, value []byte) bool {
				row := wire.AppendBytes(wire.AppendBytes(out.AvailableBuffer(), id.Backend.Tables[i].Name), key[state.PrefixSize:])
				_, _ = out.Write(binary.AppendUvarint(row, uint64(len(value)))) // a hash never fails
				_, _ = out.Write(value)
				return ctx.Err() == nil
			})
			err = cmp.Or(err, ctx.Err())
		}
		return err
	})
	if err := cmp.Or(err, out.Flush()); err != nil {
		return "", chain.Point{}, err
	}
	return hex.EncodeToString(hash.Sum(nil)), at, nil
}
