package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

// A Place is where throw-away databases are kept. Its zero value is memory.
type Place struct {
	// Engine, if it keeps folders, gets a temporary one for each database.
	Engine store.Engine
	// URL is the database of a remote engine. It must be empty, and is left so.
	URL string
}

// InMemory reports whether the place's databases cost nothing to open.
func (p Place) InMemory() bool { return p.Engine.Name == "" || p.Engine.Name == "memory" }

// A database can be opened any number of times, and then discarded.
type database struct {
	open    func() (store.Store, error)
	discard func() error
}

// Validate returns an error if the engine is missing, or the URL does not suit it.
func (p Place) Validate() error {
	switch remote := !p.InMemory() && len(p.Engine.Schemes) > 0; {
	case p.Engine.Missing != "":
		return fmt.Errorf("the %s engine is not built in: %s", p.Engine.Name, p.Engine.Missing)
	case remote && p.URL == "":
		return fmt.Errorf("the %s engine needs the URL of an empty database", p.Engine.Name)
	case !remote && p.URL != "":
		return fmt.Errorf("the %s engine takes no URL: name the engine that the URL is for", cmp.Or(p.Engine.Name, "memory"))
	}
	return nil
}

func (p Place) create(ctx context.Context) (database, error) {
	if err := p.Validate(); err != nil {
		return database{}, err
	}
	db := database{discard: func() error { return nil }}
	db.open = func() (store.Store, error) { return store.Open(ctx, p.URL, store.Create, p.Engine) }
	switch {
	case p.InMemory():
		engine := memory.Engine()
		db.open = func() (store.Store, error) { return engine.Open(ctx, "", store.Create) }
		return db, nil
	case p.URL == "":
		var err error
		p.URL, err = os.MkdirTemp("", "chainfollow-")
		db.discard = func() error { return os.RemoveAll(p.URL) }
		return db, err
	}
	ctx = context.WithoutCancel(ctx) // an interrupted run cleans up too
	db.discard = func() error { return db.with(func(s store.Store) error { return follower.Reset(ctx, s) }) }
	return db, db.with(func(s store.Store) error {
		status, err := follower.Inspect(s)
		if err == nil && status.Phase != follower.Empty {
			err = fmt.Errorf("%s holds a state, which a test would wipe: name an empty database", store.Redact(p.URL))
		}
		return err
	})
}

func (db database) with(use func(store.Store) error) error {
	s, err := db.open()
	if err != nil {
		return err
	}
	return errors.Join(use(s), s.Close())
}
