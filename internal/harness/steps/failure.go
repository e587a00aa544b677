package steps

import (
	"errors"
	"fmt"
	"path"
	"runtime"
	"strings"

	"github.com/chainfollow/chainfollow/internal/core/advice"
	"github.com/chainfollow/chainfollow/rollback"
)

// A FailureKind says which check failed.
type FailureKind int

const (
	// Refused is an error from the Runner where none was expected.
	Refused FailureKind = iota
	// Diverged is a state that differs from another of the same blocks.
	Diverged
	// NotSparse is an empty block that changes the state.
	NotSparse
	// Violated is a user's invariant that does not hold.
	Violated
	// Aborted is a panic or a runtime.Goexit that the Runner did not catch.
	Aborted
	// Unexpected is anything else that a step's author did not expect.
	Unexpected
	// Broken is a promise that the Runner or the engine did not keep.
	Broken
)

// A Failure is a check that failed. Any other error of a run is the machine's,
// such as a database that cannot be opened.
type Failure struct { //nolint:errname // it is a verdict of a test, as opposed to any other error
	Kind FailureKind
	What string
	Err  error
	Rows Differences
}

// Summary is the failure without its rows, fit for a terminal.
func (f *Failure) Summary() string {
	text := f.What
	if f.Err != nil {
		text = strings.TrimPrefix(text+": "+advice.Strip(f.Err), ": ")
	}
	return PrintableLines(text)
}

func (f *Failure) Error() string {
	if len(f.Rows) == 0 {
		return f.Summary()
	}
	return f.Summary() + "\n" + Indent(f.Rows.String())
}

func (f *Failure) Unwrap() error { return f.Err }

// OfInverse reports whether the Runner found that an inverse did not take its block back.
func (f *Failure) OfInverse() bool {
	return errors.Is(f, rollback.ErrWrongInverse) || errors.Is(f, rollback.ErrMismatch)
}

func refused(err error) error {
	if err == nil {
		return nil
	}
	return &Failure{Kind: Refused, Err: err}
}

func broken(format string, args ...any) error {
	return &Failure{Kind: Broken, What: fmt.Sprintf(format, args...)}
}

// Guard calls f on a goroutine of its own, and returns a [*Failure] if f panics
// or ends that goroutine, as a test's FailNow does.
func Guard(f func() error) error {
	done := make(chan error, 1)
	go func() {
		returned := false
		defer func() {
			if value := recover(); value != nil {
				done <- &Failure{Kind: Aborted, What: fmt.Sprintf("panic at %s: %v", site(), value)}
			} else if !returned {
				done <- &Failure{Kind: Aborted, What: "runtime.Goexit, which t.Fatal and require call, at " + site()}
			}
		}()
		err := f()
		returned = true
		done <- err
	}()
	return <-done
}

// site returns the line that the goroutine is being unwound from.
func site() string {
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for {
		f, more := frames.Next()
		pkg, _, _ := strings.Cut(path.Base(f.Function), ".")
		if !more || pkg != "runtime" && pkg != "testing" && pkg != "require" {
			return fmt.Sprintf("%s:%d", path.Base(f.File), f.Line)
		}
	}
}
