// Package scenario runs a backend through cases that are written in YAML: blocks,
// forks, restarts and crashes, and the rows expected along the way. Every case
// also ends with a comparison against a clean restore of its final chain.
//
//	func TestScenarios(t *testing.T) { scenario.Check(t, "testdata/*.yaml", scenario.For(Ledger)) }
//
// [Command] does the same on a command line. A law that fails saves its case in
// this format, which docs/scenarios.md describes.
package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/harness/casefile"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
	"github.com/chainfollow/chainfollow/store"
)

// An AnySuite is a [Suite] with bodies of any type.
type AnySuite interface {
	name() string
	run(ctx context.Context, c casefile.Lined[casefile.Case], o options, spent *budget) error
}

// A Suite is a backend that files can name, by the name in its schema. Each of
// its methods returns a changed copy.
type Suite[B any] struct{ setup steps.Setup[B] }

// For returns the suite of a backend that keeps nothing in memory.
func For[B any](b backend.Backend[B]) Suite[B] {
	return ForNew[B](func() backend.Backend[B] { return b })
}

// ForNew returns the suite of a backend that does. The constructor is called
// each time that a database is opened, as a new process would call it.
func ForNew[B any, T backend.Backend[B]](constructor func() T) Suite[B] {
	return Suite[B]{steps.Setup[B]{New: func() backend.Backend[B] { return constructor() }}}
}

// On runs cases on an engine that keeps folders, in temporary ones, rather than
// in memory.
func (s Suite[B]) On(engine store.Engine) Suite[B] { return s.OnURL(engine, "") }

// OnURL is [Suite.On] for a remote engine. The database at url must be empty,
// and is left empty.
func (s Suite[B]) OnURL(engine store.Engine, url string) Suite[B] {
	s.setup.Place = steps.Place{Engine: engine, URL: url}
	return s
}

// Invariant adds a check of your own, which is made after every step that
// commits. It gets the state, and the blocks that lead to it.
func (s Suite[B]) Invariant(name string, check func(v *backend.View, canonical []chain.Block[B]) error) Suite[B] {
	s.setup.Invariants = append(slices.Clip(s.setup.Invariants), steps.Invariant[B]{Name: name, Check: check})
	return s
}

// MetaInvariant is [Suite.Invariant] for a check that also gets the metadata of the
// newest block. It is made only where that block has a rollback point.
func (s Suite[B]) MetaInvariant(name string, check func(v *backend.View, meta map[string]string, canonical []chain.Block[B]) error) Suite[B] {
	s.setup.Invariants = append(slices.Clip(s.setup.Invariants), steps.Invariant[B]{Name: name, CheckMeta: check})
	return s
}

func (s Suite[B]) name() string { return s.setup.New().Schema().Name }

// options are what the command can set.
type options struct {
	place *steps.Place
	log   *slog.Logger
	dump  io.Writer
}

// A file is one that has been read, with the backend that it names.
type file struct {
	casefile.File
	path  string
	suite AnySuite
	spent budget
}

func load(path string, suites []AnySuite) (*file, error) {
	source, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	f := &file{path: path}
	if f.File, err = casefile.Read(source); err != nil {
		return nil, f.place(err)
	}
	var names []string
	for _, b := range suites {
		if strings.EqualFold(b.name(), strings.TrimSpace(f.Backend.Value)) || f.Backend.Line == 0 && len(suites) == 1 {
			f.suite = b
			return f, nil
		}
		names = append(names, b.name())
	}
	return nil, f.place(casefile.Errorf(max(f.Backend.Line, 1), "backend is %.64q, and must be one of: %s", f.Backend.Value, strings.Join(names, ", ")))
}

// place starts an error with the file and line, as compilers do.
func (f *file) place(err error) error {
	if e, ok := errors.AsType[*casefile.Error](err); ok {
		return fmt.Errorf("%s:%d: %w", steps.Printable(f.path), e.Line, e.Err)
	}
	return err
}

func (f *file) run(ctx context.Context, c casefile.Lined[casefile.Case], o options) error {
	o.log = cmp.Or(o.log, slog.New(slog.DiscardHandler)).With("case", nameOf(c))
	return f.place(f.suite.run(ctx, c, o, &f.spent))
}

func nameOf(c casefile.Lined[casefile.Case]) string {
	return steps.Clip(cmp.Or(string(c.Value.Name), fmt.Sprint("the case at line ", c.Line)))
}

// Run runs the cases of a file, and returns the failures of all of them.
func Run(ctx context.Context, path string, suites ...AnySuite) error {
	f, err := load(path, suites)
	if err != nil {
		return err
	}
	for _, c := range f.TestCases {
		err = errors.Join(err, f.run(ctx, c, options{}))
	}
	return err
}

// A T is a *testing.T. Naming that type would link package testing into every
// program that has the command.
type T[Self any] interface {
	Helper()
	Context() context.Context
	Error(args ...any)
	Run(name string, f func(Self)) bool
}

// Check runs the files that match a [filepath.Glob] pattern, with a subtest for
// each file and each case. It fails if there is none.
func Check[Self T[Self]](t Self, pattern string, suites ...AnySuite) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Error(cmp.Or(err, fmt.Errorf("no file matches %q", pattern)))
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t Self) {
			t.Helper()
			f, err := load(path, suites)
			if err != nil {
				t.Error(err)
				return
			}
			for _, c := range f.TestCases {
				t.Run(nameOf(c), func(t Self) {
					t.Helper()
					if err := f.run(t.Context(), c, options{}); err != nil {
						t.Error(err)
					}
				})
			}
		})
	}
}
