package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"syscall"

	"github.com/chainfollow/chainfollow/cli/internal/secrets"
)

// A signalError is the cause of a context that a signal has ended.
type signalError struct{ syscall.Signal }

func (e signalError) Error() string { return e.String() }
func (e signalError) Unwrap() error { return context.Canceled }

// untilSignal returns a context that SIGINT or SIGTERM ends.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() { cancel(signalError{(<-signals).(syscall.Signal)}) }()
	return ctx
}

// signalStatus is what a shell reports for a process that the signal has killed.
func signalStatus(s syscall.Signal) int { return 128 + int(s) }

// stoppedStatus is the exit status of a command that the end of ctx has stopped.
func (a *app) stoppedStatus(ctx context.Context) int {
	if a.endless.Load() {
		return 0
	}
	cause, _ := errors.AsType[signalError](context.Cause(ctx))
	return signalStatus(cmp.Or(cause.Signal, syscall.SIGINT))
}

// exitStatus reports how a command has ended, and returns its exit status.
func (a *app) exitStatus(ctx context.Context, command string, err error, stderr io.Writer) int {
	status := 1
	switch {
	case err == nil, errors.Is(err, errOutputClosed):
		return 0
	case interrupted(ctx, err) && a.endless.Load():
		return 0
	case interrupted(ctx, err):
		status, err = a.stoppedStatus(ctx), fmt.Errorf("%s was interrupted, and has not finished", command)
	case closedStdout(err):
		status = signalStatus(syscall.SIGPIPE)
	}
	a.complain(stderr, err)
	return status
}

func (p Program) complain(stderr io.Writer, err error) {
	fmt.Fprintf(stderr, "%s: %s\n", cmp.Or(p.Name, "cli"), oneLine(secrets.Strip(err.Error())))
}

func interrupted(ctx context.Context, err error) bool {
	return ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx)))
}

func closedStdout(err error) bool {
	file, ok := errors.AsType[*fs.PathError](err)
	return ok && file.Path == os.Stdout.Name() && errors.Is(file, syscall.EPIPE)
}

var errOutputClosed = errors.New("the reader of the output has had enough")

// results is standard output for a command that has nothing left to do but print,
// as in `dump | head`. Only there is a closed pipe no failure.
type results struct{ io.Writer }

func (r results) Write(p []byte) (int, error) {
	n, err := r.Writer.Write(p)
	if errors.Is(err, syscall.EPIPE) {
		err = errOutputClosed
	}
	return n, err
}
