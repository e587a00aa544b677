//go:build !rocksdb

package main

import "errors"

func openHandWritten(string, bool) (indexer, error) {
	return nil, errors.New("the baseline needs RocksDB: run make bench")
}
