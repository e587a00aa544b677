package evm

import (
	"sync"
	"time"

	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// finality keeps an endpoint's answer for the tag "finalized". The question rides
// along with a look at the head, but providers bill each call, so it is asked
// only after the head has changed.
type finality struct {
	mu    sync.Mutex
	below uint64 // the number after the finalized block, or 0
	// head is the newest that was seen, and askedAt what it was at the last answer.
	head, askedAt Hash
	next          time.Time // before which it is not asked again
}

func (f *finality) due() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.askedAt == Hash{} || f.askedAt != f.head && !time.Now().Before(f.next)
}

// update takes the answer that came together with the given head.
func (f *finality) update(call jsonrpc.Call, head Hash) {
	f.mu.Lock()
	defer f.mu.Unlock()
	pause := time.Second
	switch number := call.Result.(*wireHeader).Number; {
	case call.Err == nil && number != nil:
		f.below = uint64(*number) + 1
	case !refused(call.Err) && !lags(call.Err) && call.Err != nil:
		return // a rate limit, say
	case f.below == 0 && refused(call.Err): // the node lacks the tag
		pause = time.Minute
	}
	f.askedAt, f.next = head, time.Now().Add(pause)
}

// at notes the node's head, and returns [chain.Status.FinalBelow].
func (f *finality) at(head *Header) uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.head = head.Hash
	return min(f.below, head.Number+1)
}
