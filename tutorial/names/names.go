// Package names is a name service: whoever claims a name first owns it, until
// they release it. It is the backend that docs/tutorial.md builds.
package names

import (
	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
)

// An Action claims or releases a name. A block's body is a list of them.
type Action struct {
	Name, By string
	Release  bool
}

// Owners maps each name to its owner.
var Owners = backend.NewTable("owners", backend.String, backend.String)

// Backend applies a block to the table.
var Backend = backend.New(backend.Schema{Name: "names", Version: 1, Tables: backend.Tables(Owners)},
	func(tx *backend.Tx, b chain.Block[[]Action]) error {
		for _, a := range b.Body {
			switch owner, taken := Owners.Get(tx, a.Name); {
			case !taken && !a.Release:
				Owners.Put(tx, a.Name, a.By)
			case owner == a.By && a.Release:
				Owners.Delete(tx, a.Name)
			}
		}
		return nil
	})
