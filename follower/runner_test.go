package follower_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/rollback"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

func TestARollbackRestoresEachRowExactly(t *testing.T) {
	onEngines(t, func(t *testing.T, reopen disk) {
		r := open(t, reopen(), 5)
		first := extend(t, r, 0, "x=1 empty= kept=1")
		want := rows{"x": "1", "empty": "", "kept": "1"}
		for _, body := range []string{"-x", "x=2 -x x=3", "x= new=", "-empty", "empty=1", "new=1 -new", "-never", "kept=1", ""} {
			extend(t, r, 0, body)
			require.NoError(t, r.RollBack(first))
			require.Equal(t, want, stateOf(t, r), body)
		}
		extend(t, r, 0, "-x", "x=9 y=1")
		r = open(t, reopen(), 5)
		require.NoError(t, r.RollBack(first))
		require.Equal(t, want, stateOf(t, r))
		extend(t, r, 0, "x+b")
		require.Equal(t, "1b", stateOf(t, r)["x"])
		require.NoError(t, r.RollBack(chain.Point{}))
		require.Empty(t, stateOf(t, r))
	})
}

func TestThePhaseFollowsHowManyBlocksAreAhead(t *testing.T) {
	s := memory.New()
	r := open(t, s, 3)
	require.Equal(t, backend.Restoring, r.Phase())
	restored := extend(t, r, 3, "n+1", "n+2")
	require.Equal(t, []chain.Point{restored}, r.Points())
	require.Zero(t, inverseRows(t, s))

	extend(t, r, 2, "n+3")
	require.Equal(t, backend.Following, statusOf(t, s).Phase)
	require.NoError(t, r.RollBack(restored))
	require.Equal(t, rows{"n": "12"}, stateOf(t, r))

	followed := extend(t, r, 0, "n+4")
	require.NoError(t, r.Stage(grow(followed, 0, "n+5")...))
	tip := extend(t, r, 3, "n+6")
	require.Equal(t, backend.Restoring, statusOf(t, s).Phase)
	require.Equal(t, []chain.Point{tip}, r.Points())
	require.Zero(t, inverseRows(t, s))
	require.ErrorIs(t, r.RollBack(followed), rollback.ErrTooDeep)
	require.Equal(t, rows{"n": "12456"}, stateOf(t, r))
}

func TestTheWindowCountsBlocksAndMayChange(t *testing.T) {
	s := memory.New()
	r := open(t, s, 3)
	var points []chain.Point
	for i := range uint64(6) {
		b := chain.Block[string]{Slot: i * 100, Hash: chain.Hash(rune('a' + i)), Body: "n+x @" + string(rune('a'+i))}
		require.NoError(t, r.Apply(chain.Forward(b, r.Tip().Hash, 0)))
		points = append(points, b.Point())
	}
	require.Equal(t, []chain.Point{points[5], points[4], points[3], points[2]}, r.Points())
	require.Equal(t, 6, inverseRows(t, s))
	history, err := r.History()
	require.NoError(t, err)
	require.Len(t, history, 3)
	require.Equal(t, points[3], history[0].Point)
	require.Equal(t, map[string]string{"note": "d"}, history[0].Meta)
	require.ErrorIs(t, r.RollBack(points[1]), rollback.ErrTooDeep)
	require.ErrorIs(t, r.RollBack(chain.Point{}), rollback.ErrTooDeep)

	require.Equal(t, 3, open(t, s, 0).Window())
	open(t, s, 10)
	require.Equal(t, 10, statusOf(t, s).Window)
	r = open(t, s, 2)
	require.Equal(t, follower.Status{Tip: points[5], Phase: backend.Following, Oldest: points[3], RollbackPoints: 2, Window: 2,
		Identity: statusOf(t, s).Identity}, statusOf(t, s))
	require.NoError(t, r.Stage(grow(r.Tip(), 0, "")...))
	require.NoError(t, r.Prune(9))
	require.Equal(t, r.Tip(), statusOf(t, s).Tip, "it commits even if it drops nothing")
	require.NoError(t, r.RollBack(points[5]))
	require.NoError(t, r.Prune(1))
	require.Equal(t, 2, inverseRows(t, s))
	require.Error(t, r.Prune(-1))
	require.NoError(t, r.RollBack(points[4]))
	require.Equal(t, rows{"n": "xxxxx"}, stateOf(t, r))
	require.Zero(t, inverseRows(t, s))

	require.Equal(t, follower.DefaultWindow, open(t, memory.New(), 0).Window())
	require.Equal(t, follower.MaxWindow, open(t, memory.New(), follower.MaxWindow).Window())
	for _, bad := range []follower.Config{{Window: -1}, {Window: follower.MaxWindow + 1}, {Memory: -1}} {
		_, err = follower.Open(t.Context(), s, scripted, bad)
		require.Error(t, err)
	}
}

func TestSlotZeroIsNotTheOrigin(t *testing.T) {
	r := open(t, memory.New(), 2)
	zero := chain.Block[string]{Slot: 0, Hash: "zero", Body: "a=1"}
	require.NoError(t, r.Apply(chain.Forward(zero, "", 0)))
	require.ErrorIs(t, r.Apply(chain.Forward(chain.Block[string]{Hash: "again"}, "zero", 0)), follower.ErrNotLinked)
	extend(t, r, 0, "a=2")
	require.NoError(t, r.RollBack(zero.Point()))
	require.Equal(t, rows{"a": "1"}, stateOf(t, r))
	require.NoError(t, r.Prune(0))
	require.ErrorIs(t, r.RollBack(chain.Point{}), rollback.ErrTooDeep)
}

func TestRefusalsChangeNothing(t *testing.T) {
	for _, ahead := range []uint64{0, deep} {
		s := &spy{Store: memory.New()}
		r := open(t, s, 2)
		base := extend(t, r, 0, "a=1", "a=2")
		tip := extend(t, r, 0, "a=3", "a=4")
		before, points, writes := bytesOf(t, s), r.Points(), s.writes.Load()
		block := func(slot uint64, hash, parent chain.Hash, body string) event {
			return chain.Forward(chain.Block[string]{Slot: slot, Hash: hash, Body: "a=bad b=bad " + body}, parent, ahead)
		}
		for _, c := range []struct {
			event event
			want  error
		}{
			{block(5, "h", "other", ""), follower.ErrNotLinked},
			{block(5, "h", "", ""), follower.ErrNotLinked},
			{block(5, "", tip.Hash, ""), follower.ErrNotLinked},
			{block(4, "h", tip.Hash, ""), follower.ErrNotLinked},
			{block(3, "h", tip.Hash, ""), follower.ErrNotLinked},
			{block(5, "h", tip.Hash, "fail"), errBackend},
			{chain.RollBack[string](chain.Point{Slot: 3, Hash: "other"}), rollback.ErrNotHeld},
			{chain.RollBack[string](chain.Point{Slot: 2, Hash: "other"}), rollback.ErrNotHeld},
			{chain.RollBack[string](chain.Point{Slot: 9, Hash: tip.Hash}), rollback.ErrNotHeld},
			{chain.RollBack[string](chain.Point{Slot: 1, Hash: "1:a=1"}), rollback.ErrTooDeep},
		} {
			err := r.Apply(c.event)
			require.ErrorIs(t, err, c.want)
			require.ErrorContains(t, err, c.event.Point().String())
		}
		require.Regexp(t, `^block 5 \(68\): the backend panicked at fixture_test.go:\d+.*: boom$`, r.Apply(block(5, "h", tip.Hash, "panic")).Error())
		require.NoError(t, r.RollBack(tip))
		require.Equal(t, writes, s.writes.Load())
		require.Equal(t, before, bytesOf(t, s))
		require.Equal(t, points, r.Points())
		require.Equal(t, backend.Following, r.Phase())

		extend(t, r, 0, "b+good")
		require.Equal(t, rows{"a": "4", "b": "good"}, stateOf(t, r))
		require.ErrorIs(t, r.RollBack(base), rollback.ErrTooDeep)
	}
}

func TestTheBlocksBeforeARefusalAreKept(t *testing.T) {
	for _, ahead := range []uint64{0, deep} {
		r := open(t, memory.New(), 5)
		events := grow(r.Tip(), ahead, "a+1", "a+2 b=1 fail", "a+3")
		require.ErrorIs(t, r.Apply(events...), errBackend)
		require.Equal(t, events[0].Point(), r.Tip())
		require.Equal(t, rows{"a": "1"}, stateOf(t, r))
	}
}

func TestAStorageErrorFailsTheBlock(t *testing.T) {
	s := &spy{Store: memory.New()}
	extend(t, open(t, s, 5), 0, "a=1 b=1")
	r := open(t, s, 5)
	s.readFail = errDisk
	for _, body := range []string{"a+2", "b=2"} { // the second is read only for its inverse
		require.ErrorIs(t, r.Apply(grow(r.Tip(), 0, body)...), errDisk)
	}
	require.ErrorIs(t, r.RollBack(chain.Point{}), errDisk)
	s.readFail = nil
	extend(t, r, 0, "a+3 b+3")
	require.Equal(t, rows{"a": "13", "b": "13"}, stateOf(t, r))
}

func TestARollbackIsVerified(t *testing.T) {
	const second = "\x00\x00\x00\x00\x00\x00\x00\x01"
	for name, c := range map[string]struct {
		column store.Column
		key    string
		change func([]byte) []byte
		want   string
	}{
		"a changed row":  {store.State, "\x00\x01b", flipByte(0), "do not cancel its changes"},
		"a deleted row":  {store.State, "\x00\x01b", func([]byte) []byte { return nil }, "do not cancel its changes"},
		"a revived row":  {store.State, "\x00\x01gone", func([]byte) []byte { return []byte{} }, "do not cancel its changes"},
		"damaged ops":    {store.Inverse, "o" + second, flipByte(6), "the record is damaged"},
		"missing ops":    {store.Inverse, "o" + second, func([]byte) []byte { return nil }, "the record is damaged"},
		"truncated ones": {store.Inverse, "o" + second, func(b []byte) []byte { return b[:5] }, "the record is damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			s := &spy{Store: memory.New()}
			r := open(t, s, 5)
			first := extend(t, r, 0, "a=1 gone=1")
			bad := extend(t, r, 0, "b=2 -gone")
			tip := extend(t, r, 0, "a=3")
			change(t, s.writer, c.column, c.key, c.change) // while the Runner has these rows in its cache
			before := bytesOf(t, s)

			err := r.RollBack(first)
			require.ErrorContains(t, err, "block "+bad.String())
			require.ErrorContains(t, err, c.want)
			require.Equal(t, before, bytesOf(t, s))
			require.Equal(t, tip, r.Tip())
			done, err := r.Step(chain.RollBack[string](first))
			require.True(t, done, "a refused event is not to be given again")
			require.ErrorContains(t, err, c.want)
			require.ErrorContains(t, r.Reader().ViewAt(follower.AtPoint(first), func(*backend.View) error { return nil }), c.want)

			extend(t, r, 0, "a+4")
			require.Equal(t, "34", stateOf(t, r)["a"])
			require.NoError(t, r.RollBack(bad))
		})
	}
}

func TestADamagedRollbackPointIsFoundAtOpen(t *testing.T) {
	for _, damage := range []func([]byte) []byte{flipByte(3), func([]byte) []byte { return nil }} {
		for _, number := range []string{"\x00", "\x01", "\x02"} {
			s := memory.New()
			extend(t, open(t, s, 5), 0, "a=1", "a=2", "a=3")
			tamper(t, s, store.Inverse, "p\x00\x00\x00\x00\x00\x00\x00"+number, damage)
			_, err := follower.Open(t.Context(), s, scripted, follower.Config{})
			require.ErrorContains(t, err, "the record is damaged")
			require.ErrorContains(t, err, fmt.Sprint(2-number[0], " blocks below tip"))
			require.NotContains(t, err.Error(), "window")

			before := bytesOf(t, s)
			require.ErrorContains(t, follow(t, s, follower.Options{Window: 1, Resync: true}, nil), "the record is damaged")
			require.Equal(t, before, bytesOf(t, s))
		}
	}
}

// A fork, with restarts, in which each write fails in turn, and so does the
// first write after that.
func TestEveryCommitIsAtomic(t *testing.T) {
	trunk := slices.Concat(grow(chain.Point{}, deep, "n+1"), grow(chain.Point{Slot: 1, Hash: "1:n+1"}, 0, "n+2"))
	orphans, branch := grow(trunk[1].Point(), 0, "n+a x=1", "n+b"), grow(trunk[1].Point(), 0, "n+3", "n+4 y=1")
	events := slices.Concat(trunk, orphans, []event{chain.RollBack[string](trunk[1].Point())}, branch)
	states := map[chain.Point]rows{{}: {}, trunk[0].Point(): {"n": "1"}, trunk[1].Point(): {"n": "12"},
		orphans[0].Point(): {"n": "12a", "x": "1"}, orphans[1].Point(): {"n": "12ab", "x": "1"},
		branch[0].Point(): {"n": "123"}, branch[1].Point(): {"n": "1234", "y": "1"}}
	for _, landed := range []bool{false, true} {
		for failing := range events {
			s := &spy{Store: memory.New()}
			r := open(t, s, 2)
			for _, e := range events[:failing] {
				require.NoError(t, r.Apply(e))
			}
			want, next := r.Tip(), failing
			for range 2 {
				if next == len(events) {
					break
				}
				s.failAt(1, landed)
				err := r.Apply(events[next])
				require.ErrorIs(t, err, errDisk)
				require.Equal(t, 1, strings.Count(err.Error(), errDisk.Error()))
				stopped := r.Tip()
				require.ErrorIs(t, r.Apply(grow(stopped, 0, "z=1")...), errDisk)
				require.Equal(t, stopped, r.Tip(), "it must not go on")
				require.ErrorIs(t, r.Armageddon(t.Context()), errDisk)
				if landed {
					want, next = events[next].Point(), next+1
				}
				r = open(t, s, 2)
				require.Equal(t, want, r.Tip())
				require.Equal(t, states[want], stateOf(t, r))
			}
			require.NoError(t, r.Apply(events[next:]...))
			require.Equal(t, states[branch[1].Point()], stateOf(t, r))
		}
	}
}

func TestASecondWriterFencesTheFirst(t *testing.T) {
	onEngines(t, func(t *testing.T, reopen disk) {
		s := reopen()
		first := open(t, s, 5)
		extend(t, first, 0, "a=1")
		second := open(t, s, 5)
		require.ErrorIs(t, first.Apply(grow(first.Tip(), 0, "a=2")...), store.ErrFenced)
		extend(t, second, 0, "a+3")
		require.Equal(t, rows{"a": "13"}, stateOf(t, second))
	})
}

func TestABlockCostsTheSameAfterMuchPruning(t *testing.T) {
	s := &spy{Store: memory.New()}
	r := open(t, s, 10)
	cost := func() (reads int64, writes int) {
		s.write = func(_ int64, b store.Batch, land func() error) error {
			writes += len(b[store.State]) + len(b[store.Inverse])
			return land()
		}
		reads = -s.reads.Load()
		extend(t, r, 0, "a=1")
		s.write = nil
		return reads + s.reads.Load(), writes
	}
	extend(t, r, 0, slices.Repeat([]string{"a=0"}, 20)...)
	reads, writes := cost()
	for range 100 {
		extend(t, r, 0, slices.Repeat([]string{"a=0"}, 1000)...)
	}
	laterReads, laterWrites := cost()
	require.Zero(t, reads+laterReads, "a block must not look at the rollback column, where tombstones lie")
	require.Equal(t, writes, laterWrites)
	require.Equal(t, 20, inverseRows(t, s))

	open(t, s, 10)
	width := binary.BigEndian.Uint64(s.scanned.End[1:]) - binary.BigEndian.Uint64(s.scanned.Start[1:])
	require.Equal(t, uint64(10), width, "nor may an open look beyond the points that are held")
}

func TestARollbackKeepsTheCache(t *testing.T) {
	s := &spy{Store: memory.New()}
	extend(t, open(t, s, 5), 0, "a=1 b=1")
	r := open(t, s, 5)
	fork := extend(t, r, 0, "a+2 b+2")
	extend(t, r, 0, "b+3")
	require.NoError(t, r.RollBack(fork))
	reads := s.reads.Load()
	extend(t, r, 0, "a+4 b+4")
	require.Equal(t, reads, s.reads.Load())
	require.Equal(t, rows{"a": "124", "b": "124"}, stateOf(t, r))
}

func TestPointsThatArePrunedBeforeACommitCostNoWrite(t *testing.T) {
	s := &spy{Store: memory.New()}
	r, err := follower.Open(t.Context(), s, scripted, follower.Config{Window: 2, Memory: 1 << 20})
	require.NoError(t, err)
	var inverseWrites []int
	s.write = func(_ int64, b store.Batch, land func() error) error {
		inverseWrites = append(inverseWrites, len(b[store.Inverse]))
		return land()
	}
	extend(t, r, 0, slices.Repeat([]string{"k=1", "k=2"}, 1000)...)
	require.Equal(t, []int{4}, inverseWrites)
}

// largeRollback adds 20 blocks that are too large to take back in one commit, and
// have too many rows to rehearse that in one pass.
func largeRollback(t *testing.T, b backend.Backend[string]) (*spy, *runner) {
	s := &spy{Store: memory.New()}
	r, err := follower.Open(t.Context(), s, b, follower.Config{Memory: 100_000})
	require.NoError(t, err)
	extend(t, r, deep, "") // so that totaller has its row
	for i := 1; i < 20; i++ {
		body := fmt.Sprintf("n+x only%d=1 -only%d big=%s", i+1, i-1, strings.Repeat(string(rune('a'+i)), 10_000))
		for k := range 300 {
			body += fmt.Sprint(" k", k+100*i, "+.")
		}
		extend(t, r, 0, body+fmt.Sprint(" kept", i+1, "=1"))
	}
	return s, r
}

func TestALargeRollbackCommitsAtVerifiedBlocks(t *testing.T) {
	for _, b := range []backend.Backend[string]{scripted, backend.Compose(scripted, totaller{})} {
		s, r := largeRollback(t, b)
		to, writes := r.Points()[17], s.writes.Load()
		change(t, s.writer, store.State, "\x00\x01kept3", flipByte(0)) // below the rollback
		s.afterEachWrite(func() { require.Len(t, stateOf(t, r)["n"], int(statusOf(t, s).Tip.Slot)-1) })
		require.NoError(t, r.RollBack(to))
		require.Greater(t, s.writes.Load(), writes+2)
		require.Equal(t, to, statusOf(t, s).Tip)
	}
}

func TestALargeRollbackThatWouldFailMovesNothing(t *testing.T) {
	const third = "\x00\x00\x00\x00\x00\x00\x00\x01"
	both := backend.Compose(scripted, totaller{})
	for _, c := range []struct {
		backend backend.Backend[string]
		column  store.Column
		key     string
		want    string
	}{
		{scripted, store.Inverse, "o" + third, "block 3 .*the record is damaged"},
		{both, store.Inverse, "o" + third, "block 3 .*the record is damaged"},
		{scripted, store.Inverse, "p" + third, "17 blocks below .*the record is damaged"},
		{both, store.State, "\x00\x01kept20", "block 20 .*do not cancel"},
		{scripted, store.State, "\x00\x01kept3", "block 3 .*do not cancel"},
		{scripted, store.State, "\x00\x01kept2", "block 2 .*do not cancel"},
	} {
		s, r := largeRollback(t, c.backend)
		change(t, s.writer, c.column, c.key, flipByte(0))
		before, tip := bytesOf(t, s), r.Tip()
		require.Regexp(t, c.want, r.RollBack(r.Points()[19]))
		require.Equal(t, tip, r.Tip())
		require.Equal(t, before, bytesOf(t, s))
	}
}

func TestALargeRollbackThatFailsLateSaysWhereItStopped(t *testing.T) {
	b := &recorder{Backend: scripted}
	s, r := largeRollback(t, backend.Compose(b, totaller{}))
	change(t, s.writer, store.State, "\x00\x01kept3", flipByte(0))
	err := r.RollBack(r.Points()[19])
	require.ErrorIs(t, err, rollback.ErrMismatch)
	tip := statusOf(t, s).Tip
	require.ErrorContains(t, err, fmt.Sprintf("the tip has moved back %d blocks, to %s", 20-tip.Slot, tip))
	extend(t, r, 0, "n+y")
	require.Contains(t, b.calls[len(b.calls)-1], fmt.Sprint("following at ", tip.Slot, ":"), "Init is told before the next block")
	require.Equal(t, strings.Repeat("x", int(tip.Slot)-1)+"y", stateOf(t, r)["n"])
}
