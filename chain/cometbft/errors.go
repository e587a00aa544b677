package cometbft

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// JSON-RPC error codes.
const (
	methodNotFound = -32601
	internalError  = -32603
)

// wordings holds all the words of nodes that this package goes by. Their errors
// about heights all have the same code.
var wordings = struct {
	pruned, emptyRange, aboveHead, noResults, discarded, undecodable *regexp.Regexp
	noState, noVersion, futureState                                  *regexp.Regexp
}{
	// From the node. Tendermint's early and late versions, and forks of them such
	// as Sei's, have their own words for a pruned block.
	pruned: regexp.MustCompile(`(?:lowest height is|blocks pruned at height|base height:) (\d+)`),
	// The method blockchain clamps the range to the node's blocks before it complains.
	emptyRange:  regexp.MustCompile(`min height (\d+) can't be greater than max height`),
	aboveHead:   regexp.MustCompile(`must be less than or equal to the current blockchain height`),
	noResults:   regexp.MustCompile(`could not find results for height`),
	discarded:   regexp.MustCompile(`node is not persisting`),
	undecodable: regexp.MustCompile(`could not decode results for height|failed to unmarshall FinalizeBlockResponse`),

	// From the Cosmos SDK, in the log of a query's answer.
	noState:     regexp.MustCompile(`failed to load state at height`),
	noVersion:   regexp.MustCompile(`version does not exist`),
	futureState: regexp.MustCompile(`cannot query with height in the future`),
}

// errNoResults is what a node says both just before it has executed a block and
// long after it has dropped the results.
var errNoResults = fmt.Errorf("%w: the node has no results for it yet", chain.ErrNotReady)

func errChanged(height uint64) error {
	return fmt.Errorf("%w: block %d changed while it was being read", chain.ErrNotReady, height)
}

func errUncommitted(height uint64) error {
	return fmt.Errorf("%w: the application has not committed block %d", chain.ErrNotReady, height)
}

// errUnreadable names the usual cause: a node takes results without an app hash for those
// of the format before 0.38.
func errUnreadable(height uint64, cause error) error {
	return chain.Fatal(fmt.Errorf("the node cannot read the results that it stored for block %d, "+
		"as happens if the application's FinalizeBlock returns no app hash: %w", height, cause))
}

// explain turns a node's error about a height into the poller's terms.
func explain(err error, height uint64) error {
	failure, ok := errors.AsType[*jsonrpc.Error](err)
	if !ok {
		return err
	}
	text := failure.Text()
	if m := wordings.pruned.FindStringSubmatch(text); m != nil {
		return &chain.PrunedError{Slot: height, Lowest: number(m[1])}
	}
	empty := wordings.emptyRange.FindStringSubmatch(text)
	switch {
	case empty != nil && number(empty[1]) > height:
		return &chain.PrunedError{Slot: height, Lowest: number(empty[1])}
	case empty != nil, wordings.aboveHead.MatchString(text):
		return fmt.Errorf("%w: the node has not reached height %d", chain.ErrNotReady, height)
	case wordings.noResults.MatchString(text):
		return errNoResults
	case wordings.discarded.MatchString(text):
		return chain.Fatal(errors.New("the node discards the results of blocks: use one that has always run with discard_abci_responses = false"))
	case wordings.undecodable.MatchString(text):
		return errUnreadable(height, err)
	case failure.Code == methodNotFound:
		return chain.Fatal(fmt.Errorf("the endpoint does not serve CometBFT's RPC, which is usually on port 26657: %w", err))
	}
	return err
}

// number reads digits. Too many of them give the largest number.
func number(digits string) uint64 {
	n, _ := strconv.ParseUint(digits, 10, 64)
	return n
}
