package follower

import (
	"slices"
	"sync"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/rollback"
	"github.com/chainfollow/chainfollow/store"
)

const (
	// pastMemory is the budget of one view of a past point. Its rows get half.
	pastMemory = 256 << 20
	// Readers that want N confirmations all ask for the same few earlier blocks, until
	// the next block. These are how many such views are cached, and the largest one.
	cachedPasts     = 8
	cachedPastBytes = 4 << 20
)

// A pastKey identifies a cached view of an earlier block. The tip alone does not: a
// corrected backend makes other changes for the same blocks.
type pastKey struct {
	identity, changes uint64
	tip               chain.Point
}

type cachedPast struct {
	key    pastKey
	undone *state.Shared
}

// A pastCache holds the latest few views of earlier blocks.
type pastCache struct {
	mu   sync.Mutex
	kept []cachedPast // oldest first
}

func (c *pastCache) get(key pastKey) *state.Shared {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.kept {
		if p.key == key {
			return p.undone
		}
	}
	return nil
}

func (c *pastCache) keep(key pastKey, undone *state.Shared) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kept = slices.DeleteFunc(c.kept, func(p cachedPast) bool { return p.key == key })
	c.kept = append(slices.Delete(c.kept, 0, max(0, len(c.kept)+1-cachedPasts)), cachedPast{key, undone})
}

// pastOf returns a buffer over from in which the blocks of later, newest first, have
// been taken back. It is only to be read.
func (r *Reader) pastOf(from store.Reader, cur cursor, later []rollback.Entry) (*state.Buffer, error) {
	key := pastKey{cur.identity, rollback.Fingerprint(later), cur.span.Tip}
	if undone := r.pasts.get(key); undone != nil {
		return undone.Over(from), nil
	}
	b := state.NewBuffer(from, pastMemory, false)
	for _, e := range later {
		if b.Spent() {
			return nil, ErrTooFarBack
		}
		if err := r.schema.undo(e, from, b); err != nil {
			return nil, err
		}
	}
	if b.Size() > cachedPastBytes {
		return b, nil
	}
	undone := b.Share()
	r.pasts.keep(key, undone)
	return undone.Over(from), nil
}
