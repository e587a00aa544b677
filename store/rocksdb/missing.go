//go:build !rocksdb || !cgo

package rocksdb

import "github.com/chainfollow/chainfollow/store"

// Available reports whether RocksDB is built into the program.
const Available = false

// Engine returns the engine, for [store.Open].
func Engine() store.Engine {
	return store.Engine{Name: name, Missing: "build with `make build`, or with cgo, RocksDB 10 and `-tags rocksdb`"}
}
