package pebble_test

import (
	"testing"

	"github.com/chainfollow/chainfollow/store/pebble"
	"github.com/chainfollow/chainfollow/store/storetest"
)

func TestContract(t *testing.T) { storetest.Run(t, pebble.Engine(), testing.TB.TempDir) }

func BenchmarkEngine(b *testing.B) { storetest.Benchmark(b, pebble.Engine(), testing.TB.TempDir) }
