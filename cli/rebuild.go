package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/archive"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
)

// waysToChange ends the refusal of another backend or filter.
const waysToChange = "sync a new database beside it and switch over, or run follow --rebuild to wipe its rows and sync again"

// rebuildIfChanged wipes the database if the program or its flags describe another of the
// same network, and returns its status.
func (c *followCommand) rebuildIfChanged(ctx context.Context, s store.Store, status follower.Status) (follower.Status, error) {
	start, err := c.chooseStart(ctx, status)
	if err != nil && c.from.word == "head" {
		return status, err
	}
	if err != nil { // --from is another start
		start = c.from.number
	}
	j, err := c.wantedJob(status.Identity, start)
	if err != nil {
		return status, err
	}
	id, err := j.identifyAnew(ctx)
	if err != nil {
		return status, err
	}
	if err := checkNetwork(status.Chain, id); err != nil {
		return status, fmt.Errorf("the source does not match the database: %w; --rebuild never changes chains, so check --rpc, or run reset --yes", err)
	}
	change := status.Chain.Check(id)
	if _, err := heldPoints(j, s); errors.Is(err, follower.ErrWrongDatabase) {
		change = follower.ErrWrongDatabase
	}
	if change == nil {
		return status, nil
	}

	if err := c.checkHistory(ctx, j, status); err != nil {
		return status, fmt.Errorf("nothing was wiped, as the rebuild could not succeed: %w", err)
	}
	if c.former, err = follower.InstanceOf(s); err != nil {
		return status, err
	}
	c.log.Info("wiping the rows to rebuild", "reason", change)
	id.Genesis = cmp.Or(id.Genesis, status.Chain.Genesis)
	if err := j.rebuild(ctx, s, id); err != nil {
		return status, err
	}
	return follower.Inspect(s)
}

// wantedJob takes what the flags leave out from the database. If the indexer's own flags
// contradict that, they are read as for a new database.
func (c *followCommand) wantedJob(stored follower.Identity, start uint64) (job, error) {
	j, err := c.connectWithArchive(stored, start)
	if err == nil || c.backend == "" && len(c.givenOwnFlags()) == 0 {
		return j, err
	}
	c.kind = cmp.Or(c.kind, stored.Chain.Kind)
	return c.connectWithArchive(follower.Identity{}, start)
}

// checkHistory fetches the first block, and the first that the archive lacks. Nodes prune
// from the oldest block on, so one that has that block has all the rest.
func (c *followCommand) checkHistory(ctx context.Context, j job, status follower.Status) error {
	var start uint64
	fetchFirst := func(j job) error {
		return j.stream(ctx, chain.Request{
			Points: []chain.Point{{}}, Window: cmp.Or(c.options.Window, status.Window), Sparse: j.schema().Sparse, Until: chain.UntilHead(), Log: c.log,
		}, func(e bareEvent) error {
			start = e.Slot
			return errEnough
		})
	}
	kept := c.archive.summary(c.db, status)
	if err := fetchFirst(j); err != nil || kept == nil {
		return err
	}
	i := slices.IndexFunc(kept.Covers, func(r archive.Range) bool { return r.From <= start && start <= r.To })
	if i < 0 {
		return nil
	}
	later, err := c.wantedJob(status.Identity, kept.Covers[i].To+1)
	if err == nil {
		_, err = later.identifyAnew(ctx)
	}
	if err != nil {
		return err
	}
	return fetchFirst(later)
}
