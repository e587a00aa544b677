// Package secrets keeps credentials out of what the commands and the API show.
package secrets

import (
	"regexp"
	"strings"

	"github.com/chainfollow/chainfollow/store"
)

var (
	// URL matches a URL anywhere in a text.
	URL = regexp.MustCompile(`[a-zA-Z][a-zA-Z0-9+.-]*://[^\s"]*[^\s":;,)]`)
	// A provider's key is often in the path. That of a database is only a name.
	nodePath = regexp.MustCompile(`^(?i)((?:https?|wss?|tcp|grpcs?)://[^/?#]*).*`)
)

// Strip cuts the credentials from the URLs in a message. The ready-made sources
// and engines show none of their credentials, but net/http and a user's own source do.
func Strip(text string) string {
	return URL.ReplaceAllStringFunc(text, func(url string) string {
		if node := nodePath.FindStringSubmatch(url); node != nil && strings.Contains(url[len(node[1]):], "@") {
			scheme, _, _ := strings.Cut(url, "://")
			return scheme + "://..." // either side of the @ may be the secret
		}
		return nodePath.ReplaceAllString(store.Redact(url), "$1")
	})
}
