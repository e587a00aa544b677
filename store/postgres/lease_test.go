package postgres_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/postgres/pgtest"
)

func await(t *testing.T, conn *pgx.Conn, condition string) {
	t.Helper()
	require.Eventually(t, func() (holds bool) {
		return conn.QueryRow(t.Context(), condition).Scan(&holds) == nil && holds
	}, patience, poll, condition)
}

const waitingForLock = `SELECT EXISTS (SELECT 1 FROM pg_locks WHERE NOT granted)`

// TestLeaderProcess is the leader that TestTakeover starts. It commits, and
// then does so again for each line of input.
func TestLeaderProcess(t *testing.T) {
	location := os.Getenv("LEADER_LOCATION")
	if location == "" {
		t.Skip("runs in a process of its own")
	}
	w := lead(t, open(t, location, store.ReadWrite))
	fmt.Println(w.Commit(set("a", "small")))
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		err := w.Commit(severalParts())
		fmt.Println("refused:", errors.Is(err, store.ErrFenced) || errors.Is(err, store.ErrUnavailable))
	}
}

func TestAFollowerThatHasEndedHoldsNoLease(t *testing.T) {
	location := pgtest.Start(t).Location()
	first, second := open(t, location, store.Create), open(t, location, store.ReadWrite)
	b := backend.New(backend.Schema{Name: "none"}, func(*backend.Tx, chain.Block[int]) error { return nil })
	require.NoError(t, follower.Follow(t.Context(), first, b, noBlocks{}, follower.Options{}))
	require.NoError(t, follower.Reset(t.Context(), second))
	_, err := first.Writer(t.Context())
	require.NoError(t, err)
}

type noBlocks struct{}

func (noBlocks) Identity(context.Context) (chain.Identity, error) {
	return chain.Identity{ID: "none"}, nil
}

func (noBlocks) Stream(context.Context, chain.Request, func(...chain.Event[int]) error) error {
	return nil
}

func TestTakeover(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			server := pgtest.Start(t)
			standby := open(t, server.URL(), store.Create)

			leader := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestLeaderProcess$")
			leader.Env = append(os.Environ(), "LEADER_LOCATION="+server.URL())
			input, err := leader.StdinPipe()
			require.NoError(t, err)
			pipe, err := leader.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, leader.Start())
			t.Cleanup(func() { _ = leader.Wait() })
			output := bufio.NewScanner(pipe)
			output.Scan()
			require.Equal(t, "<nil>", output.Text())

			// A lock on a row holds the leader in the middle of a transaction.
			blocker := connect(t, server)
			run(t, blocker, `BEGIN; SELECT 1 FROM chainfollow.state FOR UPDATE`)
			fmt.Fprintln(input)
			await(t, blocker, waitingForLock)
			require.NoError(t, leader.Process.Signal(signal))
			start := time.Now()
			var status syscall.WaitStatus
			_, err = syscall.Wait4(leader.Process.Pid, &status, syscall.WUNTRACED, nil)
			require.NoError(t, err)
			run(t, blocker, `ROLLBACK`)

			w := lead(t, standby)
			t.Log("took over after", time.Since(start))
			assert.Equal(t, "small", get(t, w, "a"))
			require.NoError(t, w.Commit(set("a", "standby")))

			if signal == syscall.SIGSTOP {
				require.NoError(t, leader.Process.Signal(syscall.SIGCONT))
				fmt.Fprintln(input)
				for range 2 {
					output.Scan()
					assert.Equal(t, "refused: true", output.Text())
				}
			}
			assert.Equal(t, "standby", get(t, w, "a")+get(t, w, "z"))
		})
	}
}

func TestLease(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	admin := connect(t, server)

	t.Run("is renewed during a long commit", func(t *testing.T) {
		location := server.URL() + "&schema=slow"
		w := lead(t, open(t, location, store.Create))
		run(t, admin, `BEGIN; LOCK slow.state`)
		committed := make(chan error, 1)
		go func() { committed <- w.Commit(set("key", "value")) }()
		await(t, admin, waitingForLock)
		// now() is when the lock was taken, so this is well past the first term.
		await(t, admin, `SELECT expires > now() + interval '6.5 seconds' FROM slow.lease`)
		_, err := open(t, location, store.ReadWrite).Writer(t.Context())
		assert.ErrorIs(t, err, store.ErrLocked)
		run(t, admin, `ROLLBACK`)
		require.NoError(t, <-committed)
	})

	// Each of these writers is replaced before its renewal can tell it so.
	for name, use := range map[string]func(store.Writer) error{
		"commit": func(w store.Writer) error { return w.Commit(set("key", "stale")) },
		"clear":  func(w store.Writer) error { return w.Clear(t.Context(), store.State, store.Range{}) },
		"read":   func(w store.Writer) error { _, err := w.Get(store.State, []byte("key")); return err },
	} {
		t.Run("is not needed to fence a "+name, func(t *testing.T) {
			location := server.URL() + "&schema=" + name + "_after"
			old := lead(t, open(t, location, store.Create))
			require.NoError(t, old.Commit(set("key", "kept")))
			run(t, admin, `UPDATE `+name+`_after.fence SET epoch = epoch + 1`)
			assert.ErrorIs(t, use(old), store.ErrFenced)
			await(t, admin, `SELECT value = 'kept' FROM `+name+`_after.state`)
		})
	}

	t.Run("does not let a writer build on commits that the server has lost", func(t *testing.T) {
		w := lead(t, open(t, server.URL()+"&schema=lossy", store.Create))
		require.NoError(t, w.Commit(set("key", "lost")))
		run(t, admin, `UPDATE lossy.fence SET commits = commits - 1`)
		assert.ErrorIs(t, w.Commit(set("key", "next")), store.ErrFenced)
	})

	t.Run("is handed back by Close", func(t *testing.T) {
		location := server.Location()
		first := open(t, location, store.Create)
		lead(t, first)
		require.NoError(t, first.Close())
		_, err := open(t, location, store.ReadWrite).Writer(t.Context())
		assert.NoError(t, err)
	})
}
