package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
)

func (a *app) rollback() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rollback",
		Short:   "Take back the blocks after a slot",
		Long:    "It needs no node, and reaches as far back as the oldest point that status shows.\nStop the follower first.",
		Example: "  $0 rollback --db data --to 1200",
	}
	var to numberOrWord
	to.declare(cmd.Flags(), "to", "the last `slot` to keep, finalized for the newest final block, or origin for none",
		"a slot, finalized or origin", "finalized", "origin")
	return a.onDatabase(cmd, func(ctx context.Context, _ []string) error {
		if !to.given {
			return errors.New("give the last slot to keep with --to")
		}
		return a.write(ctx, func(s store.Store) error { return a.rollBackTo(ctx, s, to) })
	})
}

func (a *app) rollBackTo(ctx context.Context, s store.Store, to numberOrWord) error {
	j, status, err := a.storedJob(s)
	if err != nil {
		return err
	}
	slot, toOrigin := to.number, to.word == "origin"
	if to.word == "finalized" {
		if status.FinalBelow == 0 {
			return fmt.Errorf("%w: give --to a slot", follower.ErrNoFinality)
		}
		slot = min(status.FinalBelow-1, status.Tip.Slot)
	}
	runner, err := j.runner(ctx, s, follower.Config{})
	if err != nil {
		return err
	}
	points := runner.Points()
	depth := slices.IndexFunc(points, func(p chain.Point) bool { return p.IsOrigin() || !toOrigin && p.Slot <= slot })
	switch oldest := points[len(points)-1]; {
	case slot > points[0].Slot:
		return fmt.Errorf("slot %d is above the tip, %s: there is nothing to take back", slot, points[0])
	case depth < 0 && toOrigin:
		return fmt.Errorf("the origin is deeper than the rollback window: give --to %d or more, or reset the database", oldest.Slot)
	case depth < 0:
		return fmt.Errorf("slot %d is deeper than the rollback window: give --to %d or more, or reset the database and follow with --until %d",
			slot, oldest.Slot, slot)
	}
	if err := runner.RollBack(points[depth]); err != nil {
		return err
	}
	_, err = fmt.Fprintf(a.stdout, "took back %s; the tip is %s\n", count(depth, "block"), points[depth])
	return err
}
