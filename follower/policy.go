package follower

import "github.com/chainfollow/chainfollow/backend"

// A backlog is what a Runner has not committed yet. Its two methods are the whole
// policy of when to commit.
type backlog struct {
	changed    bool // something has been staged since the last batch
	inFlight   bool // the last batch has not landed
	flushed    bool // Flush has been called since the last batch
	full       bool // the staged writes have used their share of the memory
	rolledBack bool // a rollback is staged
	bytes      int  // of the staged rows
}

// followedBatch is how many bytes of followed blocks' rows are worth a commit. Such
// rows are slow to write, so their commit starts before the memory is full, and runs
// beside the next blocks.
const followedBatch = 8 << 20

// ready reports whether a commit should start now. There is one at a time, so the
// blocks that come during one commit share the next.
func (b *backlog) ready() bool {
	return b.changed && !b.inFlight && (b.flushed || b.full || b.rolledBack)
}

// holdsUp reports whether the next event has to wait for a commit to start or land.
// If so, the Runner calls Flush. Last is the phase of the newest block, and next that
// of the event. Overlapped says that the caller writes batches while the next blocks
// run, which makes some early commits worth their cost.
func (b *backlog) holdsUp(isRollBack bool, last, next backend.Phase, overlapped bool) bool {
	switch {
	case isRollBack: // it is verified against the store, which must hold everything
		return b.changed || b.inFlight
	case b.full || b.rolledBack:
		return b.changed
	case overlapped && next == backend.Following:
		// Restored blocks commit fastest with no inverse ops beside them.
		return b.changed && !b.inFlight && (last == backend.Restoring || b.bytes >= followedBatch)
	default:
		return false
	}
}
