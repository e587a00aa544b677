package paging

import "iter"

// A scan is a backend.Scan, which this layer cannot name.
type scan[S, K, V any] interface {
	After(K) S
	Before(K) S
	Reverse() S
	All() iter.Seq2[K, V]
}

// Turn returns the keys on one page of a scan, and whether more follow. Parse gives the
// key that a cursor names.
func Turn[S scan[S, K, V], K, V any](rows S, page Page, parse func(string) (K, error)) (keys []K, more bool, err error) {
	if page.After != "" {
		after, err := parse(page.After)
		switch {
		case err != nil:
			return nil, false, ErrBadCursor
		case page.Reverse:
			rows = rows.Before(after)
		default:
			rows = rows.After(after)
		}
	}
	if page.Reverse {
		rows = rows.Reverse()
	}
	for k := range rows.All() {
		if len(keys) == Rows(page) {
			return keys, true, nil
		}
		keys = append(keys, k)
	}
	return keys, false, nil
}
