package rollback

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/zeebo/xxh3"

	"github.com/chainfollow/chainfollow/internal/core/advice"
	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/internal/core/wire"
	"github.com/chainfollow/chainfollow/store"
)

// A sum is the checksum of a change to the state: over its rows, H(key, after)
// minus H(key, before), modulo 2^128. H is XXH3-128 of the key as a bytes field
// and then the value, and zero for an absent row. The key names the table.
type sum struct{ hi, lo uint64 }

func (s sum) append(dst []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, s.hi), s.lo)
}

// A summer adds changes to a sum.
type summer struct {
	sum     sum
	scratch []byte
}

func (s *summer) hash(key, value []byte) xxh3.Uint128 {
	if value == nil {
		return xxh3.Uint128{}
	}
	s.scratch = append(wire.AppendBytes(s.scratch[:0], key), value...)
	return xxh3.Hash128(s.scratch)
}

func (s *summer) change(key, before, after []byte) {
	s.sum.add(s.hash(key, after), s.hash(key, before))
}

func (s *sum) add(plus, minus xxh3.Uint128) {
	lo, carry := bits.Add64(s.lo, plus.Lo, 0)
	lo, borrow := bits.Sub64(lo, minus.Lo, 0)
	*s = sum{s.hi + plus.Hi + carry - minus.Hi - borrow, lo}
}

// Fingerprint returns a hash of what the blocks of some entries changed.
func Fingerprint(entries []Entry) uint64 {
	sums := make([]byte, 0, 16*len(entries))
	for _, e := range entries {
		sums = e.sum.append(sums)
	}
	return xxh3.Hash(sums)
}

// A Recorder builds the ops of one block, a section for each part of the backend:
//
//	section    kind(number) content(bytes)
//	displaced  content is a run of: key(bytes), then 0 if the row was absent, or
//	           its value's length plus 1 (number) and the value
//	own        content is what the backend's Follow returned
type Recorder struct {
	summer
	ops, content []byte
}

const (
	displacedSection = iota
	ownSection
)

// Reset starts a block.
func (r *Recorder) Reset() { r.sum, r.ops, r.content = sum{}, r.ops[:0], r.content[:0] }

func (r *Recorder) section(kind uint64, content []byte) error {
	r.ops, r.content = wire.AppendBytes(binary.AppendUvarint(r.ops, kind), content), r.content[:0]
	if len(r.ops)+8 > store.MaxValue {
		return fmt.Errorf("the block's inverse ops take %d bytes, more than the limit of %d", len(r.ops), store.MaxValue)
	}
	return nil
}

// Change records that the current part has changed a row. A nil value is an absent one.
func (r *Recorder) Change(key, before, after []byte) {
	r.change(key, before, after)
	size := uint64(len(before))
	if before != nil {
		size++
	}
	r.content = append(binary.AppendUvarint(wire.AppendBytes(r.content, key), size), before...)
}

// Displaced ends a part that is taken back by restoring the values that it displaced.
func (r *Recorder) Displaced() error { return r.section(displacedSection, r.content) }

// Own ends a part that is taken back by its own inverse.
func (r *Recorder) Own(inverse []byte) error { return r.section(ownSection, inverse) }

// A target is what ops are applied to: the first two methods of a [State].
type target interface {
	Set(key, value []byte)
	ApplyInverse(part int, inverse []byte) error
}

// A State is the rows that [Undo] takes a block back in.
type State interface {
	// Set gives a row a value, or deletes it if that is nil.
	Set(key, value []byte)
	// ApplyInverse runs the hand-written inverse of a part of the backend.
	ApplyInverse(part int, inverse []byte) error
	// Changes calls yield for each row that those two have changed.
	Changes(yield func(key, before, after []byte)) error
}

// Undo takes e's block back in s, which holds the state at that block. It fails
// unless what really changed cancels the block's checksum.
func Undo(from store.Reader, e Entry, s State) error {
	if err := e.apply(from, s); err != nil {
		return err
	}
	total := summer{sum: e.sum}
	if err := s.Changes(total.change); err != nil {
		return err
	}
	return e.verify(total.sum)
}

// apply reads the entry's ops and applies them.
func (e Entry) apply(from store.Reader, to target) error {
	record, err := from.Get(store.Inverse, rowKey(opsRow, e.number))
	if err != nil {
		return err
	}
	if err := applyOps(wire.Unseal(record, e.number), to); err != nil {
		return fmt.Errorf("block %s: its inverse ops: %w", e.Point, err)
	}
	return nil
}

// verify takes the block's checksum plus that of what its ops changed.
func (e Entry) verify(total sum) error {
	if total != (sum{}) {
		return advice.Append(fmt.Errorf("block %s: %w", e.Point, ErrMismatch), ", so something else has written to its rows: restore a backup, or reset")
	}
	return nil
}

func applyOps(ops wire.Reader, to target) error {
	type section struct {
		kind    uint64
		content []byte
	}
	var sections []section
	for ops.More() {
		sections = append(sections, section{ops.Number(), ops.Bytes()})
	}
	err := ops.End()
	for part := len(sections) - 1; part >= 0 && err == nil; part-- {
		switch s := sections[part]; s.kind {
		case displacedSection:
			err = restore(wire.Read(s.content), to)
		case ownSection:
			err = to.ApplyInverse(part, s.content)
		default:
			err = wire.ErrDamaged
		}
	}
	return err
}

func restore(rows wire.Reader, to target) error {
	for rows.More() {
		key := rows.Bytes()
		var value []byte
		if size := rows.Number(); size > 0 {
			value = rows.Take(size - 1)
		}
		if len(key) < state.PrefixSize {
			return wire.ErrDamaged
		}
		to.Set(key, value)
	}
	return rows.End()
}
