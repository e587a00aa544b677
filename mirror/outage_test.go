package mirror_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/mirror/sink"
	"github.com/chainfollow/chainfollow/store/postgres"
	"github.com/chainfollow/chainfollow/store/postgres/pgtest"
)

// look reads the block and the state, in one statement or in one transaction of two.
func look(ctx context.Context, conn *pgx.Conn, inOne bool) (hash, state string, err error) {
	if inOne {
		err = conn.QueryRow(ctx, fmt.Sprintf("SELECT (%s), (%s)", hashQuery, stateQuery)).Scan(&hash, &state)
		return hash, state, err
	}
	err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
		if err := tx.QueryRow(ctx, hashQuery).Scan(&hash); err != nil {
			return err
		}
		time.Sleep(3 * time.Millisecond) // so that commits come between the two
		return tx.QueryRow(ctx, stateQuery).Scan(&state)
	})
	return hash, state, err
}

// watch reads until ctx ends, through any outage, and counts the blocks that it has seen.
func (r *rig) watch(ctx context.Context, inOne bool, seen *atomic.Int64) {
	for last := ""; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		conn, err := connect(r.url)
		if err != nil {
			continue
		}
		for ; ; time.Sleep(2 * time.Millisecond) {
			hash, state, err := look(ctx, conn, inOne)
			if err != nil || !assert.Equal(r.t, r.stateAt(hash), state, "at block %s", hash) {
				break
			}
			if hash != last {
				last = hash
				seen.Add(1)
			}
		}
		conn.Close(ctx)
	}
}

func TestReadersSeeOneBlockThroughForksAndFailures(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	r, random := newRig(t, server), rand.New(rand.NewPCG(3, 4))
	r.grow(30)
	r.sync()
	ctx, cancel := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	var seen atomic.Int64
	defer readers.Wait()
	defer cancel()
	readers.Go(func() { r.watch(ctx, true, &seen) })
	readers.Go(func() { r.watch(ctx, false, &seen) })

	m, stop := r.start()
	copies := 0 // that m is due to have made
	for round := range testsize.Pick(12, 200) {
		for range 15 {
			depth := max(0, random.IntN(12)-7)
			r.fork(depth, depth+1)
			r.awaitDatabase()
		}
		switch round % 4 {
		case 0: // in the middle of a transaction, as likely as not
			require.NoError(t, server.Restart())
		case 1:
			stop()
			r.fork(6, 7)
			r.syncWithoutMirror()
			m, stop = r.start()
			copies = 0
		case 2:
			r.fork(2, 25) // of which some are restored
		case 3:
			stop()
			r.fork(3, 30)
			r.syncWithoutMirror()
			m, stop = r.start()
			copies = 1
		}
		before := seen.Load()
		r.grow(1)
		r.awaitMirror(m)
		r.requireEqual()
		r.eventually("the readers have seen a new block", func() bool { return seen.Load() > before || t.Failed() })
		assert.Equal(t, copies, m.Status().Copies, "in round %d", round)
	}
}

// goesOnWithout requires that the follower outlasts a failure which has just begun, and that
// the mirror catches up with no copy once end has been called.
func (r *rig) goesOnWithout(m sink.Mirror, reason string, end func()) {
	r.grow(1)
	r.awaitDatabase()
	r.fork(4, 60)
	r.awaitDatabase()
	r.eventually("the mirror is failing", func() bool { return m.Status().State == sink.Failing })
	require.ErrorContains(r.t, m.Status().Err, reason)
	end()
	r.awaitMirror(m)
	r.requireEqual()
	assert.Equal(r.t, 1, m.Status().Copies)
}

func TestAnOutageDoesNotStopTheFollower(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	r := newRig(t, server)
	resume := func() { require.NoError(t, server.Resume()) }
	server.Stop()
	r.grow(10)
	m, _ := r.start()
	r.awaitDatabase()
	r.eventually("the mirror is failing", func() bool { return m.Status().State == sink.Failing })
	resume()
	r.awaitMirror(m)

	server.Stop()
	r.goesOnWithout(m, "its server is unavailable", resume)
}

func TestNorDoesASwallowedConnection(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	r, proxy := newRig(t, server), server.Proxy(t)
	r.url = strings.Replace(r.url, server.URL(), proxy.URL, 1)
	r.grow(10)
	m, _ := r.start()
	r.awaitMirror(m)
	proxy.Swallow("INSERT INTO", false) // the server keeps the transaction open, with its locks
	r.goesOnWithout(m, "silent", func() {})
	assert.Equal(t, 1, m.Status().Failures, "the abandoned transaction has held it up")
}

func TestNorDoesALock(t *testing.T) {
	t.Parallel()
	r := newRig(t, pgtest.Start(t))
	r.grow(10)
	m, _ := r.start()
	r.awaitMirror(m)
	user := r.connect()
	_, err := user.Exec(t.Context(), "BEGIN; LOCK payments")
	require.NoError(t, err)
	r.goesOnWithout(m, "held a lock", func() { require.NoError(t, user.Close(t.Context())) })
}

func TestOnlyTheWriterWrites(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	leader, location := newRig(t, server), server.Location()
	standby := *leader
	for _, r := range []*rig{leader, &standby} {
		var err error
		r.db, err = postgres.Open(location)
		require.NoError(t, err)
		t.Cleanup(func() { r.db.Close() })
	}
	leader.grow(10)
	first, stop := leader.start()
	leader.awaitMirror(first)
	second, _ := standby.start()
	for began := time.Now(); time.Since(began) < 1500*time.Millisecond; { // longer than the standby takes to look
		leader.fork(1, 1)
		leader.awaitMirror(first)
	}
	assert.Equal(t, sink.Status{State: sink.Standby}, second.Status())
	assert.Zero(t, first.Status().Failures)

	stop()
	leader.fork(2, 3)
	standby.awaitMirror(second)
	standby.requireEqual()
	assert.Zero(t, second.Status().Copies)
}
