package abi_test

import (
	"testing"

	"github.com/chainfollow/chainfollow/backend/erc20"
)

func BenchmarkTransfer(b *testing.B) {
	log := transferLog()
	b.Run("declared", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if _, err := transfer.Decode(log); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("by hand", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if _, ok := erc20.Parse(*log); !ok {
				b.Fatal("not a transfer")
			}
		}
	})
}
