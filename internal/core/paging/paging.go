// Package paging has what the pages of the ready-made look-ups and of the HTTP
// API have in common.
package paging

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const defaultRows, maxRows = 100, 1000

// A Page picks a part of a list. The zero value is the first.
type Page struct {
	// After is empty at first, and then the cursor that came with the page before.
	After string
	// Limit is the most rows to return.
	Limit int
	// Reverse asks for the opposite order.
	Reverse bool
}

// Rows returns the most rows that a look-up puts on p.
func Rows(p Page) int {
	if p.Limit <= 0 {
		return defaultRows
	}
	return min(p.Limit, maxRows)
}

// ErrBadCursor is the error of a page whose After no look-up has returned.
var ErrBadCursor = errors.New("the cursor is not that of an earlier page")

// Cursor names the item of a block with an index.
func Cursor(block uint64, index uint32) string { return fmt.Sprintf("%d.%d", block, index) }

// ParseCursor reads what [Cursor] wrote.
func ParseCursor(cursor string) (block uint64, index uint32, _ error) {
	blockText, indexText, _ := strings.Cut(cursor, ".")
	block, badBlock := strconv.ParseUint(blockText, 10, 64)
	wide, badIndex := strconv.ParseUint(indexText, 10, 32)
	if badBlock != nil || badIndex != nil {
		return 0, 0, ErrBadCursor
	}
	return block, uint32(wide), nil
}
