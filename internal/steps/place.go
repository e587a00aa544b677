package steps

import (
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

func (p Place) create(ctx context.Context) (database, error) {
	db := database{discard: func() error { return nil }}
	db.open = func() (store.Store, error) { return store.Open(ctx, p.URL, store.Create, p.Engine) }
	switch {
	case p.InMemory():
		engine := memory.Engine()
		db.open = func() (store.Store, error) { return engine.Open(ctx, "", store.Create) }
		return db, nil
	case len(p.Engine.Schemes) == 0 && p.URL != "":
		return db, fmt.Errorf("the %s engine gets temporary folders, and takes no URL", p.Engine.Name)
	case len(p.Engine.Schemes) == 0:
		var err error
		p.URL, err = os.MkdirTemp("", "chainfollow-")
		db.discard = func() error { return os.RemoveAll(p.URL) }
		return db, err
	case p.URL == "":
		return db, fmt.Errorf("the %s engine needs the URL of an empty database", p.Engine.Name)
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
