package names

import (
	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
)

// cached spares the table the claims that it knows will fail.
type cached struct {
	backend.Backend[[]Action]
	taken map[string]bool
}

func newCached() *cached { return &cached{Backend, map[string]bool{}} }

func (c *cached) Apply(tx *backend.Tx, b chain.Block[[]Action]) error {
	for _, a := range b.Body {
		if c.taken[a.Name] && !a.Release {
			continue
		}
		if err := c.Backend.Apply(tx, chain.Block[[]Action]{Body: []Action{a}}); err != nil {
			return err
		}
		c.taken[a.Name] = Owners.Has(tx, a.Name)
	}
	return nil
}

func (c *cached) Init(*backend.View, backend.Phase) error {
	clear(c.taken)
	return nil
}
