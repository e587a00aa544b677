package chain

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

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
	// Filter says, in a canonical form, what the source leaves in a block. If it is
	// made of terms such as "address=a,b receipts", [Identity.Check] can name the
	// items in which two filters differ.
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
		return filterChange(id.Filter, other.Filter)
	}
	return nil
}

// filterChange says how a filter has changed.
func filterChange(before, now string) error {
	old, current := filterItems(before), filterItems(now)
	var changes []string
	if added := itemsNotIn(old, current); added != "" {
		changes = append(changes, "adds "+added)
	}
	if removed := itemsNotIn(current, old); removed != "" {
		changes = append(changes, "removes "+removed)
	}
	if !filterTerms.MatchString(before) || !filterTerms.MatchString(now) || len(changes) == 0 {
		return fmt.Errorf("the filter is %q, not %q", excerpt(now, before), excerpt(before, now))
	}
	return fmt.Errorf("the filter %s", strings.Join(changes, ", and "))
}

var filterTerms = regexp.MustCompile(`^(\w+(=[\w.,/-]+)?( |$))*$`)

// filterItems splits "address=a,b receipts" into "address a", "address b" and "receipts".
func filterItems(filter string) (items []string) {
	for term := range strings.FieldsSeq(filter) {
		name, values, _ := strings.Cut(term, "=")
		for value := range strings.SplitSeq(values, ",") {
			items = append(items, strings.TrimSpace(name+" "+value))
		}
	}
	slices.Sort(items)
	return items
}

// itemsNotIn lists the first few of items that the sorted list known lacks.
func itemsNotIn(known, items []string) string {
	const most = 3
	missing := slices.DeleteFunc(slices.Clone(items), func(item string) bool {
		_, found := slices.BinarySearch(known, item)
		return found
	})
	if len(missing) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(missing[:most], ", "), len(missing)-most)
	}
	return strings.Join(missing, ", ")
}

// excerpt returns the part of text around its first difference from other. A
// filter can be very long.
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
