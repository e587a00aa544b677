package rollback

import (
	"errors"

	"github.com/chainfollow/chainfollow/store"
)

// Displaced calls yield with the key of each row that e's block has changed, and reads
// none of them. It refuses a block with a hand-written inverse, which only [Undo] can follow.
func Displaced(from store.Reader, e Entry, yield func(key []byte)) error {
	return e.apply(from, keyLister(yield))
}

// A keyLister is a target that changes nothing.
type keyLister func(key []byte)

func (yield keyLister) Set(key, _ []byte) { yield(key) }

func (keyLister) ApplyInverse(int, []byte) error {
	return errors.New("they were written by Follow, and the backend no longer has ApplyInverse")
}
