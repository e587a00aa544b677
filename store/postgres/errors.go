package postgres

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
	notNullViolation = "23502"
	badAuthorization = "28"
	noSuchDatabase   = "3D000"
	noSuchSchema     = "3F000"
	noSuchTable      = "42P01"
	noSuchColumn     = "42703"
	duplicateTable   = "42P07"
)

// transient are the refusals that a later attempt may not meet.
var transient = []string{
	"08",    // connection exception
	"25006", // read-only transaction: the primary has become a replica
	"25P03", // idle in a transaction for too long
	"40",    // serialization failure, deadlock, conflict with a replica's recovery
	"53300", // too many connections
	"55P03", // lock not available
	"57",    // shutting down, starting up, cancelled
}

// A refusal is an error from the server.
type refusal struct{ code, message string }

func (r refusal) Error() string { return fmt.Sprintf("%s (SQLSTATE %s)", r.message, r.code) }

func refused(err error, codes ...string) bool {
	r, ok := errors.AsType[refusal](err)
	return ok && slices.ContainsFunc(codes, func(code string) bool { return strings.HasPrefix(r.code, code) })
}

// translate returns one line that holds no credentials, as pgx's errors may.
func translate(err error) error {
	reply, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		if connect, ok := errors.AsType[*pgconn.ConnectError](err); ok {
			err = connect.Unwrap()
		}
		first, _, _ := strings.Cut(err.Error(), "\n") // there is a line for each attempt
		return fmt.Errorf("%w: %s", store.ErrUnavailable, first)
	}
	switch r := (refusal{reply.Code, reply.Message}); {
	case refused(r, transient...):
		return fmt.Errorf("%w: %w", store.ErrUnavailable, r)
	case refused(r, badAuthorization):
		return refusal{r.code, "the server refused the login: check the user, the password and the server's pg_hba.conf"}
	case refused(r, noSuchDatabase):
		return fmt.Errorf("%w: the server has none of that name, so check the URL or run createdb", store.ErrNotExist)
	default:
		return r
	}
}
