package api

import (
	"embed"
	"io/fs"
	"net/http"
	"path"
)

//go:embed web
var web embed.FS

// webPolicy lets the page run only its own files and call only this server. Its
// last clause has the browser refuse to turn any text into markup.
const webPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// webTypes are fixed here, since package mime would ask the system, which may be wrong.
var webTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// mountPage serves the page at / and its files under /web/. Each has a pattern of its
// own, as one with a wildcard could conflict with a backend's routes.
func (h *Handler) mountPage() error {
	return fs.WalkDir(web, "web", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		pattern := "/" + name
		if entry.Name() == "index.html" {
			pattern = "/{$}"
		}
		content, err := web.ReadFile(name)
		h.mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", webTypes[path.Ext(name)])
			w.Header().Set("Content-Security-Policy", webPolicy)
			_, _ = w.Write(content) // nobody is left to tell
		})
		return err
	})
}
