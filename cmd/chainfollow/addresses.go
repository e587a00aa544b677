package main

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
)

// parseAddresses returns the values of a flag as a sorted set.
func parseAddresses(flag string, values []string) ([]evm.Address, error) {
	addresses := make([]evm.Address, len(values))
	for i, value := range values {
		var err error
		if addresses[i], err = evm.ParseAddress(strings.TrimSpace(value)); err != nil {
			return nil, fmt.Errorf("--%s number %d must be an address of 40 hexadecimal digits", flag, i+1)
		}
	}
	slices.SortFunc(addresses, func(a, b evm.Address) int { return bytes.Compare(a[:], b[:]) })
	return slices.Compact(addresses), nil
}

// checkSameAddresses names what a flag adds to a database's sorted addresses, or
// removes from them.
func checkSameAddresses(flag string, stored, given []evm.Address) error {
	asFilter := func(addresses []evm.Address) chain.Identity {
		var filter strings.Builder
		for _, address := range addresses {
			fmt.Fprintf(&filter, "%s=%s ", flag, address)
		}
		return chain.Identity{Filter: filter.String()}
	}
	if change := asFilter(stored).Check(asFilter(given)); change != nil {
		return fmt.Errorf("--%s contradicts the database, as %w: leave the flag out, name a new database, or add --rebuild", flag, change)
	}
	return nil
}
