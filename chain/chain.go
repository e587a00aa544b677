// Package chain describes a blockchain as a stream of events, and adapts nodes
// that only answer questions to that stream.
//
// A few words recur. The tip is the follower's newest block, and a head is a node's. The
// window is how many blocks the follower can take back, and its trail is the points that
// it can roll back to. A span is a range of slots to fetch, and a run the blocks that
// come back. An endpoint is one listed node, and the leader is the one with the highest
// head on the branch that is being followed.
package chain

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
)

// A Hash is the raw bytes of a block's hash. It is written as hexadecimal.
type Hash string

// ParseHash reads hexadecimal in either case, with or without "0x".
func ParseHash(text string) (Hash, error) {
	raw, err := hex.DecodeString(strings.TrimPrefix(strings.ToLower(text), "0x"))
	if err != nil {
		return "", fmt.Errorf("hash %.80q is not hexadecimal: %w", text, err)
	}
	return Hash(raw), nil
}

func (h Hash) String() string { return hex.EncodeToString([]byte(h)) }

// MarshalText implements [encoding.TextMarshaler].
func (h Hash) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (h *Hash) UnmarshalText(text []byte) (err error) {
	*h, err = ParseHash(string(text))
	return err
}

// A Point names a block. Slots rise along a chain and may skip. The zero Point
// is the origin, which comes before every block, that of slot 0 too.
type Point struct {
	Slot uint64 `json:"slot"`
	Hash Hash   `json:"hash"`
}

// IsOrigin reports whether p is the point before the first block.
func (p Point) IsOrigin() bool { return p == Point{} }

func (p Point) String() string {
	if p.IsOrigin() {
		return "origin"
	}
	return fmt.Sprintf("%d (%.12s)", p.Slot, p.Hash)
}

// MarshalJSON writes the origin as null.
func (p Point) MarshalJSON() ([]byte, error) {
	if p.IsOrigin() {
		return []byte("null"), nil
	}
	type plain Point
	return json.Marshal(plain(p))
}

// A Block is a point and what the chain says happened there.
type Block[B any] struct {
	Slot uint64
	Hash Hash
	Body B
}

// Point returns the block's slot and hash.
func (b Block[B]) Point() Point { return Point{Slot: b.Slot, Hash: b.Hash} }

// An Event moves a follower's tip: on to a new block, or back to an old one.
// Make one with [Forward] or [RollBack].
type Event[B any] struct {
	// Block is the tip after the event. That of a RollBack has no body.
	Block[B]
	// IsRollBack tells a RollBack from a Forward.
	IsRollBack bool
	// Parent is the hash of the tip before a Forward, and empty at the origin.
	// It is not the block's parent on the chain if the source left that out.
	Parent Hash
	// Ahead is a lower bound, which the source has checked, on how many blocks
	// follow this one. Zero is always safe.
	Ahead uint64
	// FinalBelow says that the chain will never take back a block below this slot.
	// It may be above the block's own slot. Zero is always safe.
	FinalBelow uint64
}

// Irreversible reports whether a whole window follows the block. A follower keeps no
// way back from such a block: it restores it, where it would follow any other.
func (e Event[B]) Irreversible(window int) bool { return irreversible(e.Ahead, window) }

func irreversible(ahead uint64, window int) bool { return ahead >= uint64(window) }

// Forward returns the event that puts b on top of the tip whose hash is parent.
func Forward[B any](b Block[B], parent Hash, ahead uint64) Event[B] {
	return Event[B]{Block: b, Parent: parent, Ahead: ahead}
}

// RollBack returns the event that takes back every block after p.
func RollBack[B any](p Point) Event[B] {
	return Event[B]{Block: Block[B]{Slot: p.Slot, Hash: p.Hash}, IsRollBack: true}
}

func (e Event[B]) String() string {
	if e.IsRollBack {
		return "RollBack to " + e.Point().String()
	}
	return "Forward to " + e.Point().String()
}
