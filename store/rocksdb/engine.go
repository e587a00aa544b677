// Package rocksdb keeps a database in a folder, on RocksDB 10, with a column
// family for each column.
//
// The engine is built in by the build tag "rocksdb" together with cgo. Without
// them this package still compiles, and says so when asked to open a database.
package rocksdb

import (
	"context"

	"github.com/chainfollow/chainfollow/store"
)

const name = "rocksdb"

// Open opens the database in a folder for writing, and creates it if need be.
func Open(path string) (store.Store, error) {
	return store.Open(context.Background(), path, store.Create, Engine())
}
