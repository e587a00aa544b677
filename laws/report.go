package laws

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/chainfollow/chainfollow/internal/harness/casefile"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

// A violation is a run that broke a law. Its text is the whole report.
type violation[B any] struct {
	law     law[B]
	setup   steps.Setup[B]
	run     *steps.Run[B]
	failure *steps.Failure
	changed bool // whether the run changed the bodies of its blocks
	culprit string
	footer  string
}

// blamed finds the culprit if err is a violation. That runs the backend many
// times, so it is done only for the one that is reported.
func blamed[B any](err error) error {
	if v, ok := errors.AsType[*violation[B]](err); ok {
		if culprit, ok := v.blame(); ok {
			v.culprit = culprit.String()
		}
	}
	return err
}

func (v *violation[B]) blame() (steps.Culprit, bool) {
	c, ok := v.run.Blame(v.failure)
	if v.changed && c.Cause != steps.WrongInverse { // the experiments had other blocks than the run
		c = steps.Culprit{Cause: steps.ChangedBody}
	}
	return c, ok
}

func (v *violation[B]) Unwrap() error { return v.failure }

func (v *violation[B]) Error() string {
	moment := "At the start"
	if n := len(v.run.Steps); n > 0 {
		moment = fmt.Sprintf("At step %d", n)
	}
	parts := []string{
		fmt.Sprintf("The law %s is broken: %s.", v.law.name, v.law.claim),
		fmt.Sprintf("%s, %s.", moment, v.failure.Summary()),
	}
	if len(v.failure.Rows) > 0 {
		parts = append(parts, steps.Indent(v.failure.Rows.String()))
	}
	if v.culprit != "" {
		parts = append(parts, v.culprit)
	}
	if len(v.run.Steps) > 0 {
		parts = append(parts, "Blocks:\n"+steps.Indent(drawTree(v.run.Steps, casefile.BodiesOf(v.run.Backend))), "Steps, "+v.conditions()+":\n"+steps.Indent(list(v.run.Steps)))
	}
	return strings.TrimSpace(strings.Join(append(parts, v.footer), "\n\n"))
}

func (v *violation[B]) conditions() string {
	text := fmt.Sprintf("with a window of %d, on %s", v.setup.Window, cmp.Or(v.setup.Place.Engine.Name, "memory"))
	if v.setup.Memory > 0 {
		text += fmt.Sprintf(", with Config.Memory = %d", v.setup.Memory)
	}
	return text
}

// like reports whether two violations are likely of one bug.
func (v *violation[B]) like(o *violation[B]) bool {
	return v.failure.Kind == o.failure.Kind && v.failure.OfInverse() == o.failure.OfInverse()
}

// reported completes the report of a shrunk violation, which the flag replays.
func (v *violation[B]) reported(test, flag string) error {
	v.footer = strings.TrimSpace(v.footer + "\n\nReplay:    " + command(test, flag) + "\nScenario:  " + v.save(test))
	return blamed[B](v)
}

// exactly returns the pattern for -run that matches only the named test.
func exactly(test string) string {
	return "^" + strings.ReplaceAll(regexp.QuoteMeta(test), "/", "$/^") + "$"
}

// command returns the command that runs a test again, with a flag of rapid's.
func command(test, flag string) string {
	words := []string{"go test"}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "-tags" {
				words = append(words, "-tags "+setting.Value)
			}
		}
		words = append(words, strings.TrimSuffix(info.Path, ".test"))
	}
	if testing.Short() {
		words = append(words, "-short")
	}
	words = append(words, "-run '"+strings.ReplaceAll(exactly(test), "'", ".")+"'", flag)
	return strings.TrimSpace(strings.Join(words, " "))
}

var unfitForFiles = regexp.MustCompile(`[^\w.-]+`)

// save writes the run as a scenario file, and returns its path or why it did not.
func (v *violation[B]) save(test string) string {
	if v.changed {
		return "none was written: the backend has changed the bodies"
	}
	file := casefile.File{Title: casefile.Note(test), Summary: casefile.Note(v.law.claim), Backend: casefile.Lined[string]{Value: v.run.Schema().Name}}
	config := casefile.Config{Window: &v.setup.Window, Memory: v.setup.Memory}
	text, err := casefile.Write(file, v.law.name, config, casefile.BodiesOf(v.run.Backend), v.run.Steps)
	path := filepath.Join("testdata", "laws", unfitForFiles.ReplaceAllString(test, "-")+".yaml")
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o755)
	}
	if err == nil {
		err = os.WriteFile(path, text, 0o644)
	}
	switch {
	case err != nil:
		return "none was written: " + err.Error()
	case v.failure.Kind == steps.Violated:
		return path + " (run it with the same invariant)"
	}
	return path
}
