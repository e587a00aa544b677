package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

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
	var to rollbackTarget
	cmd.Flags().Var(&parsed{parse: func(text string) error {
		slot, err := strconv.ParseUint(text, 10, 64)
		to = rollbackTarget{slot: slot, origin: text == "origin", finalized: text == "finalized"}
		if err != nil && !to.origin && !to.finalized {
			return wantError("a slot, finalized or origin")
		}
		return nil
	}}, "to", "the last `slot` to keep, finalized for the newest final block, or origin for none")
	return a.onDatabase(cmd, func(ctx context.Context, _ []string) error {
		if !a.flags.Changed("to") {
			return errors.New("give the last slot to keep with --to")
		}
		return a.write(ctx, func(s store.Store) error { return a.rollBackTo(ctx, s, to) })
	})
}

// A rollbackTarget is --to: a slot, or one of two words.
type rollbackTarget struct {
	slot              uint64
	origin, finalized bool
}

func (a *app) rollBackTo(ctx context.Context, s store.Store, to rollbackTarget) error {
	status, err := follower.Inspect(s)
	if err != nil {
		return err
	}
	j, err := a.storedJob(status)
	if err != nil {
		return err
	}
	if to.finalized {
		if status.FinalBelow == 0 {
			return fmt.Errorf("%w: give --to a slot", follower.ErrNoFinality)
		}
		to.slot = min(status.FinalBelow-1, status.Tip.Slot)
	}
	runner, err := j.runner(ctx, s, follower.Config{})
	if err != nil {
		return err
	}
	points := runner.Points()
	depth := slices.IndexFunc(points, func(p chain.Point) bool { return p.IsOrigin() || !to.origin && p.Slot <= to.slot })
	switch oldest := points[len(points)-1]; {
	case to.slot > points[0].Slot:
		return fmt.Errorf("slot %d is above the tip, %s: there is nothing to take back", to.slot, points[0])
	case depth < 0 && to.origin:
		return fmt.Errorf("the origin is deeper than the rollback window: give --to %d or more, or reset the database", oldest.Slot)
	case depth < 0:
		return fmt.Errorf("slot %d is deeper than the rollback window: give --to %d or more, or reset the database and follow with --until %d",
			to.slot, oldest.Slot, to.slot)
	}
	if err := runner.RollBack(points[depth]); err != nil {
		return err
	}
	_, err = fmt.Fprintf(a.stdout, "took back %s; the tip is %s\n", count(depth, "block"), points[depth])
	return err
}
