package cli

import (
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/spf13/pflag"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/cli/internal/points"
	"github.com/chainfollow/chainfollow/follower"
)

// A query is the flags that pick dump's rows, as the API's parameters of their names do.
type query struct {
	index         string
	bounds        backend.Bounds
	reverse       bool
	limit         int // 0 for none
	at            follower.At
	confirmations int
}

const queryAnnotation = "query"

// isQuery reports whether f is of a query. Such a flag may have the name of one of
// follow's, like --from, and means something else. So it takes no value from the
// environment, and an indexer is not told that it was given.
func isQuery(f *pflag.Flag) bool { return f.Annotations[queryAnnotation] != nil }

func withoutQuery(all *pflag.FlagSet) *pflag.FlagSet {
	rest := pflag.NewFlagSet(all.Name(), pflag.ContinueOnError)
	all.VisitAll(func(f *pflag.Flag) {
		if !isQuery(f) {
			rest.AddFlag(f)
		}
	})
	return rest
}

func (q *query) declare(all *pflag.FlagSet) {
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.StringVar(&q.index, "index", "", "go in the order of the table's index of this `name`, whose keys the bounds then are")
	f.StringArrayVar(&q.bounds.Prefix, "prefix", nil, "only keys that start with this `field`")
	f.StringArrayVar(&q.bounds.From, "from", nil, "only keys at or above this `field`")
	f.StringArrayVar(&q.bounds.After, "after", nil, "only keys above this `field`")
	f.StringArrayVar(&q.bounds.Before, "before", nil, "only keys below this `field`")
	f.StringArrayVar(&q.bounds.Through, "through", nil, "only keys at or below this `field`")
	f.BoolVar(&q.reverse, "reverse", false, "go from the highest key down")
	numberFlag(f, &q.limit, "limit", 1, math.MaxInt, "print at most this many `rows`")
	numberFlag(f, &q.confirmations, "confirmations", 0, math.MaxInt32, "read at the block that this many `blocks` follow")
	f.Var(&parsed{parse: func(text string) error {
		var ok bool
		if q.at, ok = points.ParseAt(text); !ok {
			return wantError(points.AtForms)
		}
		return nil
	}}, "at", "read at a `point` in the window: "+points.AtForms)
	f.VisitAll(func(flag *pflag.Flag) { flag.Annotations = map[string][]string{queryAnnotation: {}} })
	all.AddFlagSet(f)
}

func (q *query) point(f *pflag.FlagSet) (follower.At, error) {
	switch {
	case !f.Changed("confirmations"):
		return q.at, nil
	case f.Changed("at"):
		return q.at, errors.New("give --at or --confirmations, not both")
	}
	return follower.AtDepth(q.confirmations), nil
}

func (q *query) rows(v *backend.View, table backend.AnyTable) (iter.Seq[backend.RawRow], error) {
	order, ok := table.OrderBy(q.index)
	if !ok {
		return nil, noSuchIndex(table, q.index)
	}
	positions, err := order.Range(q.bounds)
	if err != nil {
		return nil, fmt.Errorf("--%w", err) // which starts with the bound's name
	}
	positions.Reverse = q.reverse
	return order.Rows(v, positions, q.limit), nil
}

func noSuchIndex(table backend.AnyTable, name string) error {
	var names []string
	for _, index := range table.Indexes() {
		names = append(names, index.Name())
	}
	if len(names) == 0 {
		return fmt.Errorf("table %s has no indexes: leave --index out", table.Name())
	}
	return fmt.Errorf("table %s has no index %s: give %s", table.Name(), mention(name), alternatives(names))
}
