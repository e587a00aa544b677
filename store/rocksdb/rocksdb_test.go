//go:build rocksdb && cgo

package rocksdb_test

import (
	"testing"

	"github.com/chainfollow/chainfollow/store/rocksdb"
	"github.com/chainfollow/chainfollow/store/storetest"
)

func TestContract(t *testing.T) { storetest.Run(t, rocksdb.Engine(), testing.TB.TempDir) }

func BenchmarkEngine(b *testing.B) { storetest.Benchmark(b, rocksdb.Engine(), testing.TB.TempDir) }
