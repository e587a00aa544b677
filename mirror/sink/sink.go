// Package sink is what the command line and the HTTP API know of package mirror. It is
// apart from that, so that only a program which names the mirror compiles a SQL driver.
package sink

import (
	"context"
	"encoding/json"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
)

// A Mirror is a set of SQL tables that are kept equal to a database. Call only Status
// beside another method.
type Mirror interface {
	// Follow calls follow, which is to call [follower.Follow] with the context and options
	// that it is given, and keeps the tables equal to the database meanwhile. It returns
	// nil only once they hold the block at which follow has returned nil.
	//
	// Nothing that happens to the tables stops or slows the follower, except that a server
	// which refuses the mirror at the first contact ends it with that error.
	Follow(ctx context.Context, db Database, o follower.Options, follow func(context.Context, follower.Options) error) error
	// Status says where the tables stand.
	Status() Status
	// Verify compares the tables with the database, at the block that they are at, and
	// calls report with each row that differs. It changes neither.
	Verify(ctx context.Context, db *follower.Reader, report func(Difference) error) (Comparison, error)
	// Close ends the connection.
	Close()
}

// A Database is the one that is mirrored.
type Database struct {
	Reader *follower.Reader
	// Location, if set, is where the database is, written the same way on each run. It lets
	// a database that was reset or made anew in that place keep its tables.
	Location string
	// Former, if set with Location, is the [follower.InstanceOf] the database before a rebuild.
	// It lets the database keep its tables, although its backend or filter has changed.
	Former string
}

// A State is what a mirror is doing.
type State string

// The states of a mirror.
const (
	Standby   State = "standby"   // the follower is not the database's writer, or is wiping it
	Waiting   State = "waiting"   // a copy is due, once the follower has caught up
	Copying   State = "copying"   // all rows are being copied
	Following State = "following" // each commit's changes are written
	Failing   State = "failing"   // the last attempt failed, and another will follow
)

// States lists them all.
var States = []State{Standby, Waiting, Copying, Following, Failing}

// A Status is where a mirror stands.
type Status struct {
	State State
	// Tip is the block that the tables were last known to be at, if HasTip is set.
	Tip    chain.Point
	HasTip bool
	// Err is why it is [Failing]. It holds no credentials.
	Err error
	// These count from the start of the process. Delay is the sum, over Updates, of the
	// time from a commit of the database to that of its changes in SQL.
	Updates, Copies, Failures int
	Delay                     time.Duration
}

// A Comparison is what Verify has compared.
type Comparison struct {
	// At is the block of the tables, and Tip that of the database.
	At, Tip chain.Point
	// Rows is how many the database has there.
	Rows int
}

// A Difference is a row's columns as they should be, and as they are. A side that
// lacks the row is left out.
type Difference struct {
	Table    string          `json:"table"`
	Database json.RawMessage `json:"database,omitempty"`
	SQL      json.RawMessage `json:"sql,omitempty"`
}
