package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
)

// waysToChange ends the refusal of another backend or filter.
const waysToChange = "sync a new database beside it and switch over, or run follow --rebuild to wipe its rows and sync again"

// rebuildIfChanged wipes the database if the program or its flags describe another of the
// same network, and returns its status. It wipes nothing before it has seen a first block.
func (c *followCommand) rebuildIfChanged(ctx context.Context, s store.Store, status follower.Status) (follower.Status, error) {
	j, err := c.wantedJob(ctx, status)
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

	err = j.stream(ctx, chain.Request{
		Points: []chain.Point{{}}, Window: cmp.Or(c.options.Window, status.Window), Sparse: j.schema().Sparse, Until: chain.UntilHead(), Log: c.log,
	}, func(bareEvent) error { return errEnough })
	if err != nil {
		return status, fmt.Errorf("nothing was wiped, as the rebuild could not begin: %w", err)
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
func (c *followCommand) wantedJob(ctx context.Context, status follower.Status) (job, error) {
	start, err := c.chooseStart(ctx, status)
	if err != nil && c.from.word == "head" {
		return nil, err
	}
	if err != nil { // --from is another start
		start = c.from.number
	}
	j, err := c.connectWithArchive(status.Identity, start)
	if err == nil || c.backend == "" && len(c.givenOwnFlags()) == 0 {
		return j, err
	}
	c.kind = cmp.Or(c.kind, status.Chain.Kind)
	return c.connectWithArchive(follower.Identity{}, start)
}
