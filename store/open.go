package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
)

// A Mode says what [Open] may do to a location.
type Mode uint8

// The zero Mode is the one that can do no harm.
const (
	Read      Mode = iota // the database must exist, and nothing is created or changed
	ReadWrite             // the database must exist
	Create                // as ReadWrite, but a new database is made if there is none
)

// An Engine is one way to keep a database. A program hands [Open] the engines
// that it wants, and links no others.
type Engine struct {
	// Name is a lower-case word, such as "pebble".
	Name string
	// Schemes are the URL schemes of the engine's locations. An engine that has
	// none keeps its databases in folders.
	Schemes []string
	// Missing says how to get an engine that this build of the program lacks. It
	// is empty for one that works.
	Missing string
	// Open is called by the package's Open, which marks and locks a folder first.
	Open func(ctx context.Context, location string, mode Mode) (Store, error)
}

// Open opens the database at location, which is a folder or a URL. A URL's
// scheme picks the engine, and a folder remembers its own. A new folder gets
// the first of engines that keeps folders and is not missing.
//
// A folder has one writing process or any number of reading ones; any other
// gets [ErrLocked]. A folder that holds anything but a database is refused and
// left as it is. Errors name the location, without its credentials.
//
// In every mode, a RocksDB or Pebble database is checked for lost commits. If only
// its newest are gone, it opens with a warning. Otherwise it is refused with
// [ErrDamaged], and left as it is.
func Open(ctx context.Context, location string, mode Mode, engines ...Engine) (Store, error) {
	s, err := open(ctx, location, mode, engines)
	if err != nil {
		return nil, fmt.Errorf("open %q: %w", Redact(location), err)
	}
	return s, nil
}

type logKey struct{}

// WithLog returns a context under which [Open] sends its warnings to log, and
// not to [slog.Default].
func WithLog(ctx context.Context, log *slog.Logger) context.Context {
	return context.WithValue(ctx, logKey{}, log)
}

// LogOf returns the log for an engine's warnings. See [WithLog].
func LogOf(ctx context.Context) *slog.Logger {
	if log, _ := ctx.Value(logKey{}).(*slog.Logger); log != nil {
		return log
	}
	return slog.Default()
}

var (
	urlScheme = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+.-]+):/+`)
	// Taken for a folder's name, these would put a password on the disk.
	keywordSettings = regexp.MustCompile(`(^|\s)(host|user|password|dbname)\s*=`)
	// A URL without its scheme must not become a folder that is named after a password.
	serverLike      = regexp.MustCompile(`^[^/]*[:@]`)
	schemaParameter = regexp.MustCompile(`(?:^|&)(schema=\w+)(?:&|$)`)
)

func open(ctx context.Context, location string, mode Mode, engines []Engine) (Store, error) {
	url := urlScheme.FindStringSubmatch(location)
	switch {
	case location == "":
		return nil, errors.New("name a folder or a URL for the database")
	case url == nil && keywordSettings.MatchString(location):
		return nil, errors.New("write connection settings as a URL, such as postgres://user@host/name")
	case url == nil && serverLike.MatchString(location):
		return nil, errors.New("it looks like a server: start it with postgres://, or with ./ for a folder of that name")
	case strings.HasPrefix(location, "~"):
		return nil, errors.New("nothing has expanded its ~: give the whole path")
	case url == nil:
		return openFolder(ctx, location, mode, engines)
	}
	scheme := strings.ToLower(url[1])
	engine, err := pick(engines, scheme+" URLs", func(e Engine) bool { return slices.Contains(e.Schemes, scheme) })
	if err != nil {
		return nil, err
	}
	return engine.Open(ctx, scheme+location[len(scheme):], mode)
}

// pick returns the first working engine that fits.
func pick(engines []Engine, need string, fits func(Engine) bool) (Engine, error) {
	var names []string
	var missing error
	for _, e := range engines {
		switch {
		case e.Missing == "" && fits(e):
			return e, nil
		case e.Missing == "":
			names = append(names, e.Name)
		case fits(e):
			missing = fmt.Errorf("the %s engine is not built in: %s", e.Name, e.Missing)
		}
	}
	if missing != nil {
		return Engine{}, missing
	}
	return Engine{}, fmt.Errorf("none of this program's engines %v opens %s: check the spelling, or build it with one that does", names, need)
}

// Redact returns a location that is fit to print. Of a URL it keeps the scheme,
// host, path and schema parameter.
func Redact(location string) string {
	scheme := urlScheme.FindString(location)
	if scheme == "" {
		if keywordSettings.MatchString(location) || serverLike.MatchString(location) {
			return "..."
		}
		return location
	}
	// This is cut by hand because a URL that does not parse has a password too.
	rest, query, _ := strings.Cut(location[len(scheme):], "?")
	if strings.Contains(query, "@") {
		return scheme + "..." // either side of the @ may be the secret
	}
	rest = rest[strings.LastIndex(rest, "@")+1:]
	if schema := schemaParameter.FindStringSubmatch(query); schema != nil {
		rest += "?" + schema[1]
	}
	return scheme + rest
}
