package archive

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/e2e/internal/gethnode"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
)

var specs = rapid.Custom(func(t *rapid.T) spec {
	s := spec{
		Filter: contracts(rapid.SliceOfN(rapid.IntRange(0, 2), 0, 3).Draw(t, "contracts")...),
		Dense:  rapid.Bool().Draw(t, "dense"), Calls: rapid.Bool().Draw(t, "calls"),
	}
	s.Filter.Topics = rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom(topics), 0, 3), 0, 2).Draw(t, "topics")
	extra := rapid.IntRange(0, 5).Draw(t, "extra")
	s.Senders, s.Bodies, s.Receipt = extra == 3, extra == 4, extra == 5
	return s
})

// A world is one archive, and a chain that changes.
type world struct {
	node *gethnode.Node
	dir  string
	made int
}

func (w *world) archive() string { return filepath.Join(w.dir, "archive") }

func (w *world) newDatabase() string {
	w.made++
	return filepath.Join(w.dir, fmt.Sprint(w.made))
}

// A job is a sync of one range into a new database.
type job struct {
	spec
	db     string
	blocks []string
}

func (w *world) drawJob(t *rapid.T) job {
	head, _ := w.node.Head()
	from, until := rapid.Uint64Max(head/2).Draw(t, "from"), head-rapid.Uint64Max(head/3).Draw(t, "short")
	return job{specs.Draw(t, "spec"), w.newDatabase(), []string{"--from", fmt.Sprint(from), "--until", fmt.Sprint(until)}}
}

func (w *world) process(t *rapid.T, j job, url string) *exec.Cmd {
	return j.command(t.Context(), append(j.blocks, "--rpc", url, "--db", j.db, "--archive", w.archive())...)
}

// finish syncs the rest, and compares with a sync that has no archive.
func (w *world) finish(t *rapid.T, j job) {
	got := follow(t, j.program(), w.node.URL(), j.db, append(j.blocks, "--archive", w.archive(), "--resync")...)
	require.Equal(t, follow(t, j.program(), w.node.URL(), w.newDatabase(), append(j.blocks, "--archive", "off")...), got)
}

// during runs a process, and calls event before one of its requests.
func (w *world) during(t *rapid.T, j job, event func(*exec.Cmd)) {
	var cmd *exec.Cmd
	started, left := make(chan struct{}), rapid.IntRange(4, 30).Draw(t, "request")
	spy := spyOn(w.node.URL(), func() {
		<-started
		left--
		if left == 0 {
			event(cmd)
		}
	})
	defer spy.Close()
	cmd = w.process(t, j, spy.URL)
	require.NoError(t, cmd.Start())
	close(started)
	_ = cmd.Wait() // the event may stop it
}

// drawFork returns a function that replaces blocks far below the window by more.
func (w *world) drawFork(t *rapid.T) func() error {
	depth, seed := rapid.IntRange(1, 80).Draw(t, "depth"), rapid.Uint64().Draw(t, "seed")
	return func() error { return w.node.Reorg(uint64(depth), someBlocks(seed, depth+5)...) }
}

func (w *world) damage(t *rapid.T) {
	files := filesIn(t, w.archive())
	if len(files) == 0 {
		return
	}
	pick := func() string { return files[rapid.IntRange(0, 999).Draw(t, "file")%len(files)] }
	file := pick()
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	at := rapid.IntRange(0, 1<<20).Draw(t, "at") % (len(data) + 1)
	switch how := rapid.SampledFrom([]string{"flip", "cut", "swap"}).Draw(t, "how"); {
	case how == "flip" && at < len(data):
		data[at] ^= 4
	case how == "swap":
		data, err = os.ReadFile(pick())
		require.NoError(t, err)
	default:
		data = data[:at]
	}
	require.NoError(t, os.WriteFile(file, data, 0o644))
}

func TestEveryHistoryEndsInTheDigestOfACleanSync(t *testing.T) {
	require.NoError(t, flag.Set("rapid.checks", fmt.Sprint(testsize.Pick(3, 100))))
	dir := filepath.Join(t.TempDir(), "world")
	rapid.Check(t, func(t *rapid.T) {
		defer os.RemoveAll(dir)
		node, err := gethnode.Start()
		require.NoError(t, err)
		defer node.Close()
		require.NoError(t, node.Grow(someBlocks(rapid.Uint64().Draw(t, "chain"), 150)...))
		w := &world{node: node, dir: dir}
		w.finish(t, w.drawJob(t))

		events := []string{"nothing", "fork", "fork meanwhile", "damage", "kill", "two processes"}
		for _, event := range rapid.Permutation(events).Draw(t, "events") {
			j := w.drawJob(t)
			switch event {
			case "fork":
				require.NoError(t, w.drawFork(t)())
			case "fork meanwhile":
				fork := w.drawFork(t)
				w.during(t, j, func(*exec.Cmd) { err = fork() })
				require.NoError(t, err)
			case "damage":
				w.damage(t)
				w.damage(t)
			case "kill":
				signal := rapid.SampledFrom([]syscall.Signal{syscall.SIGKILL, syscall.SIGTERM}).Draw(t, "signal")
				w.during(t, j, func(cmd *exec.Cmd) { _ = cmd.Process.Signal(signal) })
			case "two processes":
				other := w.drawJob(t)
				a, b := w.process(t, j, node.URL()), w.process(t, other, node.URL())
				require.NoError(t, a.Start())
				require.NoError(t, b.Run(), "%s", b.Stderr)
				require.NoError(t, a.Wait(), "%s", a.Stderr)
				w.finish(t, other)
			}
			w.finish(t, j)
		}
	})
}
