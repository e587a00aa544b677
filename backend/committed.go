package backend

import "context"

// Committed is how a source reads the follower's tables. It calls read with a view of the
// newest commit.
type Committed func(read func(*View) error) error

type committedKey struct{}

// WithCommitted returns a context through which a source can read the tables, to learn
// what to fetch. Package follower gives one to each stream.
func WithCommitted(ctx context.Context, c Committed) context.Context {
	return context.WithValue(ctx, committedKey{}, c)
}

// CommittedIn returns what [WithCommitted] has put into ctx, or nil.
func CommittedIn(ctx context.Context) Committed {
	c, _ := ctx.Value(committedKey{}).(Committed)
	return c
}
