package rollback

import (
	"cmp"

	"github.com/zeebo/xxh3"

	"github.com/chainfollow/chainfollow/store"
)

// Rehearse returns the error that [Undo] would meet in taking back the newest depth
// blocks, for a rollback that is too large to verify in memory. It keeps a hash of each
// row in place of the row, and takes the keys in as many passes as the memory needs.
//
// It cannot run hand-written inverses. It asks hasInverse whether their part still has
// one, and from the first such block down it checks only that the records are whole.
func (s Span) Rehearse(from store.Reader, depth, memory int, hasInverse func(part int) error) error {
	var entries []Entry
	err := s.Walk(from, func(e Entry) bool {
		entries = append(entries, Entry{Point: e.Point, number: e.number, sum: e.sum})
		return len(entries) < depth
	})
	if err != nil {
		return err
	}
	ops, rows, automatic := opList{hasInverse: hasInverse}, 0, 0
	for _, e := range entries {
		ops.rows = nil
		if err := e.apply(from, &ops); err != nil {
			return err
		}
		if !ops.own {
			rows, automatic = rows+len(ops.rows), automatic+1
		}
	}
	const bytesPerRow, leastRows = 128, 1 << 12
	passes := uint64(1 + rows/max(memory/bytesPerRow, leastRows))
	for pass := range passes {
		inPass := func(key xxh3.Uint128) bool { return key.Lo%passes == pass }
		hashes := map[xxh3.Uint128]xxh3.Uint128{}
		for i := range entries[:automatic] {
			ops.rows = nil
			if err := cmp.Or(entries[i].apply(from, &ops), ops.addTo(&entries[i].sum, from, hashes, inPass)); err != nil {
				return err
			}
		}
	}
	for _, e := range entries[:automatic] {
		if err := e.verify(e.sum); err != nil {
			return err
		}
	}
	return nil
}

// An opList is a target that only lists what the ops ask for.
type opList struct {
	rows       []store.Write
	own        bool // it has met a hand-written inverse
	hasInverse func(part int) error
}

func (l *opList) Set(key, value []byte) { l.rows = append(l.rows, store.Write{Key: key, Value: value}) }

func (l *opList) ApplyInverse(part int, _ []byte) error {
	l.own = true
	return l.hasInverse(part)
}

// addTo adds to total what the listed rows of this pass change. Hashes has H of each
// row that a later block's ops have set, by the hash of its key; the store has the rest.
func (l *opList) addTo(total *sum, from store.Reader, hashes map[xxh3.Uint128]xxh3.Uint128, inPass func(xxh3.Uint128) bool) error {
	var s summer
	var stored [][]byte
	for _, row := range l.rows {
		if key := xxh3.Hash128(row.Key); inPass(key) {
			before, known := hashes[key]
			if !known {
				stored = append(stored, row.Key)
			}
			hashes[key] = s.hash(row.Key, row.Value)
			total.add(hashes[key], before)
		}
	}
	values, err := from.GetMany(store.State, stored)
	for i, value := range values {
		total.add(xxh3.Uint128{}, s.hash(stored[i], value))
	}
	return err
}
