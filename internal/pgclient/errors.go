package pgclient

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/chainfollow/chainfollow/store"
)

// SQLSTATE codes, and classes of them, from appendix A of PostgreSQL's manual.
const (
	NotNullViolation = "23502"
	badAuthorization = "28"
	noSuchDatabase   = "3D000"
	NoSuchSchema     = "3F000"
	NoSuchTable      = "42P01"
	NoSuchColumn     = "42703"
	noSuchSetting    = "42704"
	DuplicateTable   = "42P07"
)

// transient are the refusals that a later attempt may not meet.
var transient = []string{
	"08",    // connection exception
	"25006", // read-only transaction: the primary has become a replica
	"25P03", // idle in a transaction for too long
	"25P04", // in a transaction for too long
	"40",    // serialization failure, deadlock, conflict with a replica's recovery
	"53300", // too many connections
	"55P03", // lock not available
	"57",    // shutting down, starting up, cancelled
}

// limits are the server's settings that end a statement or a session, by the code
// that they give. Its own message does not spell their names.
var limits = map[string]string{
	"25P03": "idle_in_transaction_session_timeout",
	"25P04": "transaction_timeout",
	"55P03": "lock_timeout",
	"57014": "statement_timeout",
}

// A refusal is an error from the server.
type refusal struct{ code, message string }

func (r refusal) Error() string { return fmt.Sprintf("%s (SQLSTATE %s)", r.message, r.code) }

// Refused reports whether err is the server's, with one of these codes or classes.
func Refused(err error, codes ...string) bool {
	r, ok := errors.AsType[refusal](err)
	return ok && slices.ContainsFunc(codes, func(code string) bool { return strings.HasPrefix(r.code, code) })
}

// translate returns one line that holds no credentials, as pgx's errors may.
func translate(err error) error {
	reply, ok := errors.AsType[*pgconn.PgError](err)
	connect, connecting := errors.AsType[*pgconn.ConnectError](err)
	if !ok {
		if connecting {
			err = connect.Unwrap()
		}
		first, _, _ := strings.Cut(err.Error(), "\n") // there is a line for each attempt
		return fmt.Errorf("%w: %s", store.ErrUnavailable, first)
	}
	switch r := (refusal{reply.Code, reply.Message}); {
	case limits[r.code] != "":
		return fmt.Errorf("%w: %w: if this repeats, raise the server's %[3]s, or add %[3]s=0 to the URL", store.ErrUnavailable, r, limits[r.code])
	case connecting && Refused(r, noSuchSetting):
		return fmt.Errorf("%w: it is neither a setting of the server nor a parameter that this program supports, so remove it from the URL", r)
	case Refused(r, transient...):
		return fmt.Errorf("%w: %w", store.ErrUnavailable, r)
	case Refused(r, badAuthorization):
		return refusal{r.code, "the server refused the login: check the user, the password and the server's pg_hba.conf"}
	case Refused(r, noSuchDatabase):
		return fmt.Errorf("%w: the server has none of that name, so check the URL or run createdb", store.ErrNotExist)
	default:
		return r
	}
}
