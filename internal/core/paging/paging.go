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

// Rows returns the most rows that a look-up puts on a page with that limit.
func Rows(limit int) int {
	if limit <= 0 {
		return defaultRows
	}
	return min(limit, maxRows)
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

// Rest returns the part of keys that follows a cursor from [CursorAt], in the opposite
// direction if reverse is set. A cursor can only narrow keys, wherever it came from.
func Rest(keys store.Range, after string, reverse bool) (store.Range, error) {
	keys.Reverse = keys.Reverse != reverse
	if after == "" {
		return keys, nil
	}
	text, marked := strings.CutPrefix(after, keyMark)
	last, err := base64.RawURLEncoding.DecodeString(text)
	if !marked || err != nil {
		return keys, ErrBadCursor
	}
	return keys.After(last), nil
}
