package follower

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/rollback"
	"github.com/chainfollow/chainfollow/store"
)

// The defaults and limits of a [Config].
const (
	DefaultWindow = 1000
	MaxWindow     = 10_000_000
	DefaultMemory = 192 << 20
)

// A Config tunes a [Runner]. Its zero value is safe.
type Config struct {
	// Window is how many blocks can be taken back. Zero keeps the database's
	// own, which starts as [DefaultWindow].
	Window int
	// Memory is the budget in bytes for cached rows and uncommitted writes. Zero
	// is [DefaultMemory]. One block may go beyond it.
	Memory int
}

func (c Config) validate() error {
	if c.Window < 0 || c.Window > MaxWindow {
		return fmt.Errorf("the window is %d blocks, and must be from 1 to %d", c.Window, MaxWindow)
	}
	if c.Memory < 0 {
		return fmt.Errorf("the memory budget is %d bytes, and cannot be negative", c.Memory)
	}
	return nil
}

// A Runner applies events to a database, as its one writer. It is a state machine
// with no goroutine and no clock, for one goroutine at a time; its [Runner.Reader] is
// for any number.
//
// After a commit has failed, the database holds that commit whole or not at all,
// and the Runner refuses to go on: open a new one. It needs no closing, and is
// the writer until the store is closed or another Runner is opened.
type Runner[B any] struct {
	config  Config
	program *program[B]
	reader  *Reader
	writer  store.Writer

	id            Identity
	cursor        cursor // its span is stale: Ready copies that from log for each batch
	log           *rollback.Log
	buffer        *state.Buffer
	ahead         readAhead[B]
	needsInit     bool // the backend's Init must run before the next block
	undoneEarlier int  // blocks taken back by earlier commits of an unfinished rollback

	backlog
	next   Batch // its counts so far, and a new identity record
	failed error // why the Runner refuses to go on
}

// Open takes over as the writer of s. It finishes a wipe that was cut short, and
// runs the backend's Genesis on a new database. It refuses a database of
// another backend with [ErrWrongDatabase].
func Open[B any](ctx context.Context, s store.Store, b backend.Backend[B], c Config) (*Runner[B], error) {
	r, err := newRunner(s, b, c, nil)
	if err != nil {
		return nil, err
	}
	w, err := s.Writer(ctx)
	if err != nil {
		return nil, err
	}
	if err := either(r.start(ctx, w, r.Commit), r.Commit()); err != nil {
		w.Close()
		return nil, err
	}
	return r, nil
}

// newRunner checks the backend and the configuration, and leaves the store alone. Now
// may be nil: it is the clock of a [pace].
func newRunner[B any](s store.Store, b backend.Backend[B], c Config, now func() int64) (*Runner[B], error) {
	if err := c.validate(); err != nil {
		return nil, err
	}
	c.Memory = cmp.Or(c.Memory, DefaultMemory)
	p, err := newProgram(b)
	if err != nil {
		return nil, err
	}
	r := &Runner[B]{config: c, program: p, reader: newReader(s, p.schema)}
	r.ahead.pace = pace{now: now, readCost: firstReadCost, opCost: firstOpCost}
	return r, nil
}

// start reads the database, and stages what has to change in it: the window, the
// format, or the genesis. Spill must start a commit, or make one: it is called when
// the genesis has filled the buffer.
func (r *Runner[B]) start(ctx context.Context, w store.Writer, spill func() error) error {
	r.writer = w
	switch err := r.load(); {
	case err != nil:
		return r.abandon(err)
	case r.cursor.phase == Unfinished:
		return r.resync(ctx, spill)
	case r.cursor.phase == Empty:
		return r.create(ctx, spill)
	case !slices.Equal(r.id.Backend.Tables, r.program.id.Tables): // they have the names of format 1
		return cmp.Or(r.setIdentity(r.id.Chain), r.init())
	default:
		return r.init()
	}
}

func (r *Runner[B]) load() (err error) {
	if r.cursor, err = readCursor(r.writer); err != nil {
		return err
	}
	if r.id, err = readIdentity(r.writer, r.cursor); err != nil {
		return err
	}
	if err := r.id.checkBackend(r.program.id); err != nil {
		return err
	}
	if r.log, err = rollback.Load(r.writer, r.cursor.span); err != nil {
		return err
	}
	r.newBuffer(false)
	window := cmp.Or(r.config.Window, r.cursor.window, DefaultWindow)
	r.log.Prune(window)
	r.cursor.window, r.changed = window, window != r.cursor.window || r.cursor.outdated
	return nil
}

// newBuffer drops what is cached. Empty says that the database has no rows.
func (r *Runner[B]) newBuffer(empty bool) {
	r.buffer = state.NewBuffer(metered{r.writer, &r.ahead.pace}, r.config.Memory, empty)
	r.ahead.begin(r.program, r.buffer)
}

// create stages the genesis and the identity of a database that has no rows.
func (r *Runner[B]) create(ctx context.Context, spill func() error) error {
	r.cursor.phase = Unfinished
	r.newBuffer(true)
	err := r.program.genesis(ctx, r.buffer, func() error {
		r.changed = true
		return cmp.Or(ctx.Err(), spill())
	})
	if err != nil {
		return r.abandon(fmt.Errorf("genesis: %w", err))
	}
	r.cursor.phase = backend.Restoring
	if err := r.setIdentity(r.id.Chain); err != nil {
		return r.abandon(err)
	}
	return r.init()
}

// startOver wipes all but the window and the given identity, and stages the genesis.
func (r *Runner[B]) startOver(ctx context.Context, keep Identity, spill func() error) error {
	switch {
	case r.failed != nil:
		return r.failed
	case r.inFlight:
		return errInFlight
	}
	r.next, r.undoneEarlier = Batch{}, 0
	if err := wipe(ctx, r.writer, r.cursor.window, keep); err != nil {
		return r.abandon(err)
	}
	if err := r.load(); err != nil {
		return r.abandon(err)
	}
	return r.create(ctx, spill)
}

// resync is startOver with the identity that the database has.
func (r *Runner[B]) resync(ctx context.Context, spill func() error) error {
	return r.startOver(ctx, r.id, spill)
}

// setIdentity stages the identity of this backend on chain c.
func (r *Runner[B]) setIdentity(c chain.Identity) error {
	id := Identity{Chain: c, Backend: r.program.id}
	record, checksum, err := id.write()
	if err == nil {
		r.id, r.cursor.identity, r.next.rows, r.changed = id, checksum, []store.Write{record}, true
	}
	return err
}

// init tells the backend to rebuild what it keeps in memory. If that fails, it
// is tried again before the next block.
func (r *Runner[B]) init() error {
	r.needsInit = true // also if Init calls runtime.Goexit
	err := r.program.init(r.buffer, r.Tip(), r.cursor.phase)
	r.needsInit = err != nil
	return err
}

// Bind records which chain the database follows, or refuses with
// [ErrWrongDatabase] if it has recorded another.
func (r *Runner[B]) Bind(c chain.Identity) error {
	if _, err := r.bind(c); err != nil || r.next.rows == nil {
		return err
	}
	return r.Commit()
}

// bind is Bind without the commit. It returns the chain as the database records it.
func (r *Runner[B]) bind(c chain.Identity) (chain.Identity, error) {
	if r.id.Chain != (chain.Identity{}) {
		return r.id.Chain, r.id.checkChain(c)
	}
	return c, r.setIdentity(c)
}

// Tip returns the last block that was applied or staged.
func (r *Runner[B]) Tip() chain.Point { return r.log.Tip() }

// Points returns those that a rollback can reach, the tip first. The last has
// no rollback point of its own: it is the origin, or was restored or pruned.
func (r *Runner[B]) Points() []chain.Point { return r.log.Points() }

// Phase returns [backend.Restoring] until a block is followed, and again
// whenever one is restored.
func (r *Runner[B]) Phase() backend.Phase { return r.cursor.phase }

// Window returns how many blocks the Runner keeps a way back from.
func (r *Runner[B]) Window() int { return r.cursor.window }

// Reader returns a reader of what has been committed.
func (r *Runner[B]) Reader() *Reader { return r.reader }

// View is [Reader.View]. It may be called from any goroutine.
func (r *Runner[B]) View(read func(*backend.View) error) error { return r.reader.View(read) }

// History is [Reader.History]. It may be called from any goroutine.
func (r *Runner[B]) History() ([]rollback.Entry, error) { return r.reader.History() }

// Apply applies events in order and commits them. If one is refused, those
// before it are committed, and it and those after it change nothing.
func (r *Runner[B]) Apply(events ...chain.Event[B]) error {
	return either(r.Stage(events...), r.Commit())
}

// Stage is [Runner.Apply] without the final commit, so that many calls can share
// one. It commits by itself around a RollBack, and when its memory is full.
func (r *Runner[B]) Stage(events ...chain.Event[B]) error {
	err := r.writeReady()
	for prepared := 0; len(events) > 0 && err == nil; {
		if prepared == 0 {
			if prepared, err = r.readAhead(events); err != nil {
				return err
			}
		}
		done, refused := r.step(&events[0], false)
		if done {
			events, prepared = events[1:], prepared-1
		}
		err = either(refused, r.writeReady())
	}
	return err
}

// RollBack takes back the blocks after p, and commits. It refuses a point that
// is not in [Runner.Points] with [rollback.ErrTooDeep] or [rollback.ErrNotHeld].
func (r *Runner[B]) RollBack(p chain.Point) error { return r.Apply(chain.RollBack[B](p)) }

// Prune drops all but the newest keep rollback points, and commits.
func (r *Runner[B]) Prune(keep int) error {
	if keep < 0 {
		return fmt.Errorf("cannot keep %d rollback points", keep)
	}
	r.changed = r.log.Prune(keep) || r.changed
	return r.Commit()
}

// Armageddon wipes the database as [Reset] does, and starts again from the
// backend's genesis, bound to no chain. If it fails, open a new Runner.
func (r *Runner[B]) Armageddon(ctx context.Context) error {
	return either(r.startOver(ctx, Identity{}, r.Commit), r.Commit())
}

// either returns the errors of a step and of the clean-up after it, once each.
func either(step, after error) error {
	switch {
	case after == nil || errors.Is(step, after):
		return step
	case step == nil:
		return after
	default:
		return fmt.Errorf("%w; and then: %w", step, after)
	}
}
