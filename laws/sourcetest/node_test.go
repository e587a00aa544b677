package sourcetest

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAServerThatPushesIsToldOfEachNewHead(t *testing.T) {
	n := &Node{chain: NewChain(Shape{}).Grow(3)}
	told := func(change func(Chain) Chain) bool {
		changed := n.Changed()
		n.change(change)
		select {
		case <-changed:
			return true
		default:
			return false
		}
	}
	assert.False(t, told(grow(0)))
	assert.True(t, told(grow(1)))
	assert.True(t, told(fork(1, 1)))
}
