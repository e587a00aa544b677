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

// atHead calls read with a snapshot of s and its head.
func atHead(s store.Store, read func(store.Reader, head) error) error {
	snapshot, err := s.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	h, err := readHead(snapshot)
	if err != nil {
		return err
	}
	return read(snapshot, h)
}

// Inspect returns the status of a database of any backend.
func Inspect(s store.Store) (status Status, err error) {
	err = atHead(s, func(from store.Reader, h head) (err error) {
		status, err = statusOf(from, h)
		return err
	})
	return status, err
}

func statusOf(from store.Reader, h head) (status Status, err error) {
	status = Status{
		Tip: h.span.Tip, Phase: h.phase, Oldest: h.span.Base,
		RollbackPoints: int(h.span.Count), Window: h.window, FinalBelow: h.finalBelow,
	}
	status.Identity, err = readIdentity(from, h)
	return status, err
}

// Digest returns a hash of the rows of all tables, and the point that they were
// read at. It is the same for the same rows, whatever the engine or the history:
// SHA-256 over each row in order of table name and key, as the table's name, the
// key and the value, each after its length as a varint.
func Digest(ctx context.Context, s store.Store) (digest string, at chain.Point, err error) {
	hash := sha256.New()
	out := bufio.NewWriter(hash)
	err = atHead(s, func(from store.Reader, h head) error {
		if at = h.span.Tip; h.phase == Empty {
			return nil
		}
		if err := h.readable(); err != nil {
			return err
		}
		id, err := readIdentity(from, h)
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
