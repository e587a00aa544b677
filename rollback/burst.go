package rollback

import (
	"encoding/binary"
	"slices"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/wire"
)

// A Burst is the record of a commit that added more followed blocks than the window
// holds. Its oldest entries were never stored, so a watcher finds them here. In the
// terms of package wire:
//
//	the tip before the commit(point) the first entry's number(number)
//	each entry's point row(bytes), oldest first
type Burst []byte

// maxBurst is the size beyond which a burst is not kept: about 15,000 blocks. That
// many in one commit is a bulk sync, which no watcher follows block by block.
const maxBurst = 1 << 20

func (b *Burst) add(e *stagedEntry) {
	if *b == nil {
		*b = binary.AppendUvarint(wire.AppendPoint(nil, e.parent), e.number)
	}
	if len(*b) <= maxBurst {
		*b = wire.AppendBytes(*b, e.encode())
	}
}

// UpTo returns the tip before the commit, and the entries from there up to base, newest
// first. If the burst does not hold base, it returns that and no entries.
func (b Burst) UpTo(base chain.Point) (p chain.Point, later []Entry, err error) {
	if b == nil {
		return base, nil, nil
	}
	r := wire.Read(b)
	p = r.Point()
	for number := r.Number(); r.More(); number++ {
		e, err := decodeEntry(number, r.Bytes())
		if err != nil {
			return base, nil, err
		}
		later = append(later, e)
		if e.Point == base {
			slices.Reverse(later)
			return p, later, nil
		}
	}
	return base, nil, r.End()
}
