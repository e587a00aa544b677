package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/chainfollow/chainfollow/cli/internal/share"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
)

const (
	// writerPatience is how long a reader waits for a follower that holds the
	// folder and does not answer: it may be starting or stopping.
	writerPatience = 5 * time.Second
	retryEvery     = 50 * time.Millisecond
)

// openToRead opens the database itself, or through the follower that holds it.
func (a *app) openToRead(ctx context.Context) (store.Store, error) {
	for began := time.Now(); ; {
		s, err := store.Open(ctx, a.db, store.Read, a.Engines...)
		if !errors.Is(err, store.ErrLocked) {
			return s, withWayOut(err)
		}
		s, unshared := share.Open(a.db)
		if !errors.Is(unshared, share.ErrNobody) {
			return s, unshared
		}
		if time.Since(began) > writerPatience {
			return nil, err
		}
		if err := pause(ctx, retryEvery); err != nil {
			return nil, err
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func withWayOut(err error) error {
	if errors.Is(err, store.ErrNotExist) {
		return fmt.Errorf("%w: check --db, or make one with follow", err)
	}
	return err
}

// read calls do with the database as it is at one commit.
func (a *app) read(ctx context.Context, do func(store.Store, follower.Status) error) error {
	s, err := a.openToRead(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	snapshot, err := s.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	fixed := frozen{s, snapshot}
	status, err := follower.Inspect(fixed)
	if err != nil {
		return err
	}
	return do(fixed, status)
}

// A frozen store has one snapshot, so that several views agree.
type frozen struct {
	store.Store
	store.Reader
}

func (f frozen) Snapshot() (store.Snapshot, error) { return f, nil }
func (f frozen) Close() error                      { return nil }

// write calls do with a database that exists, and that no other process is using.
func (a *app) write(ctx context.Context, do func(store.Store) error) error {
	defer a.announceWriter(ctx)()
	s, err := store.Open(ctx, a.db, store.ReadWrite, a.Engines...)
	if err != nil {
		return withWayOut(err)
	}
	return closeAfter(s, do(s))
}

// closeAfter closes s, whose complaints after a failure would only repeat it. A
// signal is no failure, and must not hide them.
func closeAfter(s store.Store, err error) error {
	closing := s.Close()
	if err == nil || errors.Is(err, context.Canceled) {
		return cmp.Or(closing, err)
	}
	return err
}

// hasState refuses a database that has no backend to make.
func hasState(status follower.Status) error {
	switch status.Phase {
	case follower.Empty:
		return follower.ErrEmpty
	case follower.Unfinished:
		return follower.ErrUnfinished
	default:
		return nil
	}
}

// storedJob makes the backend that a database was built with, and returns the
// database's status.
func (a *app) storedJob(s store.Store) (job, follower.Status, error) {
	status, err := follower.Inspect(s)
	if err = cmp.Or(err, hasState(status)); err != nil {
		return nil, status, err
	}
	j, err := a.newJob(status.Identity, status.Chain.Start)
	return j, status, err
}

func (a *app) engineFlag(cmd *cobra.Command, engine *string, usage string) {
	var names []string
	for _, e := range a.Engines {
		names = append(names, e.Name)
	}
	choiceFlag(cmd, engine, "engine", usage, names...)
}

// inFolder reports whether the engine of that name keeps databases in folders.
func (a *app) inFolder(engine string) bool {
	return slices.ContainsFunc(a.Engines, func(e store.Engine) bool { return e.Name == engine && len(e.Schemes) == 0 })
}

// create opens a database, and makes it if there is none: with the engine of that
// name, if one is given.
func (a *app) create(ctx context.Context, location, engine string) (store.Store, error) {
	engines := slices.DeleteFunc(slices.Clone(a.Engines), func(e store.Engine) bool { return engine != "" && e.Name != engine })
	s, err := store.Open(ctx, location, store.ReadWrite, a.Engines...)
	if errors.Is(err, store.ErrNotExist) {
		if engine != "" && a.inFolder(engine) == anyURL.MatchString(location) {
			return nil, fmt.Errorf("--engine %s cannot keep a database at %q: leave the flag out", engine, store.Redact(location))
		}
		return store.Open(ctx, location, store.Create, engines...)
	}
	if err != nil {
		return nil, err
	}
	if err := checkEngine(s, engine); err != nil {
		return nil, closeAfter(s, err)
	}
	return s, nil
}

func checkEngine(s store.Store, flag string) error {
	if flag != "" && flag != s.Engine() {
		return contradiction("engine", "is kept by "+s.Engine())
	}
	return nil
}
