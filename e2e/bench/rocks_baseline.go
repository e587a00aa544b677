//go:build rocksdb

package main

import (
	"encoding/binary"

	"github.com/linxGnu/grocksdb"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
)

// handWritten is the baseline: what a competent engineer writes on grocksdb.
// Each block is one atomic batch with the cursor and, when following, an undo
// record.
type handWritten struct {
	db               *grocksdb.DB
	meta, data, undo *grocksdb.ColumnFamilyHandle
	read             *grocksdb.ReadOptions
	write            *grocksdb.WriteOptions
	batch            *grocksdb.WriteBatch
	cache            *grocksdb.Cache

	following bool
	block     map[string]blockRow
	inverse   []byte
}

type blockRow struct {
	value   []byte
	written bool
}

func openHandWritten(dir string, sync bool) (indexer, error) {
	h := &handWritten{cache: grocksdb.NewLRUCache(256 << 20), block: map[string]blockRow{}}
	table := grocksdb.NewDefaultBlockBasedTableOptions()
	table.SetBlockCache(h.cache)
	table.SetFilterPolicy(grocksdb.NewBloomFilter(10))
	options := grocksdb.NewDefaultOptions()
	defer options.Destroy()
	options.SetCreateIfMissing(true)
	options.SetCreateIfMissingColumnFamilies(true)
	options.SetCompression(grocksdb.LZ4Compression)
	options.SetBlockBasedTableFactory(table)
	db, families, err := grocksdb.OpenDbColumnFamilies(options, dir, []string{"default", "data", "undo"}, []*grocksdb.Options{options, options, options})
	if err != nil {
		return nil, err
	}
	h.db, h.meta, h.data, h.undo = db, families[0], families[1], families[2]
	h.read, h.write, h.batch = grocksdb.NewDefaultReadOptions(), grocksdb.NewDefaultWriteOptions(), grocksdb.NewWriteBatch()
	h.write.SetSync(sync)
	return h, nil
}

func (h *handWritten) get(key []byte) ([]byte, error) {
	if row, ok := h.block[string(key)]; ok {
		return row.value, nil
	}
	pinned, err := h.db.GetPinnedCF(h.read, h.data, key)
	if err != nil {
		return nil, err
	}
	defer pinned.Destroy()
	var value []byte
	if pinned.Exists() {
		value = append([]byte{}, pinned.Data()...)
	}
	h.block[string(key)] = blockRow{value: value}
	return value, nil
}

func (h *handWritten) set(key, value []byte) error {
	if h.following && !h.block[string(key)].written {
		old, err := h.get(key)
		if err != nil {
			return err
		}
		h.inverse = append(append(h.inverse, byte(len(key))), key...)
		h.inverse = append(binary.AppendUvarint(h.inverse, uint64(len(old))), old...)
	}
	h.block[string(key)] = blockRow{value, true}
	return nil
}

func (h *handWritten) apply(e *chain.Event[work]) error {
	clear(h.block)
	h.batch.Clear()
	h.following, h.inverse = e.Ahead < follower.DefaultWindow, append(h.inverse[:0], e.Hash...)
	if err := applyByHand(h, &e.Body); err != nil {
		return err
	}
	for key, row := range h.block {
		switch {
		case !row.written:
		case row.value == nil:
			h.batch.DeleteCF(h.data, []byte(key))
		default:
			h.batch.PutCF(h.data, []byte(key), row.value)
		}
	}
	slot := binary.BigEndian.AppendUint64(nil, e.Slot)
	if h.following {
		h.batch.PutCF(h.undo, slot, h.inverse)
		if e.Slot > follower.DefaultWindow {
			h.batch.DeleteCF(h.undo, binary.BigEndian.AppendUint64(nil, e.Slot-follower.DefaultWindow))
		}
	}
	h.batch.PutCF(h.meta, []byte("cursor"), append(slot, e.Hash...))
	return h.db.Write(h.write, h.batch)
}

func (h *handWritten) digest() (string, error) {
	d, rows := newDigester(), h.db.NewIteratorCF(h.read, h.data)
	defer rows.Close()
	for rows.SeekToFirst(); rows.Valid(); rows.Next() {
		d.add(rows.Key().Data(), rows.Value().Data())
	}
	return d.String(), rows.Err()
}

func (h *handWritten) close() {
	h.batch.Destroy()
	h.read.Destroy()
	h.write.Destroy()
	for _, family := range []*grocksdb.ColumnFamilyHandle{h.meta, h.data, h.undo} {
		family.Destroy()
	}
	h.db.Close()
	h.cache.Destroy()
}
