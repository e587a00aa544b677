package archive

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/laws/sourcetest"
)

const window = 5

var (
	format  = Format[string]{Name: "data", Codec: String[string]}
	modelID = chain.Identity{Kind: "model", ID: "1"}
)

// A model is a node that answers each question from one branch.
type model struct {
	answer          func() (sourcetest.Chain, error)
	headers, blocks atomic.Int64
}

func on(c sourcetest.Chain) *model {
	return &model{answer: func() (sourcetest.Chain, error) { return c, nil }}
}

func (m *model) Identity(context.Context) (chain.Identity, error) {
	c, err := m.answer()
	if err != nil {
		return modelID, err
	}
	return chain.Identity{Kind: modelID.Kind, ID: modelID.ID, Genesis: c.Genesis().Hash}, nil
}

func (m *model) Status(context.Context) (chain.Status, error) {
	c, err := m.answer()
	if err != nil {
		return chain.Status{}, err
	}
	return chain.Status{Head: c.Head().Point(), First: c.Genesis().Slot, Earliest: c.Earliest()}, nil
}

func (m *model) from(slot uint64) (sourcetest.Chain, error) {
	c, err := m.answer()
	switch {
	case err != nil:
	case slot < c.Earliest():
		err = &chain.PrunedError{Slot: slot, Lowest: c.Earliest()}
	case slot > c.Head().Slot:
		err = chain.ErrNotReady
	}
	return c, err
}

func (m *model) Header(_ context.Context, slot uint64) (chain.Header, error) {
	m.headers.Add(1)
	c, err := m.from(slot)
	if err != nil {
		return chain.Header{}, err
	}
	b, _ := c.From(slot)
	return b.Header, nil
}

func (m *model) Fetch(_ context.Context, span chain.Span) (run chain.Run[string], _ error) {
	c, err := m.from(span.From)
	if err != nil {
		return run, err
	}
	run.Through = min(span.To, c.Head().Slot)
	for b, ok := c.From(span.From); ok && b.Slot <= span.To; {
		next, more := c.From(b.Slot + 1)
		if !span.Sparse || b.Data != "" || len(run.Blocks) == 0 || !more || next.Slot > span.To {
			run.Blocks = append(run.Blocks, chain.Fetched[string]{Header: b.Header, Body: b.Data})
		}
		b, ok = next, more
	}
	m.blocks.Add(int64(len(run.Blocks)))
	return run, nil
}

func TestConformance(t *testing.T) {
	for _, skips := range []bool{false, true} {
		dir := t.TempDir() // so each case also finds the others' blocks, which are of other chains
		synctest.Test(t, func(t *testing.T) {
			require.NoError(t, sourcetest.Check(t.Context(), sourcetest.Subject[string]{
				Open: func(_ context.Context, node *sourcetest.Node) (chain.Source[string], error) {
					return Poll(Open(dir), format, chain.PollOptions{}, &model{answer: node.Answer}), nil
				},
				Data: func(body string) string { return body }, Shape: sourcetest.Shape{Skips: skips},
			}))
		})
	}
}

// follow checks each event against the model, and that the head of c is reached.
func follow(t assert.TestingT, dir string, node *model, c sourcetest.Chain, sparse bool) {
	f := &sourcetest.Follower[string]{Model: c, Window: window, Sparse: sparse, Data: func(body string) string { return body }}
	request := f.Request(modelID)
	request.Until = chain.UntilHead()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	assert.NoError(t, Poll(Open(dir), format, chain.PollOptions{Budget: 1 << 16}, node).Stream(ctx, request, f.Emit))
	assert.Equal(t, c.Head().Point(), f.Tip())
}

func filesIn(dir string) (files []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path)
		}
		return nil
	})
	return files
}

func TestWhateverTheArchiveHoldsAStreamDeliversTheNodesChain(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "archive")
	rapid.Check(t, func(t *rapid.T) {
		defer os.RemoveAll(dir)
		c := sourcetest.NewChain(sourcetest.Shape{First: 1, Skips: rapid.Bool().Draw(t, "skips")}).Grow(40)
		for range 6 {
			c = c.Back(rapid.IntRange(0, 50).Draw(t, "back")).Grow(rapid.IntRange(0, 50).Draw(t, "grow"))
			if files := filesIn(dir); len(files) > 0 && rapid.Bool().Draw(t, "damage") {
				require.NoError(t, os.Truncate(files[rapid.IntRange(0, 99).Draw(t, "file")%len(files)], rapid.Int64Range(0, 300).Draw(t, "size")))
			}
			var wg sync.WaitGroup
			for _, sparse := range rapid.SliceOfN(rapid.Bool(), 1, 2).Draw(t, "sparse") {
				wg.Go(func() { follow(t, dir, on(c), c, sparse) })
			}
			wg.Wait()
		}
	})
}

// inManyFiles returns an archive with a segment for each block of c.
func inManyFiles(t *testing.T, c sourcetest.Chain) string {
	dir := t.TempDir()
	w := writer{shelf: newShelf(Open(dir), chainFolder(modelID))}
	for b, ok := c.From(0); ok; b, ok = c.From(b.Slot + 1) {
		w.save(&piece{from: b.Slot, dense: true, body: body{[]byte(format.Name), []record{{b.Header, format.Codec.Append(nil, &b.Data)}}}})
	}
	return dir
}

func TestOneHeaderVouchesForManySegments(t *testing.T) {
	c := sourcetest.NewChain(sourcetest.Shape{First: 1}).Grow(lookAhead + 100)
	dir := inManyFiles(t, c)
	pruned, forked := c.Grow(window+1).Prune(c.Head().Slot+1), c.Back(20).Grow(30)
	for name, test := range map[string]struct {
		chain   sourcetest.Chain
		fetched int64
	}{"the same chain": {c, window}, "a node that has pruned them all": {pruned, window + 1}, "a fork": {forked, 30}} {
		t.Run(name, func(t *testing.T) {
			node := on(test.chain)
			synctest.Test(t, func(t *testing.T) { follow(t, inCopy(t, dir), node, test.chain, false) })
			assert.Equal(t, test.fetched, node.blocks.Load())
			assert.Less(t, node.headers.Load(), int64(40))
		})
	}
}

func TestOnlyTheBlocksOfADeadBranchAreRemoved(t *testing.T) {
	old := sourcetest.NewChain(sourcetest.Shape{First: 1}).Grow(60)
	inOneFile := t.TempDir()
	follow(t, inOneFile, on(old), old, false)
	// orphansIn counts the archive's blocks that are not on c.
	orphansIn := func(dir string, c sourcetest.Chain) (n int) {
		s := newShelf(Open(dir), chainFolder(modelID))
		for _, seg := range s.within(0, 1000) {
			b, _ := s.read(seg)
			for _, r := range b.records {
				if ours, _ := c.From(r.Slot); ours.Hash != r.Hash {
					n++
				}
			}
		}
		return n
	}
	for _, archive := range []string{inOneFile, inManyFiles(t, old)} {
		for name, test := range map[string]struct {
			chain   sourcetest.Chain
			orphans int
		}{
			"a fork below the window": {old.Back(20).Grow(40), 0},
			"a node that lags":        {old.Back(20), 20},
			"a fork in the window":    {old.Back(20).Grow(window), 20},
		} {
			dir := inCopy(t, archive)
			follow(t, dir, on(test.chain), test.chain, false)
			assert.Equal(t, test.orphans, orphansIn(dir, test.chain), name)
			again := on(test.chain)
			follow(t, dir, again, test.chain, false)
			assert.EqualValues(t, window, again.blocks.Load(), "%s: the blocks before the fork are kept", name)
		}
	}
}

func TestAnArchiveThatCannotBeWrittenHarmsNoStream(t *testing.T) {
	dir, c := t.TempDir(), sourcetest.NewChain(sourcetest.Shape{First: 1}).Grow(60)
	obstacle := filepath.Join(dir, chainFolder(modelID))
	require.NoError(t, os.WriteFile(obstacle, nil, 0o644))
	follow(t, dir, on(c), c, false)
	assert.Equal(t, []string{obstacle}, filesIn(dir))
}

func inCopy(t *testing.T, dir string) string {
	other := t.TempDir()
	require.NoError(t, os.CopyFS(other, os.DirFS(dir)))
	return other
}

// The blank blocks that fill a sparse segment in would link to each other on any branch.
func TestAForkBetweenTheArchiveAndTheNodesAnswerIsNoticed(t *testing.T) {
	old := sourcetest.NewChain(sourcetest.Shape{First: 1}).GrowEmpty(10).Grow(20).GrowEmpty(30)
	dir := t.TempDir()
	follow(t, dir, on(old), old, true)

	current, fork := old, old.Back(55).Grow(60)
	node := &model{answer: func() (sourcetest.Chain, error) { return current, nil }}
	a, archived := Open(dir), &archivedNode[string]{Node: node, format: format}
	archived.archive = a
	shelf := newShelf(a, chainFolder(modelID))
	ctx := context.WithValue(t.Context(), sessionKey{a}, &session{shelf: shelf, writer: writer{shelf: shelf}, proofs: map[chain.HeaderNode]*proof{}})
	span := chain.Span{From: 8, To: 40, Deep: true, Sparse: true}
	_, err := archived.Fetch(ctx, span)
	require.NoError(t, err)

	current = fork
	_, err = archived.Fetch(ctx, span)
	require.ErrorIs(t, err, errForked)
	run, err := archived.Fetch(ctx, span)
	require.NoError(t, err)
	want, _ := node.Fetch(ctx, span)
	assert.Equal(t, want.Blocks, run.Blocks)
}

func TestOnlyAnswersThatAreWholeAreRead(t *testing.T) {
	dir, at, kind := t.TempDir(), chain.Point{Slot: 7, Hash: "h"}, Questions[string, string]{Name: func(q string) []byte { return []byte(q) }, Codec: String[string]}
	ask := func(at chain.Point) (asked []string) {
		answers, err := kind.Ask(Open(dir), at, []string{"a", "b", "c"}, func(missing []string) ([]string, error) {
			asked = missing
			return missing, nil
		})
		require.NoError(t, err)
		require.Equal(t, []string{"a", "b", "c"}, answers)
		return asked
	}
	assert.Len(t, ask(at), 3)
	assert.Empty(t, ask(at))

	file := filesIn(dir)[0]
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	data[len(data)-checksumSize-1] = 'x'
	require.NoError(t, os.WriteFile(file, data, 0o644))
	assert.Equal(t, []string{"c"}, ask(at))
	assert.Len(t, ask(chain.Point{Slot: 7, Hash: "another"}), 3)
}

func TestARemovedDatabaseFolderIsNotMadeAgain(t *testing.T) {
	db := filepath.Join(t.TempDir(), "db")
	c := sourcetest.NewChain(sourcetest.Shape{First: 1}).Grow(20)
	node := &model{answer: func() (sourcetest.Chain, error) { return c, os.RemoveAll(db) }}
	follow(t, filepath.Join(db, "archive"), node, c, false)
	assert.NoDirExists(t, db)
}
