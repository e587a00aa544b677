package cli

import (
	"context"
	"errors"
	"os"

	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
)

// first makes the database only once all else has been checked, and removes it again
// if the run fails before its first block.
func (c *followCommand) first(ctx context.Context) error {
	if err := c.prepare(ctx, follower.Status{}); err != nil {
		return err
	}
	if _, err := c.job.identify(ctx); err != nil {
		return err
	}
	_, noFolder := os.Stat(c.db)
	_, noArchive := os.Stat(archiveIn(c.db))
	s, err := c.create(ctx, c.db, c.engine)
	if err != nil {
		return err
	}
	s = c.share(s)
	err = closeAfter(s, c.sync(ctx, s))
	if c.wiped && c.inFolder(s.Engine()) {
		// What cannot be removed is an empty database, or somebody else's.
		removed := store.Remove(ctx, c.db, checkNoBlocks, c.Engines...) == nil
		if removed && noArchive != nil {
			_ = os.RemoveAll(archiveIn(c.db))
		}
		if removed && noFolder != nil {
			_ = os.Remove(c.db)
		}
	}
	return err
}

// onlyWithoutBlocks is a store that refuses a writer if its database holds a block or
// cannot be read. It looks once it has the writer, as until then another follower
// may commit to a remote database.
type onlyWithoutBlocks struct{ store.Store }

func (s onlyWithoutBlocks) Writer(ctx context.Context) (store.Writer, error) {
	w, err := s.Store.Writer(ctx)
	if err != nil {
		return nil, err
	}
	if err := checkNoBlocks(s.Store); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func checkNoBlocks(s store.Store) error {
	status, err := follower.Inspect(s)
	if err == nil && !status.Tip.IsOrigin() {
		return errors.New("the database holds blocks")
	}
	return err
}
