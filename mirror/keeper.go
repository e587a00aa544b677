package mirror

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/mirror/sink"
	"github.com/chainfollow/chainfollow/store"
)

const (
	// lookEvery is how often an idle mirror checks its server, and a failing one tries again.
	lookEvery = time.Second
	// finalPatience is how long an outage may last once the follower has finished.
	finalPatience = time.Minute

	// A row costs more in an update than in a copy. So a copy waits until the
	// follower is within nearHead slots of the head, or has been in the window for so long.
	nearHead     = 16
	longInWindow = 10 * time.Second
)

// A keeper is one call of Follow. It decides when the tables are written, and in which way.
type keeper struct {
	*mirror
	db     sink.Database
	tables []*table
	log    *slog.Logger

	// What the follower's hooks share with run.
	tracker   follower.Tracker
	commits   chan time.Time // holds the time of the oldest commit that no round has seen
	head      atomic.Uint64  // 0 while it is unknown
	committed time.Time      // the one that run has taken from commits, until it is written

	record   *record   // nil until it has been read, and after a failure
	owned    string    // the instance whose tables these were, when last seen in this call
	answered bool      // the server has accepted the mirror, or has been out of reach
	inWindow time.Time // since when the database's phase has been Following
}

func (k *keeper) observe(o follower.Options) follower.Options {
	onCommit, onHealth := o.OnCommit, o.OnHealth
	o.Tracker, k.commits = &k.tracker, make(chan time.Time, 1)
	o.OnCommit = func(c follower.Commit) {
		select {
		case k.commits <- time.Now():
		default:
		}
		if onCommit != nil {
			onCommit(c)
		}
	}
	o.OnHealth = func(h chain.Health) {
		k.head.Store(h.Head)
		if onHealth != nil {
			onHealth(h)
		}
	}
	return o
}

// run makes rounds until ctx ends, or one that began after finished was closed succeeds.
func (k *keeper) run(ctx context.Context, finished <-chan struct{}) error {
	var giveUp time.Time // zero until the follower has finished
	for {
		last, began, fromMemory := !giveUp.IsZero(), time.Now(), k.record != nil
		err := k.round(ctx, last)
		if ctx.Err() != nil || err == nil && last {
			return ctx.Err()
		}
		commits, pause := k.commits, lookEvery
		if err != nil {
			// Reading the record again may be the cure, as for a table that has been dropped.
			mayPass := fromMemory || errors.Is(err, store.ErrUnavailable) || errors.Is(err, errMoved)
			switch {
			case !mayPass && (last || !k.answered):
				return failure(err)
			case last && time.Now().After(giveUp):
				return fmt.Errorf("%w; the database itself is complete, so run this again once the server is back", failure(err))
			case !mayPass: // a copy that fails at its end must not keep the machine busy
				pause += 4 * time.Since(began)
			}
			k.fail(err)
			k.answered, commits = true, nil // a failing server is not to be asked at the rate of the blocks
		}
		select {
		case <-ctx.Done():
		case <-finished:
			finished, giveUp = nil, time.Now().Add(finalPatience)
		case k.committed = <-commits:
		case <-time.After(pause):
		}
	}
}

// fail forgets what the server holds, as the last transaction may or may not have landed.
func (k *keeper) fail(err error) {
	k.record = nil
	k.server.session.HangUp()
	if was := k.Status().Err; was == nil || was.Error() != err.Error() {
		k.log.Warn("the SQL mirror is failing", "reason", err.Error())
	}
	k.note(func(s *sink.Status) { s.State, s.Err, s.Failures = sink.Failing, err, s.Failures+1 })
}

// enter makes a state known, with the block that the tables are at.
func (k *keeper) enter(state sink.State) {
	if k.Status().Err != nil {
		k.log.Info("the SQL mirror is no longer failing")
	}
	k.note(func(s *sink.Status) {
		s.State, s.Err, s.HasTip = state, nil, k.record != nil && k.record.instance != ""
		if s.HasTip {
			s.Tip = k.record.tip
		}
	})
}

// round brings the tables to the database's tip, unless they have to wait.
func (k *keeper) round(ctx context.Context, last bool) (err error) {
	if !k.tracker.Writing() {
		k.record, k.owned = nil, ""
		k.enter(sink.Standby)
		return nil
	}
	// The snapshot comes second, so that none is held while a server keeps silent.
	if k.record == nil {
		if k.record, err = k.server.load(ctx, k.tables); err != nil {
			return err
		}
	}
	err = k.db.Reader.Diff(&k.tracker, func(c *follower.Diff) error {
		if c.Instance == "" { // a wipe has just ended
			return nil
		}
		return k.bringTo(ctx, c, last)
	})
	if errors.Is(err, follower.ErrUnfinished) { // a wipe has just begun
		return nil
	}
	return err
}

func (k *keeper) bringTo(ctx context.Context, c *follower.Diff, last bool) error {
	r, owner := k.record, ownerOf(c, k.db.Location)
	if k.db.Former != "" && r.instance == k.db.Former && r.lineage != owner.lineage {
		if err := k.server.bequeath(ctx, r, owner.lineage); err != nil {
			return err
		}
	}
	if err := k.checkOwner(owner); err != nil {
		return err
	}
	k.answered = true
	if c.Phase != backend.Following || k.inWindow.IsZero() {
		k.inWindow = time.Now()
	}
	var points []chain.Point
	if r.instance == c.Instance && len(r.missing) == 0 {
		points = r.points()
	}
	forked, steps, err := c.Since(points)
	switch {
	case err != nil:
		return err
	case forked == 0 && r.tip == c.Tip:
		err = k.server.check(ctx, r)
	case forked >= 0:
		err = k.update(ctx, c, forked, steps)
	case last || k.caughtUp(c):
		err = k.copy(ctx, c, owner)
	default:
		k.tracker.Forget(c.Tip)
		if err = k.server.check(ctx, r); err == nil {
			k.enter(sink.Waiting)
		}
		return err
	}
	if err != nil {
		return err
	}
	k.owned, k.committed = c.Instance, time.Time{}
	k.tracker.Forget(c.Tip)
	k.enter(sink.Following)
	return nil
}

// checkOwner refuses another database's mirror. Two databases on two machines can have one
// lineage. If both run, the one that has lost the tables does not take them back.
func (k *keeper) checkOwner(o owner) error {
	r := k.record
	if r.instance == "" || r.instance == o.instance || r.instance == k.owned || k.owned == "" && o.lineage != "" && r.lineage == o.lineage {
		return nil
	}
	return fmt.Errorf("schema %s mirrors another database, of %s: add &schema=NAME to the URL for a schema of its own, or hand the tables over with: UPDATE %s SET instance = NULL",
		k.server.schema, r.about, k.server.in(stateTable))
}

func (k *keeper) caughtUp(c *follower.Diff) bool {
	head := k.head.Load()
	if head == 0 {
		return c.Phase == backend.Following
	}
	return head <= c.Tip.Slot || head-c.Tip.Slot <= nearHead || time.Since(k.inWindow) > longInWindow
}

func (k *keeper) update(ctx context.Context, c *follower.Diff, forked int, steps []follower.Step) error {
	if err := k.server.update(ctx, k.record, k.tables, c, forked, steps); err != nil {
		return err
	}
	k.note(func(s *sink.Status) {
		s.Updates++
		if !k.committed.IsZero() {
			s.Delay += time.Since(k.committed)
		}
	})
	return nil
}

func (k *keeper) copy(ctx context.Context, c *follower.Diff, o owner) error {
	if k.Status().Err == nil { // or a copy that always fails would look healthy most of the time
		k.enter(sink.Copying)
		k.log.Info("copying all rows to the SQL mirror", "at", c.Tip)
	}
	began := time.Now()
	rows, err := k.server.copy(ctx, k.record, k.tables, c, o)
	if err != nil {
		return err
	}
	k.log.Info("the SQL mirror is complete", "at", c.Tip, "rows", rows, "took", time.Since(began).Round(time.Millisecond))
	k.note(func(s *sink.Status) { s.Copies++ })
	return nil
}
