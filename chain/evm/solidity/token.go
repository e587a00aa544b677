package solidity

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A token is a word, which is a name or a number, or any one other character.
type token struct {
	text string
	line int
}

// tokenize drops spaces and comments. The last token is empty.
func tokenize(text string) []token {
	tokens, line := make([]token, 0, 32), 1
	for text != "" {
		first, size := utf8.DecodeRuneInString(text)
		switch {
		case first == '#' || strings.HasPrefix(text, "//"):
			size = strings.IndexAny(text, "\r\n")
		case strings.HasPrefix(text, "/*") && strings.Contains(text[2:], "*/"):
			size = strings.Index(text[2:], "*/") + 4
		case strings.HasPrefix(text, "/*"):
			return append(tokens, token{"/*", line}, token{"", line})
		case isWordPart(first):
			size = strings.IndexFunc(text, func(r rune) bool { return !isWordPart(r) })
			if size < 0 {
				size = len(text)
			}
			fallthrough
		case !unicode.IsSpace(first):
			tokens = append(tokens, token{text[:size], line})
		}
		if size < 0 {
			break
		}
		line += strings.Count(text[:size], "\n")
		text = text[size:]
	}
	return append(tokens, token{"", line})
}

func isWordPart(r rune) bool {
	return r == '_' || r == '$' || r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

func isName(text string) bool {
	return text != "" && !unicode.IsDigit(rune(text[0])) && strings.TrimFunc(text, isWordPart) == ""
}

// A cursor reads tokens in turn. After a failure it stays at the end, so that
// every loop stops and the caller checks err once.
type cursor struct {
	tokens []token
	at     int
	err    error
	line   int // of err
}

func (c *cursor) peek() string { return c.ahead(0) }

func (c *cursor) ahead(n int) string {
	if c.err != nil || c.at+n >= len(c.tokens) {
		return ""
	}
	return c.tokens[c.at+n].text
}

func (c *cursor) next() string {
	text := c.peek()
	if text != "" {
		c.at++
	}
	return text
}

// accept takes the next token if it is text.
func (c *cursor) accept(text string) bool { return c.peek() == text && c.next() == text }

func (c *cursor) expect(text string) {
	if !c.accept(text) {
		c.want(fmt.Sprintf("%q", text))
	}
}

func (c *cursor) name() string {
	if !isName(c.peek()) {
		c.want("a name")
	}
	return c.next()
}

// skipThrough takes all up to the next token that is text, and that one too.
func (c *cursor) skipThrough(text string) {
	for c.peek() != text && c.peek() != "" {
		c.next()
	}
	c.expect(text)
}

// startsLine reports whether the next token is the first of its line.
func (c *cursor) startsLine() bool { return c.at == 0 || c.tokens[c.at-1].line < c.tokens[c.at].line }

func (c *cursor) want(what string) {
	found := fmt.Sprintf("%.40q", c.peek())
	if c.peek() == "" {
		found = "the end"
	}
	c.failAt(c.at, fmt.Errorf("want %s, not %s", what, found))
}

// fail blames the token that was taken last.
func (c *cursor) fail(err error) { c.failAt(max(c.at-1, 0), err) }

func (c *cursor) failAt(token int, err error) {
	if c.err == nil {
		c.err, c.line = err, c.tokens[token].line
	}
}
