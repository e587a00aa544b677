// Package points reads the ways in which a URL or a flag names a point.
package points

import (
	"strconv"
	"strings"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
)

// Parse reads SLOT:HASH or origin.
func Parse(text string) (_ chain.Point, ok bool) {
	if text == "origin" {
		return chain.Point{}, true
	}
	slotText, hashText, _ := strings.Cut(text, ":")
	slot, badSlot := strconv.ParseUint(slotText, 10, 64)
	hash, badHash := chain.ParseHash(hashText)
	return chain.Point{Slot: slot, Hash: hash}, badSlot == nil && badHash == nil && hash != ""
}

// AtForms lists what [ParseAt] reads, for an error.
const AtForms = "SLOT, SLOT:HASH, origin or finalized"

// ParseAt reads one of the [AtForms].
func ParseAt(text string) (_ follower.At, ok bool) {
	if text == "finalized" {
		return follower.AtFinalized(), true
	}
	if slot, err := strconv.ParseUint(text, 10, 64); err == nil {
		return follower.AtSlot(slot), true
	}
	p, ok := Parse(text)
	return follower.AtPoint(p), ok
}
