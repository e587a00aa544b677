package laws

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// This file starts the test binary again, as a child that runs up to one call of Check,
// answers one request and exits. The two talk through files in a temporary folder.

// childFolder is the variable that names that folder, and so marks a child.
const childFolder = "CHAINFOLLOW_LAWS_CHILD"

const (
	requestFile, answerFile, zoneFile = "request", "answer", "zone"
	// childStatus is a child's exit status. With 0, the race detector waits for a second.
	childStatus = 77
	// childTime ends a child that waits for something that its parent holds.
	childTime = 30 * time.Second
)

// A child starts as this process did, before any test or TestMain changed these.
var (
	startArgs   = slices.Clone(os.Args[1:])
	startEnv    = os.Environ()
	startDir, _ = os.Getwd()
	ownFolder   = os.Getenv(childFolder) // if this process is a child
)

// errDied is a child that took its request and gave no answer.
var errDied = errors.New("it did not finish the replay")

// ask has a new process answer a request in the subtest that t is.
func ask(t *testing.T, r request) (a answer, err error) {
	self, err := os.Executable()
	if err != nil {
		return a, err
	}
	folder, err := os.MkdirTemp("", "laws") //nolint:usetesting // a test's own is too long for a socket's path
	if err != nil {
		return a, err
	}
	defer os.RemoveAll(folder)
	in := func(name string) string { return filepath.Join(folder, name) }
	if err := errors.Join(writeJSON(in(requestFile), r), os.WriteFile(in(zoneFile), fixedZone(r.Zone), 0o600)); err != nil {
		return a, err
	}
	limit := childTime
	if deadline, ok := t.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/4)
	}
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	// The child's own timeout ends it if this process is killed.
	args := []string{"-test.run=" + exactly(t.Name()), fmt.Sprint("-test.short=", testing.Short()), fmt.Sprint("-test.timeout=", 2*childTime)}
	cmd := exec.CommandContext(ctx, self, append(args, withoutTestFlags(startArgs)...)...)
	cmd.Dir, cmd.Env = startDir, append(slices.Clip(startEnv), childFolder+"="+folder, "TZ="+in(zoneFile), "TMPDIR="+folder)
	ending := fmt.Sprint(cmp.Or(runAlone(cmd), errors.New("exit status 0")))
	if readJSON(in(answerFile), &a) == nil {
		return a, nil
	}
	switch _, missing := os.Stat(in(requestFile)); {
	case missing != nil:
		return a, fmt.Errorf("%w (%s)", errDied, ending)
	case ctx.Err() != nil:
		return a, fmt.Errorf("it did not come to this call of Check in %s", limit.Round(time.Second))
	default:
		return a, fmt.Errorf("it did not come to this call of Check (%s)", ending)
	}
}

// withoutTestFlags keeps the user's own arguments. Those of package testing would have
// the child run other tests, or write over this process's profiles and logs.
func withoutTestFlags(args []string) (kept []string) {
	for i := 0; i < len(args); i++ {
		name, _, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		if !strings.HasPrefix(args[i], "-") || !strings.HasPrefix(name, "test.") {
			kept = append(kept, args[i])
		} else if !hasValue && takesValue(flag.Lookup(name)) {
			i++
		}
	}
	return kept
}

func takesValue(f *flag.Flag) bool {
	if f == nil {
		return false
	}
	_, isBool := f.Value.(interface{ IsBoolFlag() bool })
	return !isBool
}

// fixedZone returns a zone file (RFC 8536, version 1), as a machine may have none.
func fixedZone(offset time.Duration) []byte {
	file := append([]byte("TZif"), make([]byte, 32)...) // no transitions or leap seconds
	file = binary.BigEndian.AppendUint32(file, 1)       // one kind of local time
	file = binary.BigEndian.AppendUint32(file, 4)       // the length of its name
	file = binary.BigEndian.AppendUint32(file, uint32(offset/time.Second))
	return append(file, "\x00\x00LAW\x00"...)
}

// takeRequest is for a child. It removes the file, to show that the child came so far.
func takeRequest() (r request, err error) {
	path := filepath.Join(ownFolder, requestFile)
	return r, errors.Join(readJSON(path, &r), os.Remove(path))
}

// exitWith does not wait for the goroutines that a backend has started, as synctest would.
func exitWith(a answer) {
	_ = writeJSON(filepath.Join(ownFolder, answerFile), a) // the parent reports a missing answer
	os.Exit(childStatus)
}

func writeJSON[T any](path string, v T) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}

func readJSON[T any](path string, v *T) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, v)
}
