package steps

import (
	"cmp"
	"fmt"
	"slices"
)

// Stats count what runs exercised.
type Stats struct {
	Blocks, Prunes int
	// Inserts, Overwrites and Deletes count the rows that a block changed.
	Inserts, Overwrites, Deletes int
	// Forks counts blocks that have an elder sibling, and DifferingForks those
	// of them whose state is not that sibling's.
	Forks, DifferingForks int
	// FullRollbacks are as deep as the window.
	Rollbacks, FullRollbacks, Refusals       int
	Restarts, Crashes, FailedCommits, Resets int
	// Overlaps counts the blocks that were applied while a commit was in flight, and
	// LostFlights the crashes and failed commits in that state.
	Overlaps, LostFlights int
	// LargestBlock is the most rows that one block changed.
	LongestChain, DeepestRollback, LargestBlock int
	// Tables names those in which a block changed a row.
	Tables []string
}

func (s *Stats) count(k Kind, refused Refusal) {
	switch {
	case k == Forward:
		s.Blocks++
	case refused != "":
		s.Refusals++
	case k == RollBack:
		s.Rollbacks++
	case k == Restart:
		s.Restarts++
	case k == Crash:
		s.Crashes++
	case k == Reset:
		s.Resets++
	}
}

// tally counts what a block did, once its state is known.
func (n *node[B]) tally(s *Stats) {
	if n.parent == nil {
		return
	}
	if elder := n.parent.children[0]; elder != n && elder.seen {
		if s.Forks++; !elder.state.Equal(n.state) {
			s.DifferingForks++
		}
	}
	if !n.parent.seen {
		return
	}
	rows := 0
	changes(n.parent.state, n.state, func(from, to *Row) {
		rows++
		s.LargestBlock = max(s.LargestBlock, rows)
		s.touch(cmp.Or(from, to).Table.Name())
		switch {
		case from == nil:
			s.Inserts++
		case to == nil:
			s.Deletes++
		default:
			s.Overwrites++
		}
	})
}

func (s *Stats) touch(tables ...string) {
	for _, name := range tables {
		if !slices.Contains(s.Tables, name) {
			s.Tables = append(s.Tables, name)
		}
	}
}

func (s *Stats) fields() []*int {
	return []*int{
		&s.Blocks, &s.Prunes, &s.Inserts, &s.Overwrites, &s.Deletes, &s.Forks, &s.DifferingForks,
		&s.Rollbacks, &s.FullRollbacks, &s.Refusals, &s.Restarts, &s.Crashes, &s.FailedCommits, &s.Resets,
		&s.Overlaps, &s.LostFlights,
	}
}

// Add adds the counts of o.
func (s *Stats) Add(o Stats) {
	s.touch(o.Tables...)
	s.LongestChain, s.DeepestRollback = max(s.LongestChain, o.LongestChain), max(s.DeepestRollback, o.DeepestRollback)
	s.LargestBlock = max(s.LargestBlock, o.LargestBlock)
	theirs := o.fields()
	for i, n := range s.fields() {
		*n += *theirs[i]
	}
}

func (s Stats) String() string {
	return fmt.Sprintf(`%d blocks: %d inserts, %d overwrites, %d deletes, %d prunes
%d forks, %d of them with branches whose states differ
%d rollbacks, %d of them as deep as the window, and %d refusals
%d restarts, %d crashes, %d failed commits, %d resets
%d blocks beside a commit in flight, and %d crashes or failures of such a commit
the longest chain had %d blocks, the deepest rollback took back %d, and the largest block changed %d rows`,
		s.Blocks, s.Inserts, s.Overwrites, s.Deletes, s.Prunes, s.Forks, s.DifferingForks,
		s.Rollbacks, s.FullRollbacks, s.Refusals, s.Restarts, s.Crashes, s.FailedCommits, s.Resets, s.Overlaps, s.LostFlights,
		s.LongestChain, s.DeepestRollback, s.LargestBlock)
}
