package chain_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/chainfollow/chainfollow/chain"
)

func TestAChangeOfFilterIsNamed(t *testing.T) {
	const address = "0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2"
	for _, c := range []struct{ before, now, want string }{
		{"address=0xa,0xd topic0=0x1", "address=0xa," + address + ",0xd topic0=0x1", "the filter adds address " + address},
		{"address=0xa,0xb", "address=0xb", "the filter removes address 0xa"},
		{"topic1=0x1", "topic2=0x1", "the filter adds topic2 0x1, and removes topic1 0x1"},
		{"", "receipts", "the filter adds receipts"},
		{"n=1", "n=1,2,3,4,5,6", "the filter adds n 2, n 3, n 4 and 2 more"},
		// These are not lists of items: an order, a hash of a list, and free text.
		{"n=1,2", "n=2,1", `the filter is "n=2,1", not "n=1,2"`},
		{"address=0xa", "address=1001:0xf", `the filter is "address=1001:0xf", not "address=0xa"`},
		{"n > 1", "n > 2", `the filter is "n > 2", not "n > 1"`},
	} {
		assert.EqualError(t, chain.Identity{Filter: c.before}.Check(chain.Identity{Filter: c.now}), c.want)
	}
}
