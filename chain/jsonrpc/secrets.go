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

// secretsIn returns a pattern that matches whatever in the URLs and the header
// may be a credential, or nil if nothing may.
func secretsIn(urls []*url.URL, header http.Header) *regexp.Regexp {
	var secrets []string
	for _, u := range urls {
		if u.User != nil {
			password, _ := u.User.Password()
			basic := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
			secrets = append(secrets, u.User.Username(), password, u.User.String(), basic)
		}
		query, _ := url.QueryUnescape(u.RawQuery) // the raw form stands for one that does not decode
		secrets = append(secrets, u.Path, u.EscapedPath(), u.RawQuery, query)
	}
	for _, values := range header {
		secrets = append(secrets, values...)
	}

	// A server may echo part of a secret, or escape its punctuation in any way,
	// so each run of letters and digits counts as a secret too.
	var patterns []string
	for _, secret := range secrets {
		secret = strings.ToValidUTF8(secret, " ")
		words := strings.FieldsFunc(secret, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
		for _, word := range append(words, secret) {
			switch {
			case len(word) >= 4:
				patterns = append(patterns, regexp.QuoteMeta(word))
			case strings.Trim(word, "/ ") != "":
				// Inside other words, so short a match is chance.
				patterns = append(patterns, `\b`+regexp.QuoteMeta(word)+`\b`)
			}
		}
	}
	if len(patterns) == 0 {
		return nil
	}
	slices.SortFunc(patterns, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return regexp.MustCompile("(?i)" + strings.Join(patterns, "|"))
}
