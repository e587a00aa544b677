package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/chainfollow/chainfollow/internal/pgclient"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/internal/guard"
)

// Two things keep a database to one writer. The lease, timed by the server's
// clock, only decides whose turn it is. Safety rests on the fence, which every
// commit compares and swaps, and so holds whatever clocks and processes do.
const (
	leaseTerm    = `interval '5 seconds'`
	renewEvery   = time.Second
	renewTimeout = 30 * time.Second
	fenceTimeout = 10 * time.Second
	// Close waits this long to hand the lease back, which spares a standby the term.
	resignTimeout = 2 * time.Second
)

// A writer lasts for one epoch.
type writer struct {
	view
	db      *database
	epoch   int64
	commits int64

	life     context.Context // its cause is what the writer's calls return
	end      context.CancelCauseFunc
	renewing sync.WaitGroup
}

func (d *database) Writer(ctx context.Context) (guard.Writer, error) {
	if old := d.writer; old != nil {
		if errors.Is(context.Cause(old.life), store.ErrUnavailable) {
			d.writes.Reset() // its other connections are probably lost too
		}
		old.stop(store.ErrFenced)
	}
	w := &writer{db: d}
	w.life, w.end = context.WithCancelCause(d.life)
	w.view = view{d.schema, w.read}
	detach := context.AfterFunc(ctx, func() { w.end(ctx.Err()) })
	defer detach()

	err := w.takeLease()
	if err == nil {
		d.writer = w
		w.renewing.Go(w.renew)
		err = w.raiseFence()
	}
	if err != nil {
		w.stop(err)
		return nil, err
	}
	return w, nil
}

func (w *writer) stop(cause error) {
	w.end(cause)
	w.renewing.Wait()
}

// update runs a statement that returns a number if its condition holds.
func (w *writer) update(limit time.Duration, result *int64, otherwise error, sql string, args ...any) error {
	var outcome error
	if err := pgclient.Call(w.life, limit, w.db.writes, func(ctx context.Context, conn *pgx.Conn) error {
		err := conn.QueryRow(ctx, w.schema.sql(sql), args...).Scan(result)
		if errors.Is(err, pgx.ErrNoRows) {
			outcome, err = otherwise, nil
		}
		return err
	}); err != nil {
		return err
	}
	return outcome
}

var (
	errLeased = fmt.Errorf("%w: it holds the writer's lease, which ends when it stops", store.ErrLocked)
	// A writer that another process replaced can stand by, as if it had come second.
	errReplaced = fmt.Errorf("%w: %w", store.ErrFenced, store.ErrLocked)
)

func (w *writer) takeLease() error {
	return w.update(renewTimeout, &w.epoch, errLeased, `
		UPDATE @.lease SET epoch = epoch + 1, holder = $1, expires = now() + `+leaseTerm+`
		WHERE id = 1 AND (holder = $1 OR expires <= now()) RETURNING epoch`, w.db.holder)
}

// raiseFence waits out any commit in flight, since a commit locks the fence
// first. So what the writer then reads is final.
func (w *writer) raiseFence() error {
	// A process that was stopped within a commit would keep that lock for ever.
	eviction := w.update(fenceTimeout, new(int64), nil, `
		SELECT count(pg_terminate_backend(pid)) FROM pg_locks
		WHERE relation = '@.fence'::regclass AND mode = 'RowExclusiveLock' AND pid <> pg_backend_pid()
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
		AND EXISTS (SELECT 1 FROM @.lease WHERE id = 1 AND epoch = $1)`, w.epoch)
	err := w.update(fenceTimeout, &w.commits, errLeased, `
		UPDATE @.fence SET epoch = $1, holder = $2 WHERE id = 1 AND epoch < $1 RETURNING commits`, w.epoch, w.db.holder)
	if eviction != nil && errors.Is(err, store.ErrUnavailable) {
		return fmt.Errorf("%w, after failing to end the last writer's transaction: %w", err, eviction)
	}
	return err
}

// renew keeps the lease, and ends the writer when it cannot. That also frees a
// call which waits on a connection that has gone silent.
func (w *writer) renew() {
	for tick := time.Tick(renewEvery); ; {
		select {
		case <-w.life.Done():
			return
		case <-tick:
		}
		if err := w.update(renewTimeout, new(int64), errReplaced, `
			UPDATE @.lease SET expires = now() + `+leaseTerm+`
			WHERE id = 1 AND epoch = $1 AND holder = $2 RETURNING epoch`, w.epoch, w.db.holder); err != nil {
			w.end(err)
		}
	}
}

// Resign hands the lease back.
func (w *writer) Resign() {
	d := w.db
	w.stop(store.ErrClosed)
	d.writer = nil
	ctx, cancel := context.WithTimeout(context.Background(), resignTimeout)
	defer cancel()
	// Without its holder, the lease cannot be renewed by a request still on its
	// way. If this fails, the lease runs out.
	_, _ = d.writes.Exec(ctx, d.schema.sql(`UPDATE @.lease SET holder = '', expires = '2000-01-01' WHERE id = 1 AND holder = $1`), d.holder)
}
