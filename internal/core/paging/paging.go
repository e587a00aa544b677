// Package paging has what the pages of scans, of the ready-made look-ups and of
// the HTTP API have in common.
package paging

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/chainfollow/chainfollow/store"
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

// keyMark starts the cursor of a key, as a key may be empty and a cursor may not.
const keyMark = "k"

// CursorAt names the last key of a page.
func CursorAt(key []byte) string { return keyMark + base64.RawURLEncoding.EncodeToString(key) }

// Rest returns the part of keys that p starts, in p's direction. Its After is from
// [CursorAt], and can only narrow keys, wherever it came from.
func Rest(keys store.Range, p Page) (store.Range, error) {
	keys.Reverse = keys.Reverse != p.Reverse
	if p.After == "" {
		return keys, nil
	}
	text, marked := strings.CutPrefix(p.After, keyMark)
	last, err := base64.RawURLEncoding.DecodeString(text)
	if !marked || err != nil {
		return keys, ErrBadCursor
	}
	return keys.After(last), nil
}
