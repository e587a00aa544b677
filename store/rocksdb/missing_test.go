//go:build !rocksdb || !cgo

package rocksdb_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/chainfollow/chainfollow/store/rocksdb"
)

func TestOpenSaysHowToGetTheEngine(t *testing.T) {
	_, err := rocksdb.Open(t.TempDir())
	assert.ErrorContains(t, err, "-tags rocksdb")
}
