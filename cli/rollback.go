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
	var slot *uint64 // nil for the origin
	cmd.Flags().Var(&parsed{parse: func(text string) error {
		if slot = nil; text == "origin" {
			return nil
		}
		n, err := strconv.ParseUint(text, 10, 64)
		if slot = &n; err != nil {
			return wantError("a slot, or origin")
		}
		return nil
	}}, "to", "the last `slot` to keep, or origin for none")
	return a.onDatabase(cmd, func(ctx context.Context, _ []string) error {
		if !a.flags.Changed("to") {
			return errors.New("give the last slot to keep with --to")
		}
		return a.write(ctx, func(s store.Store) error { return a.rollBackTo(ctx, s, slot) })
	})
}

func (a *app) rollBackTo(ctx context.Context, s store.Store, slot *uint64) error {
	status, err := follower.Inspect(s)
	if err != nil {
		return err
	}
	j, err := a.storedJob(status)
	if err != nil {
		return err
	}
	runner, err := j.runner(ctx, s, follower.Config{})
	if err != nil {
		return err
	}
	points := runner.Points()
	depth := slices.IndexFunc(points, func(p chain.Point) bool { return p.IsOrigin() || slot != nil && p.Slot <= *slot })
	switch oldest := points[len(points)-1]; {
	case slot != nil && *slot > points[0].Slot:
		return fmt.Errorf("slot %d is above the tip, %s: there is nothing to take back", *slot, points[0])
	case depth < 0 && slot == nil:
		return fmt.Errorf("the origin is deeper than the rollback window: give --to %d or more, or reset the database", oldest.Slot)
	case depth < 0:
		return fmt.Errorf("slot %d is deeper than the rollback window: give --to %d or more, or reset the database and follow with --until %d",
			*slot, oldest.Slot, *slot)
	}
	if err := runner.RollBack(points[depth]); err != nil {
		return err
	}
	_, err = fmt.Fprintf(a.stdout, "took back %s; the tip is %s\n", count(depth, "block"), points[depth])
	return err
}

func (a *app) reset() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "reset",
		Short:   "Wipe a database",
		Long:    "It forgets its chain and backend too, so the next follow needs the flags of a first one.",
		Example: "  $0 reset --db data --yes",
	}
	yes := cmd.Flags().Bool("yes", false, "confirm that all of the database is to go")
	return a.onDatabase(cmd, func(ctx context.Context, _ []string) error {
		if !*yes {
			return fmt.Errorf("this wipes all of %q: add --yes to go ahead", store.Redact(a.db))
		}
		if err := a.write(ctx, func(s store.Store) error { return follower.Reset(ctx, s) }); err != nil {
			return err
		}
		_, err := fmt.Fprintln(a.stdout, "the database is empty")
		return err
	})
}
