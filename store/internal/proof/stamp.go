package proof

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/internal/files"
	"github.com/chainfollow/chainfollow/store/internal/guard"
)

// Each column numbers the commits that change it, from 1, and every commit counts
// as changing State. Commit n puts stamp n and deletes stamp n-1. The first puts
// stamp 0 too, which stays. So a whole column has stamp 0 and one other, at any
// size. If a run of commits is lost, the stamp before it is left over, or stamp 0
// is missing.
//
// A stamp's key is [store.Reserved] and its number in 8 bytes. In State, the value
// of the newest is a mark. Every other value is empty.

// A Stamp is the rows that a change adds to one column.
type Stamp struct {
	// Put is in key order. None of its keys has been written before.
	Put []store.Write
	// Drop, if set, is a key below those that was put once. In its log an engine
	// should use a single delete, which vanishes with its row in the next flush.
	// Plain ones would pile up, and each open would have to step over them.
	Drop []byte
}

// Among returns sorted writes and the stamp's own as runs, all in key order.
func (s Stamp) Among(writes []store.Write) [][]store.Write {
	own := s.Put
	if s.Drop != nil {
		own = append([]store.Write{{Key: s.Drop}}, own...)
	}
	below := Below(writes)
	return [][]store.Write{writes[:below], own, writes[below:]}
}

// Below returns how many of the sorted writes come before every stamp.
func Below(writes []store.Write) int {
	n, _ := slices.BinarySearchFunc(writes, stampKeys.Start, func(w store.Write, key []byte) int { return bytes.Compare(w.Key, key) })
	return n
}

var stampKeys = store.Prefix([]byte(store.Reserved))

func stampKey(n uint64) []byte { return binary.BigEndian.AppendUint64([]byte(store.Reserved), n) }

// A mark says how far a database has come. It is stored as
//
//	State's count (8) | Inverse's count (8) | label
type mark struct {
	counts [store.Columns]uint64
	label  string
}

const (
	countsSize = 8 * int(store.Columns)
	maxLabel   = 200
)

func (m mark) commits() uint64 { return m.counts[store.State] }

func (m mark) String() string { return cmp.Or(m.label, fmt.Sprint("commit ", m.commits())) }

func (m mark) appendTo(b []byte) []byte {
	for _, n := range m.counts {
		b = binary.BigEndian.AppendUint64(b, n)
	}
	return append(b, m.label...)
}

func decodeMark(b []byte) (m mark, ok bool) {
	if len(b) < countsSize {
		return m, false
	}
	for c := range m.counts {
		m.counts[c] = binary.BigEndian.Uint64(b[8*c:])
	}
	m.label = string(b[countsSize:])
	return m, true
}

// stamp gives a change the stamps that follow m, and returns the mark after it.
func (m mark) stamp(change *Change, label string) mark {
	m.label = label[:min(len(label), maxLabel)]
	if len(change.Batch[store.Inverse])+len(change.Clear[store.Inverse]) > 0 {
		m.counts[store.Inverse]++
		change.Stamps[store.Inverse] = newStamp(m.counts[store.Inverse], []byte{})
	}
	m.counts[store.State]++
	change.Stamps[store.State] = newStamp(m.commits(), m.appendTo(nil))
	return m
}

func newStamp(n uint64, value []byte) Stamp {
	newest := store.Write{Key: stampKey(n), Value: value}
	if n == 1 {
		return Stamp{Put: []store.Write{{Key: stampKey(0), Value: []byte{}}, newest}}
	}
	return Stamp{Put: []store.Write{newest}, Drop: stampKey(n - 1)}
}

// readStamps returns the mark of a database that has every commit up to it. That
// is the zero mark if there are no stamps.
func readStamps(v guard.View) (mark, error) {
	state, value, err := newestStamp(v, store.State)
	if err != nil {
		return mark{}, err
	}
	inverse, _, err := newestStamp(v, store.Inverse)
	if err != nil {
		return mark{}, err
	}
	m, _ := decodeMark(value)
	if m.counts != [...]uint64{state, inverse} {
		return mark{}, files.Damaged(errors.New("its state and its rollback points end at different commits, so one has lost some"))
	}
	return m, nil
}

// newestStamp returns the number and value of a whole column's newest stamp.
func newestStamp(v guard.View, c store.Column) (uint64, []byte, error) {
	stamps, err := guard.FirstRows(v, c, stampKeys, 3)
	switch {
	case err != nil || len(stamps) == 0:
		return 0, nil, err
	case !bytes.Equal(stamps[0].Key, stampKey(0)):
		return 0, nil, files.Damaged(errors.New("its first commits are missing, though later ones are there"))
	case len(stamps) == 1 || len(stamps[1].Key) != len(stamps[0].Key):
		return 0, nil, files.Damaged(errors.New("the record of its newest commit is missing"))
	}
	n := binary.BigEndian.Uint64(stamps[1].Key[len(store.Reserved):])
	if len(stamps) == 2 {
		return n, stamps[1].Value, nil
	}
	if m, ok := decodeMark(stamps[1].Value); ok {
		return 0, nil, files.Damaged(fmt.Errorf("the commits after %q are missing, though later ones are there", m))
	}
	return 0, nil, files.Damaged(errors.New("some commits are missing from its rollback points, though later ones are there"))
}
