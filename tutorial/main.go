// Tutorial narrates the life of a follower: a first sync, a fork, restarts, and
// an Armageddon. It drives a Runner by hand, as [follower.Follow] does from a node.
//
//	go run ./tutorial
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/rollback"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
	"github.com/chainfollow/chainfollow/store/pebble"
	"github.com/chainfollow/chainfollow/tutorial/audit"
	"github.com/chainfollow/chainfollow/tutorial/balances"
)

const window = 3

var ledger = backend.Compose(balances.New(), audit.New())

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "tutorial:", err)
		os.Exit(1)
	}
}

// A story has a chain, and a follower of it.
type story struct {
	narrator
	node   node
	dir    string
	db     store.Store
	runner *follower.Runner[body]
}

func run(ctx context.Context, out io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "chainfollow-tutorial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s := &story{narrator: narrator{out: out}, dir: dir}
	defer func() { err = errors.Join(err, s.stop()) }()

	s.say("The backend has two parts. `balances` has automatic inverse ops. `audit` flags whoever")
	s.say("sends %d or more, notes their later transfers, and writes its own inverses.", audit.Large)
	s.say("The window is %d blocks: that many can be taken back.", window)
	for i, chapter := range []struct {
		title string
		tell  func(context.Context) error
	}{
		{"Restoration", s.restoration},
		{"The change to following", s.following},
		{"A fork", s.fork},
		{"The new branch", s.newBranch},
		{"A restart after a small gap", s.smallGap},
		{"A restart after a large gap", s.largeGap},
		{"Armageddon", s.armageddon},
		{"The comparison with a single pass", s.comparison},
	} {
		s.say("\n%d. %s\n", i+1, chapter.title)
		if err := chapter.tell(ctx); err != nil {
			return err
		}
		if err := s.show(s.runner); err != nil {
			return err
		}
	}
	return nil
}

func (s *story) restoration(ctx context.Context) error {
	s.node.add(pay("alice", "bob", 40), pay("bob", "carol", 15), pay("alice", "dave", 5))
	s.node.add(pay("carol", "dave", 5), pay("dave", "bob", 1), pay("bob", "alice", 6))
	s.say("The chain has 6 blocks. No fork will reach those that have %d more after them, so they are", window)
	s.say("restored: they get no inverse ops, and share one commit.")
	if err := s.restart(ctx); err != nil {
		return err
	}
	return s.apply(s.node.after(s.runner.Tip())[:3])
}

func (s *story) following(context.Context) error {
	s.node.add(pay("bob", "eve", 500), pay("bob", "carol", 2))
	s.say("Two more blocks appear. Near the tip the Runner starts following by itself: each block gets")
	s.say("a rollback point, which keeps the audit's metadata too.")
	return s.catchUp()
}

func (s *story) fork(context.Context) error {
	s.node.drop(2)
	s.say("Another branch wins, from block 6 on. The inverse ops take back bob's large payment and his")
	s.say("flag, with no help from the node, and a checksum proves that they did.")
	return s.runner.RollBack(s.node.tip())
}

func (s *story) newBranch(context.Context) error {
	s.node.add(pay("carol", "eve", 300), pay("carol", "bob", 4), pay("eve", "alice", 50))
	s.say("On the new branch it is carol who pays eve.")
	return s.catchUp()
}

func (s *story) smallGap(ctx context.Context) error {
	s.node.add(pay("dave", "eve", 9))
	s.say("The follower stops, and misses one block. It opens where it was, with its rollback points,")
	s.say("and goes on following.")
	if err := s.restart(ctx); err != nil {
		return err
	}
	return s.catchUp()
}

func (s *story) largeGap(ctx context.Context) error {
	for range 20 {
		s.node.add(pay("eve", "dave", 1))
	}
	s.say("This time it misses 20 blocks, so it goes back to restoring until it is near the tip.")
	if err := s.restart(ctx); err != nil {
		return err
	}
	return s.catchUp()
}

func (s *story) armageddon(ctx context.Context) error {
	s.node.drop(5)
	s.say("A fork takes back 5 blocks, which is more than the window. The Runner refuses, and changes")
	s.say("nothing:")
	err := s.runner.RollBack(s.node.tip())
	if !errors.Is(err, rollback.ErrTooDeep) {
		return errors.Join(errors.New("the fork was not refused as too deep"), err)
	}
	s.say("\n  %v\n", err)
	s.say("The way out, taken only when asked for, is to wipe the database and sync again.")
	for range 6 {
		s.node.add(pay("eve", "bob", 2))
	}
	if err := s.runner.Armageddon(ctx); err != nil {
		return err
	}
	return s.catchUp()
}

func (s *story) comparison(ctx context.Context) error {
	clean := memory.New()
	defer clean.Close()
	runner, err := follower.Open(ctx, clean, ledger, follower.Config{Window: window})
	if err != nil {
		return err
	}
	if err := runner.Apply(s.node.after(chain.Point{})...); err != nil {
		return err
	}
	want, _, err := follower.Digest(ctx, clean)
	if err != nil {
		return err
	}
	got, _, err := follower.Digest(ctx, s.db)
	if err != nil {
		return err
	}
	if got != want {
		return fmt.Errorf("the digest is %s, and that of a single pass is %s", got, want)
	}
	s.say("A new database, on another engine, that sees only the final chain has the same rows.")
	s.say("laws.Check tests just that for a backend of yours, on generated histories.\n")
	s.say("  this follower  %s\n  a single pass  %s", got, want)
	return nil
}

func (s *story) catchUp() error { return s.apply(s.node.after(s.runner.Tip())) }

// apply stages events one by one to see the phase of each, and commits them all.
func (s *story) apply(events []chain.Event[body]) error {
	slots := map[backend.Phase][]uint64{}
	for _, e := range events {
		if err := s.runner.Stage(e); err != nil {
			return err
		}
		slots[s.runner.Phase()] = append(slots[s.runner.Phase()], e.Slot)
	}
	s.say("")
	s.span("restored", slots[backend.Restoring])
	s.span("followed", slots[backend.Following])
	return s.runner.Commit()
}

func (s *story) restart(ctx context.Context) (err error) {
	if err := s.stop(); err != nil {
		return err
	}
	if s.db, err = pebble.Open(s.dir); err != nil {
		return err
	}
	s.runner, err = follower.Open(ctx, s.db, ledger, follower.Config{Window: window})
	return err
}

func (s *story) stop() error {
	db := s.db
	if s.db = nil; db == nil {
		return nil
	}
	return db.Close()
}
