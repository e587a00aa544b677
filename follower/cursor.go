package follower

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/internal/core/advice"
	"github.com/chainfollow/chainfollow/internal/core/wire"
	"github.com/chainfollow/chainfollow/rollback"
	"github.com/chainfollow/chainfollow/store"
)

// The phases of a database that has no state to read.
const (
	// Empty is a database that is new, or has been reset.
	Empty backend.Phase = "empty"
	// Unfinished is one whose wipe, genesis or copy is under way or was cut
	// short. The next writer wipes it.
	Unfinished backend.Phase = "unfinished"
)

// format is the version of every stored layout. Changing one needs a migration.
// Format 1 has no finalBelow in its cursor, and shorter names for some codecs in its
// identity. One commit of those two records migrates it.
const format = 2

// The follower's own records are in table 0 of the State column.
var (
	cursorKey   = []byte("\x00\x00head")
	identityKey = []byte("\x00\x00identity")
	burstKey    = []byte("\x00\x00burst") // the latest [rollback.Burst], if any
	// instanceKey holds a random name for the database, once a [Tracker] has been used on it.
	// A wipe removes it, since the same blocks may give other rows after one.
	instanceKey = []byte("\x00\x00instance")
)

// A cursor is the record of where the database stands, which every commit writes. Every
// format keeps its first two fields and its seal, so that any program can tell the format.
// In the terms of package wire:
//
//	"chainfollow" format(number)
//	phase(number: 0 unfinished, 1 restoring, 2 following) window(number)
//	identity(word) first(number) count(number) base(point) tip(point)
//	finalBelow(number) seal(seed 0)
type cursor struct {
	phase    backend.Phase
	window   int
	identity uint64 // the checksum of the identity record, or 0 if there is none
	span     rollback.Span
	// finalBelow is the highest [chain.Event.FinalBelow] that still holds.
	finalBelow uint64
	// outdated says that the record was read in an older format.
	outdated bool
}

const magic = "chainfollow"

var (
	storedPhases = []backend.Phase{Unfinished, backend.Restoring, backend.Following}
	errForeign   = errors.New("the database holds something other than a chainfollow state: name another")
)

func (cur cursor) write() store.Write {
	b := binary.AppendUvarint([]byte(magic), format)
	b = binary.AppendUvarint(b, uint64(slices.Index(storedPhases, cur.phase)))
	b = binary.AppendUvarint(b, uint64(cur.window))
	b = binary.BigEndian.AppendUint64(b, cur.identity)
	b = binary.AppendUvarint(binary.AppendUvarint(b, cur.span.First), cur.span.Count)
	b = wire.AppendPoint(wire.AppendPoint(b, cur.span.Base), cur.span.Tip)
	b = binary.AppendUvarint(b, cur.finalBelow)
	return store.Write{Key: cursorKey, Value: wire.Seal(b, 0)}
}

func decodeCursor(record []byte) (cursor, error) {
	if !bytes.HasPrefix(record, []byte(magic)) {
		return cursor{}, errForeign
	}
	r := wire.Unseal(record, 0)
	r.Take(uint64(len(magic)))
	version := r.Number()
	if version > format {
		return cursor{}, fmt.Errorf("the database has format %d, and this program knows only up to %d: upgrade the program", version, format)
	}
	phase, window := r.Number(), r.Number()
	cur := cursor{window: int(window), identity: r.Word(), outdated: version < format}
	cur.span = rollback.Span{First: r.Number(), Count: r.Number(), Base: r.Point(), Tip: r.Point()}
	if !cur.outdated {
		cur.finalBelow = r.Number()
	}
	if r.End() != nil || version == 0 || phase >= uint64(len(storedPhases)) || window > math.MaxInt32 {
		return cursor{}, damaged("cursor")
	}
	cur.phase = storedPhases[phase]
	return cur, nil
}

func damaged(record string) error {
	return advice.Append(fmt.Errorf("the database's %s: %w", record, wire.ErrDamaged), ": restore a backup, or reset it")
}

func readCursor(from store.Reader) (cursor, error) {
	record, err := from.Get(store.State, cursorKey)
	if err != nil {
		return cursor{}, err
	}
	if record != nil {
		return decodeCursor(record)
	}
	for c := range store.Columns {
		found := false
		err := from.Scan(c, store.Range{}, func(_, _ []byte) bool {
			found = true
			return false
		})
		if err != nil {
			return cursor{}, err
		}
		if found {
			return cursor{}, errForeign
		}
	}
	return cursor{phase: Empty}, nil
}

// readable returns why the database has no state, if it has none.
func (cur cursor) readable() error {
	switch cur.phase {
	case Empty:
		return ErrEmpty
	case Unfinished:
		return ErrUnfinished
	default:
		return nil
	}
}
