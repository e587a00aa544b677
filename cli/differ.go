package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/store"
)

// A differ prints the rows in which two states differ.
type differ struct {
	out              io.Writer
	equal, differing int
}

// A difference leaves out the side that lacks the row.
type difference struct {
	Table    string          `json:"table"`
	Key      json.RawMessage `json:"key"`
	Database json.RawMessage `json:"database,omitempty"`
	Chain    json.RawMessage `json:"chain,omitempty"`
}

func (d *differ) compare(ctx context.Context, tables []backend.AnyTable, have, want *backend.View) error {
	for _, t := range backend.WithIndexes(tables) {
		if err := d.compareTable(ctx, t, have, want); err != nil {
			return err
		}
	}
	return nil
}

func (d *differ) compareTable(ctx context.Context, t backend.AnyTable, have, want *backend.View) (err error) {
	next, stop := iter.Pull2(t.RawRows(want, store.Range{}))
	defer stop()
	note := func(key, stored, replayed []byte) {
		// After an error a view has no more rows, which is no difference.
		if err = cmp.Or(ctx.Err(), have.Err(), want.Err()); err != nil {
			return
		}
		if stored != nil && replayed != nil && bytes.Equal(stored, replayed) {
			d.equal++
			return
		}
		d.differing++
		err = printJSON(d.out, newDifference(t, key, stored, replayed))
	}

	wantKey, wantValue, more := next()
	for key, value := range t.RawRows(have, store.Range{}) {
		for ; more && err == nil && bytes.Compare(wantKey, key) < 0; wantKey, wantValue, more = next() {
			note(wantKey, nil, wantValue)
		}
		switch {
		case err != nil:
			return err
		case more && bytes.Equal(wantKey, key):
			note(key, value, wantValue)
			wantKey, wantValue, more = next()
		default:
			note(key, value, nil)
		}
	}
	for ; more && err == nil; wantKey, wantValue, more = next() {
		note(wantKey, nil, wantValue)
	}
	return err
}

func newDifference(t backend.AnyTable, key, stored, replayed []byte) difference {
	d := difference{Table: t.Name(), Key: undecodable(key)}
	decode := func(value []byte) json.RawMessage {
		if value == nil {
			return nil
		}
		row, err := t.Row(key, value)
		if err != nil {
			return undecodable(value)
		}
		d.Key = row.Key
		return row.Value
	}
	d.Database, d.Chain = decode(stored), decode(replayed)
	return d
}

func undecodable(raw []byte) json.RawMessage { return fmt.Appendf(nil, `{"undecodable":"%x"}`, raw) }
