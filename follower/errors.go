package follower

import "errors"

// A BackendError is the error or panic of a backend's own code, or its misuse of a
// table. It stops [Follow] whatever it wraps, so look for it before any other error.
type BackendError struct{ Err error }

func (e *BackendError) Error() string { return e.Err.Error() }
func (e *BackendError) Unwrap() error { return e.Err }

// A refused rollback has the errors of package rollback.
var (
	// ErrNotLinked refuses a Forward that does not extend the tip.
	ErrNotLinked = errors.New("it does not extend the tip")
	// ErrWrongDatabase refuses a chain or backend other than the database's own.
	ErrWrongDatabase = errors.New("the database was built from something else")
	// ErrEmpty refuses a view of a database whose phase is [Empty].
	ErrEmpty = errors.New("the database is empty: no follower has written to it yet")
	// ErrUnfinished refuses a view of a database whose phase is [Unfinished].
	ErrUnfinished = errors.New("a reset, genesis or copy of the database is unfinished; the next follower starts it afresh")
	// ErrNoFinality refuses a view [AtFinalized] of a database whose source has
	// never called a block final.
	ErrNoFinality = errors.New("the source has not said which blocks are final")
	// ErrTooFarBack refuses a view whose inverse ops would take too much memory.
	ErrTooFarBack = errors.New("the blocks since then changed too much to take back in memory")
)
