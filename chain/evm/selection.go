package evm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Selection is one of several filters of a source. The addresses that it lists are
// always named in its queries, however many they are.
// Package contract derives selections from handlers.
type Selection struct {
	Filter
	// From is the first block whose logs are needed. Earlier ones may be left out.
	From uint64
	// Factory, if set, gives the addresses in place of the filter.
	Factory *Factory
}

// A Factory says which logs announce the addresses of a [Selection], its children. A
// child's logs are delivered from the start of the block that announces it. Earlier ones
// may be too, and so may those of a child that only an orphaned block has announced.
type Factory struct {
	// Parent is the index of an earlier selection, which must select the announcements.
	Parent int
	// Topics narrow the parent's logs to the announcements.
	Topics [][]Word
	// Child returns the address that a log announces, if any. It is called concurrently.
	Child func(*Log) (Address, bool)
}

func (s Selection) ofChildren() bool { return s.Factory != nil }

// readSelections makes the selections canonical, and returns a part for each of them, or
// one for the filter if there are none.
func (cfg *Config) readSelections() (wanted, error) {
	if cfg.Selections == nil {
		return wanted{newPart(cfg.Filter)}, cfg.Filter.check()
	}
	if len(cfg.Filter.describe()) > 0 {
		return nil, errors.New("the source has both a Filter and Selections: make the filter one of the selections")
	}
	cfg.Selections = slices.Clone(cfg.Selections)
	parts := make(wanted, len(cfg.Selections))
	for i := range cfg.Selections {
		s := &cfg.Selections[i]
		s.Filter = s.canonical()
		if err := s.check(); err != nil {
			return nil, err
		}
		if f := s.Factory; f != nil && (f.Parent < 0 || f.Parent >= i || f.Child == nil || len(s.Addresses) > 0) {
			return nil, fmt.Errorf("selection %d has a Factory, so it needs an earlier Parent, a Child function and no addresses", i)
		}
		parts[i] = newPart(s.Filter)
		parts[i].from, parts[i].listed = s.From, s.Addresses
		if s.ofChildren() {
			parts[i].isChild = func(Address) bool { return false }
		}
	}
	return parts, nil
}

func (f Filter) check() error {
	if len(f.Topics) > maxTopics {
		return fmt.Errorf("the filter has %d positions for topics, and a log has at most %d: list alternatives within one position",
			len(f.Topics), maxTopics)
	}
	return nil
}

// describeSelections returns the terms of canonical selections, each named with the
// selection's number, as in "address_1". Databases record them, so they must never change.
func describeSelections(selections []Selection) (terms []string) {
	for i, s := range selections {
		own := append(s.describe(), fmt.Sprint("from=", s.From))
		if s.ofChildren() {
			own = append(own, fmt.Sprint("parent=", s.Factory.Parent+1))
			for _, term := range (Filter{Topics: s.Factory.Topics}).canonical().describe() {
				own = append(own, "parent_"+term)
			}
		}
		for _, term := range own {
			terms = append(terms, strings.Replace(term, "=", "_"+strconv.Itoa(i+1)+"=", 1))
		}
	}
	return terms
}

// wanted is the logs that a fetch asks for: those of any of its parts.
type wanted []part

// A part is a filter or a selection, with the children that a fetch knows of.
type part struct {
	filter Filter // canonical
	bloom  bloomQuery
	from   uint64
	// listed are the addresses that queries must name.
	listed []Address
	// since has, if those are children, the block that announced each, or 0 if that is unknown.
	since []uint64
	// isChild, if set, says that listed are children, and reports whether one is among them.
	isChild func(Address) bool
}

func newPart(f Filter) part { return part{filter: f, bloom: newBloomQuery(f)} }

// narrowedTo returns p with other topics.
func (p part) narrowedTo(topics [][]Word) part {
	p.filter.Topics = Filter{Topics: topics}.canonical().Topics
	p.bloom = append(p.bloom[:1:1], newBloomQuery(Filter{Topics: topics})[1:]...)
	return p
}

func (p *part) matches(log *Log) bool {
	return p.filter.matches(log) && (p.isChild == nil || p.isChild(log.Address))
}

// through returns the parts that can have logs up to a block.
func (w wanted) through(slot uint64) wanted {
	return slices.DeleteFunc(slices.Clone(w), func(p part) bool { return p.from > slot || p.isChild != nil && len(p.listed) == 0 })
}

func (w wanted) matches(log *Log) bool {
	for i := range w {
		if w[i].matches(log) {
			return true
		}
	}
	return false
}

// among returns the wanted ones of logs, in their place, and nil if there are none.
func (w wanted) among(logs []Log) []Log {
	kept := logs[:0]
	for i := range logs {
		if w.matches(&logs[i]) {
			kept = append(kept, logs[i])
		}
	}
	if len(kept) == 0 {
		return nil
	}
	return kept
}

func (w wanted) admittedBy(b *bloom) bool {
	return slices.ContainsFunc(w, func(p part) bool { return b.admits(p.bloom) })
}

// queries is [Filter.queries] for all parts. Where they overlap, a log is asked for twice.
func (w wanted) queries(limit int) (queries []logQuery) {
	for _, p := range w {
		if len(p.listed) == 0 {
			queries = append(queries, p.filter.queries(limit)...)
		}
		for addresses := range slices.Chunk(p.listed, cmp.Or(limit, maxAlternatives)) {
			queries = append(queries, Filter{Addresses: addresses, Topics: p.filter.Topics}.queries(limit)...)
		}
	}
	if len(queries) == 0 { // the checks of a fetch need an answer, and no contract has this address
		return []logQuery{{Addresses: []Address{keccak(nil).Address()}}}
	}
	return queries
}

// children returns how many addresses of children the queries name.
func (w wanted) children() (n int) {
	for _, p := range w {
		if p.isChild != nil {
			n += len(p.listed)
		}
	}
	return n
}

// withoutChildren returns parts that have any address in place of children.
func (w wanted) withoutChildren() wanted {
	w = slices.Clone(w)
	for i := range w {
		if w[i].isChild != nil {
			w[i] = newPart(Filter{Topics: w[i].filter.Topics})
		}
	}
	return w
}
