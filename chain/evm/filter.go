package evm

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Filter selects logs. The zero Filter selects all.
type Filter struct {
	// Addresses are the contracts of which a log must come from one. None is any.
	Addresses []Address
	// Topics lists, for each of up to four positions, the topics of which a log
	// must have one there. An empty list is any topic. The first position holds
	// the event's signature: see [Topic].
	Topics [][]Word
}

const (
	maxTopics = 4
	// maxAlternatives is the most addresses, or topics in one position, that geth
	// takes in a query.
	maxAlternatives = 1000
	// maxQueries is the most queries over which the lists of a filter are split.
	maxQueries = 128
	// maxSpelledOut is the longest list that an identity quotes in full, so that a
	// program can rebuild its filter from a database.
	maxSpelledOut = 1000
)

func compareAddresses(a, b Address) int { return bytes.Compare(a[:], b[:]) }
func compareWords(a, b Word) int        { return bytes.Compare(a[:], b[:]) }

// canonical returns a copy whose lists are sorted sets. Nodes disagree on
// whether "any topic" at the end demands that there be one, so that is dropped.
func (f Filter) canonical() Filter {
	c := Filter{Addresses: slices.Compact(slices.SortedFunc(slices.Values(f.Addresses), compareAddresses))}
	for _, topics := range f.Topics {
		c.Topics = append(c.Topics, slices.Compact(slices.SortedFunc(slices.Values(topics), compareWords)))
	}
	for len(c.Topics) > 0 && len(c.Topics[len(c.Topics)-1]) == 0 {
		c.Topics = c.Topics[:len(c.Topics)-1]
	}
	return c
}

// matches reports whether the canonical filter f selects log.
func (f Filter) matches(log *Log) bool {
	if len(log.Topics) < len(f.Topics) || !allows(f.Addresses, log.Address, compareAddresses) {
		return false
	}
	for i, topics := range f.Topics {
		if !allows(topics, log.Topics[i], compareWords) {
			return false
		}
	}
	return true
}

func allows[T any](set []T, v T, compare func(T, T) int) bool {
	_, found := slices.BinarySearchFunc(set, v, compare)
	return found || len(set) == 0
}

// describe returns the terms of the canonical filter f. Databases record them,
// so their form must never change.
func (f Filter) describe() []string {
	terms := appendTerm(nil, "address", f.Addresses)
	for i, topics := range f.Topics {
		terms = appendTerm(terms, fmt.Sprint("topic", i), topics)
	}
	return terms
}

func appendTerm[T fmt.Stringer](terms []string, name string, set []T) []string {
	if len(set) == 0 {
		return terms
	}
	texts := make([]string, len(set))
	for i, v := range set {
		texts[i] = v.String()
	}
	list := strings.Join(texts, ",")
	if len(set) > maxSpelledOut {
		list = fmt.Sprintf("%d:%s", len(set), keccak([]byte(list)))
	}
	return append(terms, name+"="+list)
}

// A logQuery is the parameter of eth_getLogs.
type logQuery struct {
	Block     *Hash     `json:"blockHash,omitzero"`
	From      *quantity `json:"fromBlock,omitzero"`
	To        *quantity `json:"toBlock,omitzero"`
	Addresses []Address `json:"address,omitzero"`
	// Topics holds null for any topic: an empty list means none to some nodes.
	Topics []*[]Word `json:"topics,omitzero"`
}

// queries returns those that together ask for no less than the canonical filter f
// selects, and for no log twice. Lists are split to the given length, unless that
// is 0. One that is too long for any node, or would take too many queries, is left
// out, and applies when the answer is checked.
func (f Filter) queries(limit int) []logQuery {
	queries := []logQuery{{}}
	queries = splitOver(queries, f.Addresses, limit, func(q *logQuery, part []Address) { q.Addresses = part })
	for i, topics := range f.Topics {
		queries = splitOver(queries, topics, limit, func(q *logQuery, part []Word) {
			q.Topics = slices.Concat(q.Topics, make([]*[]Word, i-len(q.Topics)), []*[]Word{&part})
		})
	}
	return queries
}

// splitOver returns a copy of each query for each part of list.
func splitOver[T any](queries []logQuery, list []T, limit int, set func(*logQuery, []T)) (split []logQuery) {
	parts := slices.Collect(slices.Chunk(list, cmp.Or(limit, maxAlternatives)))
	if len(list) == 0 || len(list) > maxAlternatives || len(parts)*len(queries) > maxQueries {
		return queries
	}
	for _, q := range queries {
		for _, part := range parts {
			split = append(split, q)
			set(&split[len(split)-1], part)
		}
	}
	return split
}

func (q logQuery) longestList() int {
	longest := len(q.Addresses)
	for _, topics := range q.Topics {
		if topics != nil {
			longest = max(longest, len(*topics))
		}
	}
	return longest
}

// madeUp returns a query of the same shape that matches nothing, with no list
// longer than limit.
func (q logQuery) madeUp(limit int) logQuery {
	words := make([]Word, limit)
	for i := range words {
		words[i] = keccak(fmt.Append(nil, i))
	}
	other := logQuery{Topics: slices.Clone(q.Topics)}
	for _, word := range words[:min(limit, len(q.Addresses))] {
		other.Addresses = append(other.Addresses, word.Address())
	}
	for i, topics := range q.Topics {
		if topics != nil {
			other.Topics[i] = new(words[:min(limit, len(*topics))])
		}
	}
	return other
}
