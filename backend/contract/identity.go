package contract

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/chainfollow/chainfollow/chain"
)

func (s *source) Identity(ctx context.Context) (chain.Identity, error) {
	id, err := s.blocks.Identity(ctx)
	id.Filter += s.terms()
	return id, err
}

// terms adds to the source's filter what else decides which events reach the handlers: the
// arguments that are indexed, and the contracts of traces. A database refuses a change to
// them and has them on record, so their form must never change.
func (s *source) terms() string {
	var text strings.Builder
	term := func(name string, group int, items []string) {
		if slices.Sort(items); len(items) > 0 {
			fmt.Fprintf(&text, " %s_%d=%s", name, group+1, strings.Join(slices.Compact(items), ","))
		}
	}
	for group, c := range s.contracts {
		var handled []string
		for _, h := range s.handlers {
			if h.contract == c {
				handled = append(handled, h.describe())
			}
		}
		term("handles", group, handled)
		if _, selected := s.selection[uint32(group)]; !selected {
			term("traced", group, s.describe(c))
		}
	}
	return text.String()
}

// describe gives a name, the start of its hash, and a digit for whether each argument is indexed.
func (h *handler) describe() string {
	if h.signature.Name == "" {
		return "transfers"
	}
	text := fmt.Sprintf("%s.%x.", h.signature.Name, h.hash[:selectorSize])
	for _, p := range h.signature.Inputs {
		if p.Indexed {
			text += "1"
		} else {
			text += "0"
		}
	}
	if h.signature.Anonymous {
		text += ".anonymous"
	}
	return text
}

func (x *Backend) describe(c *Contract) []string {
	items := []string{fmt.Sprint("from.", c.from)}
	for _, a := range c.addresses {
		items = append(items, a.String())
	}
	if c.parent != nil {
		items = append(items, fmt.Sprint("parent.", x.group[c.parent]+1, ".", c.announcement.describe()))
	}
	return items
}
