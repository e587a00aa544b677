package mirror

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/chainfollow/chainfollow/backend"
)

// A field is a member of the JSON that dump writes for a row. It is a column, or else an
// object with more fields. Going by that JSON is what keeps SQL and dump in agreement.
type field struct {
	label   []byte // the quoted name and a colon
	column  int    // -1 for an object
	members []field
}

func labelOf(name string) []byte {
	quoted, _ := backend.JSON(name) // any string has a form
	return append(quoted, ':')
}

// cells returns the text of each column, and nil for NULL, until the next call. Given a
// nil value, it fills in only the key.
func (t *table) cells(key, value []byte) (cells [][]byte, err error) {
	if value == nil {
		t.json, err = t.source.KeyJSON(key)
		t.json = fmt.Appendf(nil, `{"key":%s}`, t.json)
	} else {
		t.json, err = t.appendRow(t.json[:0], key, value)
	}
	if err != nil {
		return nil, err
	}
	if t.lastCells == nil {
		t.lastCells = make([][]byte, len(t.columns))
	}
	cells = t.lastCells
	clear(cells)
	first := 0
	if t.hasRawKey {
		cells[0], first = fmt.Appendf(nil, `\x%x`, key), 1
	}
	t.row.split(t.json, cells[first:])
	for i := first; i < len(cells); i++ {
		if cells[i], err = t.columns[i].cell(cells[i]); err != nil {
			return nil, fmt.Errorf("table %s, key %x: %w", t.source.Name(), key, err)
		}
	}
	return cells, nil
}

// split takes compact JSON that starts with f's value. It puts the JSON of each column in
// its cell, and returns what follows the value. A decoder would take most of a copy's time.
func (f *field) split(text []byte, cells [][]byte) (rest []byte) {
	if f.column >= 0 || text[0] != '{' { // the latter is a nil pointer to an object
		end := valueEnd(text)
		if f.column >= 0 {
			cells[f.column] = text[:end]
		}
		return text[end:]
	}
	for i := range f.members { // text starts with the brace or the comma before each
		member := &f.members[i]
		if value, found := bytes.CutPrefix(text[1:], member.label); found && text[0] != '}' {
			text = member.split(value, cells)
		}
	}
	return text[bytes.IndexByte(text, '}')+1:]
}

// valueEnd returns the length of the value that starts the rest of an object.
func valueEnd(text []byte) int {
	for i, depth := 0, 0; ; i++ {
		switch text[i] {
		case '"':
			i = closingQuote(text, i)
		case '{', '[':
			depth++
		case '}', ']':
			if depth == 0 {
				return i
			}
			depth--
		case ',':
			if depth == 0 {
				return i
			}
		}
	}
}

// closingQuote returns the place of the next quote that has an even number of backslashes before it.
func closingQuote(text []byte, opening int) int {
	for i := opening; ; {
		i += 1 + bytes.IndexByte(text[i+1:], '"')
		backslashes := 0
		for text[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i
		}
	}
}

// maxDigits is the most that a numeric has before its point.
const maxDigits = 131072

// cell turns a column's JSON into the text that PostgreSQL reads.
func (c *column) cell(text []byte) ([]byte, error) {
	if text == nil || text[0] == 'n' {
		return nil, nil
	}
	bare := text
	if text[0] == '"' {
		bare = text[1 : len(text)-1]
	}
	switch c.kind {
	case backend.KindBool, backend.KindInt, backend.KindUint, backend.KindFloat:
		return bare, nil
	case backend.KindBigInt:
		if len(bytes.TrimPrefix(bare, []byte("-"))) > maxDigits {
			return []byte("NaN"), nil
		}
		return bare, nil
	case backend.KindBytes:
		return append([]byte(`\x`), bare...), nil
	case backend.KindTime:
		return timestamp(bare)
	case backend.KindString, backend.KindText:
		if bytes.IndexByte(bare, '\\') < 0 { // which holds for {"hex":"…"} too
			return bare, nil
		}
		s, err := jsontext.AppendUnquote(make([]byte, 0, len(bare)), text)
		return storable(s), err
	default:
		return storableJSON(text), nil
	}
}

func timestamp(text []byte) ([]byte, error) {
	t, err := time.Parse(time.RFC3339, string(text))
	t = t.UTC()
	year, era := t.Year(), "AD"
	if year <= 0 { // SQL has no year 0
		year, era = 1-year, "BC"
	}
	return fmt.Appendf(nil, "%04d-%s+00 %s", year, t.Format("01-02 15:04:05.000000"), era), err
}

const hexStart = `{"hex":"`

// storable writes a string with a NUL, which text cannot hold, as dump writes one that is not UTF-8. A
// string that looks like that already gets the same, so that no two become equal.
func storable(s []byte) []byte {
	if bytes.IndexByte(s, 0) < 0 && !bytes.HasPrefix(s, []byte(hexStart)) {
		return s
	}
	return fmt.Appendf(nil, `%s%x"}`, hexStart, s)
}

var (
	hugeNumber = regexp.MustCompile(`[eE][-+]?\d{4}|^.{1000}`)
	scalar     = regexp.MustCompile(`"(?:[^"\\]|\\.)*":?|-?\d[-+.\deE]*`)
)

// mayBeRefused reports whether valid JSON may hold what jsonb cannot: a NUL, half of a
// surrogate pair, or a huge number.
func mayBeRefused(text []byte) bool {
	inString, digits := false, 0
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b == '\\':
			i++
			if text[i] == 'u' && (text[i+1] == 'd' || text[i+1] == 'D' || string(text[i+1:i+5]) == "0000") {
				return true
			}
		case b == '"':
			inString = !inString
		case inString:
		case '0' <= b && b <= '9':
			digits++
		case digits >= 1000, digits > 0 && (b == 'e' || b == 'E'):
			return true
		default:
			digits = 0
		}
	}
	return digits >= 1000
}

// storableJSON writes a string with a NUL as {"hex":"…"}, a name with one as the string of
// that, and a huge number as a string.
func storableJSON(text []byte) []byte {
	if utf8.Valid(text) && !mayBeRefused(text) {
		return text
	}
	return scalar.ReplaceAllFunc(text, func(token []byte) []byte {
		if token[0] != '"' {
			if hugeNumber.Match(token) {
				return fmt.Appendf(nil, `"%s"`, token)
			}
			return token
		}
		quoted, isName := bytes.CutSuffix(token, []byte(":"))
		var s string
		_ = json.Unmarshal(quoted, &s) // it is a string, and what is not Unicode in it is replaced
		switch {
		case isName:
			return labelOf(string(storable([]byte(s))))
		case strings.Contains(s, "\x00"):
			return storable([]byte(s))
		}
		quoted, _ = backend.JSON(s)
		return quoted
	})
}
