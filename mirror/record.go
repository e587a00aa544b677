package mirror

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/internal/core/wire"
	"github.com/chainfollow/chainfollow/internal/pgclient"
)

// The mirror's own tables. The first is for users. Points are in the form of package wire.
const (
	blockTable   = "chainfollow_block"
	stateTable   = "chainfollow_state"
	journalTable = "chainfollow_journal"

	blockColumns = `slot numeric, hash text, written timestamptz PRIMARY KEY` // logical replication needs a key
	// A table is known for the mirror's by its regclass, which lasts through a dump and a
	// restore, but is not that of another table which is given its name.
	stateColumns = `format integer PRIMARY KEY, turn bigint NOT NULL, instance text, lineage text, about text, tip bytea,
		names text[], tables regclass[], definitions text[]`
	journalColumns = `number bigint PRIMARY KEY, parent bytea NOT NULL, keys bytea NOT NULL`

	format = 1
)

// An owner is the database that a mirror is of.
type owner struct {
	instance string // see [follower.Diff]; empty if any database may take the tables
	lineage  string // a hash of what a database is still known by after a reset
	about    string // for people
}

func ownerOf(c *follower.Diff, location string) owner {
	o := owner{instance: c.Instance, about: fmt.Sprintf("backend %q on chain %q", c.Backend.Name, c.Chain.ID)}
	if location != "" {
		known := []string{location, c.Chain.Kind, c.Chain.ID, c.Chain.Filter, c.Backend.Name, c.Backend.Settings}
		o.lineage = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", known)))
	}
	return o
}

// A record is what the mirror's own tables say.
type record struct {
	exists bool  // a first copy has landed
	turn   int64 // a random number, which each transaction replaces
	owner
	tip     chain.Point
	journal []entry // oldest first; the last leads to the tip

	hasSchema bool
	missing   []*table // which a copy has to create
}

// An entry is a row of the journal, without its keys.
type entry struct {
	number int64
	parent chain.Point
	size   int
}

// points returns those that the journal leads back to, the tip first.
func (r *record) points() []chain.Point {
	points := append(make([]chain.Point, 0, 1+len(r.journal)), r.tip)
	for _, e := range slices.Backward(r.journal) {
		points = append(points, e.parent)
	}
	return points
}

func pointOf(stored []byte) chain.Point {
	r := wire.Read(stored)
	return r.Point()
}

// load reads the record, and refuses a schema in which the tables cannot be kept.
func (s server) load(ctx context.Context, tables []*table) (*record, error) {
	if err := s.endAbandoned(ctx); err != nil {
		return nil, err
	}
	if err := s.exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ"); err != nil {
		return nil, err
	}
	r, err := s.read(ctx, tables)
	if err != nil {
		return nil, err
	}
	var encoding string
	var mayCreate bool
	err = s.one(ctx, `SELECT current_setting('server_encoding'), oid IS NOT NULL,
			coalesce(has_schema_privilege(oid, 'CREATE'), has_database_privilege(current_database(), 'CREATE'))
		FROM (SELECT (SELECT oid FROM pg_namespace WHERE nspname = $1)) schema (oid)`, []any{s.schema}, &encoding, &r.hasSchema, &mayCreate)
	switch {
	case err != nil:
		return nil, err
	case encoding != "UTF8" && encoding != "SQL_ASCII":
		return nil, fmt.Errorf("its database has the encoding %s, which cannot hold all text: use one in UTF8", encoding)
	case !mayCreate && (!r.exists || len(r.missing) > 0):
		return nil, fmt.Errorf("its user may not create tables in schema %s: grant that, or name another with &schema=NAME", s.schema)
	}
	return r, s.exec(ctx, "COMMIT")
}

// read reads the record, in a transaction that the caller has begun.
func (s server) read(ctx context.Context, tables []*table) (*record, error) {
	var name string
	var oid uint32
	present := map[string]uint32{}
	err := s.each(ctx, `SELECT relname, c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1`,
		[]any{s.schema}, []any{&name, &oid}, func() error {
			present[name] = oid
			return nil
		})
	if err != nil {
		return nil, err
	}
	r := &record{exists: present[stateTable] != 0}
	made := map[string]string{} // the definitions of those tables that are still there
	if r.exists {
		made, err = s.readState(ctx, r, present)
		if err == nil {
			err = s.readJournal(ctx, r)
		}
		if pgclient.Refused(err, pgclient.NoSuchColumn, pgclient.NoSuchTable) {
			err = s.notOurs(stateTable + " or " + journalTable)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, own := range []string{blockTable, journalTable} {
		if !r.exists && present[own] != 0 {
			return nil, s.notOurs(own)
		}
	}
	for _, t := range tables {
		definition, ours := made[t.name]
		switch {
		case present[t.name] == 0:
			r.missing = append(r.missing, t)
		case !ours:
			return nil, s.notOurs(t.name)
		case definition == t.definition():
			delete(made, t.name)
		}
	}
	if len(made) > 0 {
		var names []string
		for _, name := range slices.Sorted(maps.Keys(made)) {
			names = append(names, s.in(name))
		}
		return nil, fmt.Errorf("schema %s mirrors other tables, those of %s: add &schema=NAME to the URL for a schema of its own, or if this backend replaces that one, run: DROP TABLE %s",
			s.schema, r.about, list(names))
	}
	return r, nil
}

func (s server) notOurs(table string) error {
	return fmt.Errorf("schema %s has a table %s that is not as this mirror made it, and will not be touched: add &schema=NAME to the URL for a schema of its own", s.schema, table)
}

func (s server) readState(ctx context.Context, r *record, present map[string]uint32) (made map[string]string, err error) {
	var (
		version            int
		tip                []byte
		names, definitions []string
		oids               []uint32
	)
	err = s.one(ctx, `SELECT format, turn, coalesce(instance, ''), lineage, about, tip, names, tables::oid[], definitions FROM `+s.in(stateTable),
		nil, &version, &r.turn, &r.instance, &r.lineage, &r.about, &tip, &names, &oids, &definitions)
	switch {
	case err != nil:
		return nil, err
	case version > format:
		return nil, errors.New("a newer program has written it: upgrade this one")
	case version != format || len(oids) != len(names) || len(definitions) != len(names):
		return nil, s.notOurs(stateTable)
	}
	r.tip, made = pointOf(tip), map[string]string{}
	for i, name := range names {
		if present[name] == oids[i] {
			made[name] = definitions[i]
		}
	}
	return made, nil
}

func (s server) readJournal(ctx context.Context, r *record) error {
	var e entry
	var parent []byte
	return s.each(ctx, `SELECT number, parent, length(keys) FROM `+s.in(journalTable)+` ORDER BY number`, nil, []any{&e.number, &parent, &e.size}, func() error {
		e.parent = pointOf(parent)
		r.journal = append(r.journal, e)
		return nil
	})
}

// journalSteps returns the newest n entries with their keys.
func (s server) journalSteps(ctx context.Context, r *record, n int) (steps []follower.Step, err error) {
	if n == 0 {
		return nil, nil
	}
	var keys []byte
	err = s.each(ctx, `SELECT keys FROM `+s.in(journalTable)+` WHERE number >= $1`, []any{r.journal[len(r.journal)-n].number}, []any{&keys}, func() error {
		steps = append(steps, follower.Step{Keys: keys})
		return nil
	})
	if err == nil && len(steps) != n {
		err = errMoved
	}
	return steps, err
}

// commit ends b, and the transaction, with the record of the tables being at c's tip. Of the
// journal it keeps what it can of the given entries, which lead to the point base.
func (s server) commit(ctx context.Context, b *pgx.Batch, r *record, c *follower.Diff, kept []entry, base chain.Point) error {
	steps, err := c.Recent(base)
	if err != nil {
		return err
	}
	if base != c.Tip && (len(steps) == 0 || steps[0].From != base) {
		kept = nil // there would be a gap after them
	}
	// No fork goes below the window, and all of the journal has to fit in memory.
	size, first := 0, len(kept)
	for ; first > 0 && kept[first-1].parent.Slot >= c.Oldest.Slot; first-- {
		if size += kept[first-1].size + 128; size > follower.MaxTrackedBytes {
			break
		}
	}
	kept = kept[first:]
	var oldest, next int64
	if len(kept) > 0 {
		oldest, next = kept[0].number, kept[len(kept)-1].number+1
	}
	journal := s.in(journalTable)
	b.Queue(`DELETE FROM `+journal+` WHERE number < $1`, oldest)
	b.Queue(`DELETE FROM `+journal+` WHERE number >= $1`, next)
	parents, keys := make([][]byte, len(steps)), make([][]byte, len(steps))
	for i, step := range steps {
		parents[i], keys[i] = wire.AppendPoint(nil, step.From), step.Keys
		kept = append(kept, entry{next + int64(i), step.From, len(step.Keys)})
	}
	b.Queue(`INSERT INTO `+journal+` SELECT $1::bigint + n - 1, parent, coalesce(keys, '')
		FROM unnest($2::bytea[], $3::bytea[]) WITH ORDINALITY step (parent, keys, n)`, next, parents, keys)

	var slot, hash *string // which are null at the origin
	if !c.Tip.IsOrigin() {
		slot, hash = new(strconv.FormatUint(c.Tip.Slot, 10)), new(c.Tip.Hash.String())
	}
	b.Queue(`DELETE FROM ` + s.in(blockTable))
	b.Queue(`INSERT INTO `+s.in(blockTable)+` (slot, hash, written) VALUES ($1::numeric, $2, clock_timestamp())`, slot, hash)
	b.Queue(`UPDATE `+s.in(stateTable)+` SET tip = $1`, wire.AppendPoint(nil, c.Tip))
	b.Queue("COMMIT")
	r.tip, r.journal = c.Tip, kept
	return s.send(ctx, b)
}
