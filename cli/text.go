package cli

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/chainfollow/chainfollow/cli/internal/secrets"
)

var anyURL = secrets.URL

// A redactedError is an error without the secrets in its text.
type redactedError struct{ error }

func (e redactedError) Error() string { return secrets.Strip(e.error.Error()) }
func (e redactedError) Unwrap() error { return e.error }

func oneLine(text string) string {
	return string(appendPrintable(nil, []byte(strings.ReplaceAll(strings.TrimSpace(text), "\n", "; "))))
}

// appendPrintable writes what a terminal might obey, or a reader not see, as JSON
// escapes. So a line of compact JSON keeps its meaning.
func appendPrintable(dst, text []byte) []byte {
	clean := 0 // where the part that needs no change starts
	for i := 0; i < len(text); {
		if len(text)-i >= 8 && printableASCII(binary.LittleEndian.Uint64(text[i:])) {
			i += 8
			continue
		}
		if ' ' <= text[i] && text[i] <= '~' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if r == utf8.RuneError || !unicode.IsPrint(r) {
			dst, clean = append(dst, text[clean:i]...), i+size
			for _, unit := range utf16.AppendRune(nil, r) {
				dst = fmt.Appendf(dst, `\u%04x`, unit)
			}
		}
		i += size
	}
	return append(dst, text[clean:]...)
}

// printableASCII reports whether each of eight bytes is from ' ' to '~'. A byte that
// is lower gets its top bit set by the subtraction, and a higher one by the addition
// or has it already.
func printableASCII(eight uint64) bool {
	const ones = 0x0101010101010101
	return (eight|(eight-' '*ones)|(eight+ones))&(0x80*ones) == 0
}

// printJSON writes v on one line.
func printJSON[T any](w io.Writer, v T) error {
	line, err := json.Marshal(v)
	if err == nil {
		_, err = w.Write(append(appendPrintable(nil, line), '\n'))
	}
	return err
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func alternatives(words []string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
}
