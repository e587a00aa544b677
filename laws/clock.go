package laws

import (
	"context"
	"fmt"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/harness/casefile"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

// clockChains is how many chains are followed before the laws and after them.
const clockChains = 20

// watchClock follows some chains now, and returns a check that follows them again
// in a later second. A case of a law is over too soon for such a clock to tick.
func watchClock[B any](ctx context.Context, s Suite[B]) (check func() error) {
	var again []func() error
	var chains [][]chain.Block[B]
	_ = steps.Guard(func() error { // the laws report a generator that fails
		for seed := range clockChains {
			blocks := s.blocks.WellFormed(0).Example(seed).CanonicalPath()
			again, chains = append(again, steps.Remember(ctx, s.setup.New, blocks)), append(chains, blocks)
		}
		return nil
	})
	nextSecond := time.Now().Truncate(time.Second).Add(time.Second)
	return func() error {
		time.Sleep(time.Until(nextSecond))
		for i, follow := range again {
			if err := follow(); err != nil {
				var lines []string
				for _, b := range chains[i] {
					lines = append(lines, blockLine(b.Point(), casefile.Line(b.Body)))
				}
				return fmt.Errorf("a second later, %w\n\n%s\n\n%s", err, steps.Culprit{Cause: steps.Nondeterminism}, drawChain(lines))
			}
		}
		return nil
	}
}
