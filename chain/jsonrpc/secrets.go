package jsonrpc

import (
	"cmp"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// maxQuote is how many characters of a server's text an error shows.
const maxQuote = 240

// Quote makes text that came from the server fit for an error or a log: one
// short line, free of credentials and of anything that a terminal would obey.
func (c *Client) Quote(text string) string {
	// Servers echo the request in error pages. Secrets go before the text is
	// cut short, or half of one would be left.
	text = text[:min(len(text), maxErrorPage)]
	if c.secrets != nil {
		text = c.secrets.ReplaceAllLiteralString(text, "***")
	}
	line := []rune(strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " "))
	if len(line) > maxQuote {
		return string(line[:maxQuote]) + "..."
	}
	return string(line)
}

// withoutURL strips the wrapper in which net/http quotes a request's URL.
func withoutURL(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}

var (
	// A plainWord, such as "archive", "v3" or "137", is too easy to guess to be a
	// key, and is likely to be in a node's message for reasons of its own.
	plainWord = regexp.MustCompile(`^([A-Za-z]?[a-z]{0,8}|v?\d{1,5})$`)
	// credentialName matches the headers and query parameters whose values are
	// secret however plain they look.
	credentialName = regexp.MustCompile(`(?i)key|token|auth|secret|pass|pwd|cookie|sig`)
)

// secretsIn returns a pattern that matches whatever in the URLs and the header
// may be a credential, or nil if nothing may.
func secretsIn(urls []*url.URL, header http.Header) *regexp.Regexp {
	var patterns []string
	addValues := func(byName map[string][]string) {
		for name, values := range byName {
			for _, value := range values {
				patterns = append(patterns, patternsOf(value, credentialName.MatchString(name))...)
			}
		}
	}
	addValues(header)
	for _, u := range urls {
		addValues(u.Query())
		query, _ := url.QueryUnescape(u.RawQuery) // the raw form stands for one that does not decode
		texts := []string{u.Path, u.EscapedPath(), u.RawQuery, query}
		if u.User != nil {
			password, _ := u.User.Password()
			basic := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
			texts = append(texts, u.User.Username(), u.User.String(), basic)
			// A user with no password is itself the key.
			patterns = append(patterns, patternsOf(cmp.Or(password, u.User.Username()), true)...)
		}
		for _, text := range texts {
			patterns = append(patterns, patternsOf(text, false)...)
		}
	}
	if len(patterns) == 0 {
		return nil
	}
	slices.SortFunc(patterns, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return regexp.MustCompile("(?i)" + strings.Join(patterns, "|"))
}

// patternsOf matches text and each run of letters and digits in it, since a server
// may echo part of a secret, or escape its punctuation in any way. It leaves out
// plain words, unless text is known to be a credential.
func patternsOf(text string, credential bool) (patterns []string) {
	text = strings.ToValidUTF8(text, " ")
	words := strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	for _, word := range append(words, text) {
		switch {
		case strings.Trim(word, "/ ") == "", !credential && plainWord.MatchString(word):
		case len(word) >= 4:
			patterns = append(patterns, regexp.QuoteMeta(word))
		default:
			// Inside other words, so short a match is chance.
			patterns = append(patterns, `\b`+regexp.QuoteMeta(word)+`\b`)
		}
	}
	return patterns
}
