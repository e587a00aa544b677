package mirror

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/mirror/sink"
	"github.com/chainfollow/chainfollow/rollback"
)

// verifyAttempts is how often the tables may be at a block that the database has just left.
const verifyAttempts = 5

func (m *mirror) Verify(ctx context.Context, db *follower.Reader, report func(sink.Difference) error) (sink.Comparison, error) {
	for attempt := 1; ; attempt++ {
		compared, err := m.server.verify(ctx, db, report)
		m.server.session.HangUp()
		switch {
		case err == nil:
			return compared, nil
		case !errors.Is(err, rollback.ErrNotHeld) && !errors.Is(err, rollback.ErrTooDeep):
			return compared, failure(err)
		case attempt == verifyAttempts:
			return compared, failure(fmt.Errorf("it is at %s, where the database cannot be read: %w; follow with --sql brings it to the tip", compared.At, errors.Unwrap(err)))
		}
		select {
		case <-ctx.Done():
			return compared, ctx.Err()
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// verify leaves its transaction open.
func (s server) verify(ctx context.Context, db *follower.Reader, report func(sink.Difference) error) (compared sink.Comparison, err error) {
	if err := s.exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ; "+planWhole); err != nil {
		return compared, err
	}
	tables := layOut(db.Tables())
	r, err := s.read(ctx, tables)
	switch {
	case err != nil:
		return compared, err
	case !r.exists:
		return compared, fmt.Errorf("schema %s holds none yet: check the URL, or follow with --sql", s.schema)
	case len(r.missing) > 0:
		return compared, fmt.Errorf("it lacks the table %s: follow with --sql makes it again", s.in(r.missing[0].name))
	}
	var shown string
	if err := s.one(ctx, `SELECT concat(slot, ' ', hash) FROM `+s.in(blockTable), nil, &shown); err != nil {
		return compared, err
	}
	if shown != fmt.Sprint(r.tip.Slot, " ", r.tip.Hash) && (shown != " " || !r.tip.IsOrigin()) {
		return compared, fmt.Errorf("it is at %s, and something has changed %s to say otherwise: the next block corrects that", r.tip, s.in(blockTable))
	}
	points, err := db.Points()
	if err != nil {
		return compared, err
	}
	compared.At, compared.Tip = r.tip, points[0]
	err = db.ViewAt(follower.AtPoint(r.tip), func(v *backend.View) error {
		for _, t := range tables {
			rows, err := s.compare(ctx, t, v, report)
			if err != nil {
				return err
			}
			compared.Rows += rows
		}
		return nil
	})
	return compared, err
}

func (s server) compare(ctx context.Context, t *table, v *backend.View, report func(sink.Difference) error) (rows int, err error) {
	if rows, err = s.stage(ctx, t, v); err != nil {
		return 0, err
	}
	var due, held []byte
	query := fmt.Sprintf(`SELECT CASE WHEN due.%[1]s IS NOT NULL THEN to_json(due.*) END, CASE WHEN held.%[1]s IS NOT NULL THEN to_json(held.*) END
		FROM %s due FULL JOIN (SELECT %s FROM %s) held ON %s WHERE %s`,
		quote(t.primary[0].name), staged, names("", t.columns), s.in(t.name), t.sameKey(), t.differs("due"))
	err = s.each(ctx, query, nil, []any{&due, &held}, func() error { return report(sink.Difference{Table: t.name, Database: due, SQL: held}) })
	if err != nil {
		return 0, err
	}
	return rows, s.exec(ctx, "DROP TABLE "+staged)
}
