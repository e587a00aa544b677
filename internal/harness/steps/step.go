// Package steps puts a backend through steps that are plain data, with a real
// Runner, and checks each against a model: a list of blocks and the oldest of
// them that a rollback can reach. The laws, the scenarios and the chaos harness
// share it, so it imports neither rapid nor testing.
package steps

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/chainfollow/chainfollow/chain"
)

// A Kind is what a step does.
type Kind string

const (
	// Forward puts a block on the tip.
	Forward Kind = "forward"
	// RollBack takes back the blocks after a point, or is refused.
	RollBack Kind = "rollback"
	// Restart commits, closes the database, and opens it with a new backend value.
	Restart Kind = "restart"
	// Crash is Restart without the commit. One that is in flight is lost too.
	Crash Kind = "crash"
	// Reset is an Armageddon.
	Reset Kind = "reset"
	// NewDatabase starts again with another database and a new backend value.
	NewDatabase Kind = "new_database"
)

// A Refusal is the reason for which a RollBack is expected to be refused.
type Refusal string

// The refusals stand for rollback.ErrTooDeep and rollback.ErrNotHeld.
const (
	TooDeep Refusal = "too-deep"
	NotHeld Refusal = "not-held"
)

// A Step is one thing that happens to a follower.
type Step[B any] struct {
	Kind Kind
	// Block is the block of a Forward, or the point of a RollBack.
	chain.Block[B]
	// Restored has a Forward restored rather than followed.
	Restored bool
	// Ahead, unless zero, is what the Runner is told of the blocks that follow. It
	// must then come to the phase that Restored says.
	Ahead uint64
	// Staged leaves a Forward for a later step to commit.
	Staged bool
	// Background has a Forward's commit run as Follow's do: it stays in flight beside
	// the next steps, until the Runner has to wait for it or a step commits. With
	// Staged too, a commit starts only if the Runner's policy asks for one.
	Background bool
	// Empty says that a Forward changes nothing, so that a clean restore may
	// leave it out.
	Empty bool
	// Refused is how a RollBack must be refused, if it must.
	Refused Refusal
	// Window, unless zero, is the window from a Restart on.
	Window int
	// CatchUp has the blocks that a Crash loses delivered again.
	CatchUp bool
	// Fail fails a write of a Forward, RollBack or Reset. The follower then
	// crashes, is checked, and does again whatever was lost.
	Fail Fault
}

func (s Step[B]) String() string {
	text := string(s.Kind)
	switch {
	case s.Kind == Forward && s.Restored:
		text = "restore " + Name(s.Point())
	case s.Kind == Forward:
		text = "follow " + Name(s.Point())
	case s.Kind == RollBack:
		text = "roll back to " + Name(s.Point())
	case s.Kind == NewDatabase:
		text = "start a new database"
	case s.Window != 0:
		text += fmt.Sprintf(" with a window of %d", s.Window)
	case s.CatchUp:
		text += " and catch up"
	}
	if s.Empty {
		text += ", which is empty"
	}
	switch {
	case s.Staged && s.Background:
		text += ", any commit in the background"
	case s.Background:
		text += ", commit in the background"
	case s.Staged:
		text += ", no commit"
	case s.Refused != "":
		text += ", to be refused as " + string(s.Refused)
	case s.Fail.Write > 0:
		text += ", " + s.Fail.String()
	}
	return text
}

// Name returns a point's slot, and enough of its hash to tell it from a sibling.
func Name(p chain.Point) string {
	if p.IsOrigin() {
		return "origin"
	}
	return fmt.Sprintf("%d·%.4s", p.Slot, p.Hash)
}

// Hash makes up the hash of a block that has so many elder siblings. It has 32
// bytes, as on most chains.
func Hash(parent chain.Hash, slot uint64, elders int) chain.Hash {
	sum := sha256.Sum256(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte(parent), slot), uint64(elders)))
	return chain.Hash(sum[:])
}

// Stranger is the hash of no block.
var Stranger = Hash("", 0, -1)
