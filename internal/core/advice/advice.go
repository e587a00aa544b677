// Package advice marks the end of an error that tells an operator what to do with
// a database. A test's report leaves that out, as its databases are thrown away.
package advice

import (
	"errors"
	"strings"
)

type advisedError struct {
	error
	advice string
}

func (e advisedError) Error() string { return e.error.Error() + e.advice }
func (e advisedError) Unwrap() error { return e.error }

// Append returns err with advice at the end of its text.
func Append(err error, advice string) error { return advisedError{err, advice} }

// Strip returns the text of err without the advice of any error that it wraps.
func Strip(err error) string {
	if advised, ok := errors.AsType[advisedError](err); ok {
		return strings.ReplaceAll(err.Error(), advised.advice, "")
	}
	return err.Error()
}
