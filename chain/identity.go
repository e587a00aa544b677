package chain

import "fmt"

// An Identity says which blocks a database was built from. It holds no URL.
type Identity struct {
	// Kind is the family of chains, such as "cometbft" or "evm".
	Kind string `json:"kind"`
	// ID is the chain's own name for itself.
	ID string `json:"id"`
	// Genesis is the hash of the chain's first block, if the node still has it.
	Genesis Hash `json:"genesis,omitempty"`
	// Start is the slot at which the source starts, and 0 for the first block.
	Start uint64 `json:"start"`
	// Filter says, in a canonical form, what the source leaves in a block.
	Filter string `json:"filter,omitempty"`
}

// Check returns an error that names the first way in which other differs from
// id. A genesis that one of them lacks is no difference.
func (id Identity) Check(other Identity) error {
	switch {
	case other.Kind != id.Kind:
		return fmt.Errorf("the kind of chain is %q, not %q", other.Kind, id.Kind)
	case other.ID != id.ID:
		return fmt.Errorf("the chain id is %q, not %q", other.ID, id.ID)
	case other.Genesis != "" && id.Genesis != "" && other.Genesis != id.Genesis:
		return fmt.Errorf("the genesis is %s, not %s", other.Genesis, id.Genesis)
	case other.Start != id.Start:
		return fmt.Errorf("the start block is %d, not %d", other.Start, id.Start)
	case other.Filter != id.Filter:
		return fmt.Errorf("the filter is %q, not %q", excerpt(other.Filter, id.Filter), excerpt(id.Filter, other.Filter))
	}
	return nil
}

// excerpt returns the part of text around its first difference from other. A
// filter can list a thousand addresses.
func excerpt(text, other string) string {
	const margin = 50
	at := 0
	for at < min(len(text), len(other)) && text[at] == other[at] {
		at++
	}
	if len(text) > at+margin {
		text = text[:at+margin] + "..."
	}
	if at > margin {
		text = "..." + text[at-margin:]
	}
	return text
}
