package nft_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/contract"
	"github.com/chainfollow/chainfollow/backend/nft"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/gen"
	"github.com/chainfollow/chainfollow/laws"
	"github.com/chainfollow/chainfollow/laws/evmtest"
	"github.com/chainfollow/chainfollow/sim/scenario"
)

func TestLaws(t *testing.T) {
	blocks, consecutive := evmtest.Blocks(nft.New()), evm.Topic("ConsecutiveTransfer(uint256,uint256,address,address)")
	// Ranges of a hundred tokens would show no more than short ones, and take far longer.
	withShortRanges := func(t *rapid.T, at gen.Place[contract.Block]) contract.Block {
		b := blocks(t, at)
		for _, log := range b.Logs {
			if log.Topics[0] == consecutive {
				log.Data[31] %= 4
			}
		}
		return b
	}
	laws.Check(t, laws.For(nft.New(), withShortRanges).Invariant("the tables agree", tablesAgree))
}

func TestScenarios(t *testing.T) {
	scenario.Check(t, "testdata/*.yaml", scenario.For(nft.New()).Invariant("the tables agree", tablesAgree))
}

func tablesAgree(v *backend.View, _ []chain.Block[contract.Block]) error {
	counts, owned := map[nft.Account]uint64{}, 0
	byHolder, byToken := map[evm.Address][]nft.Balance{}, map[string][]nft.Balance{}
	for h, amount := range nft.Balances.Scan(v).All() {
		if h.Standard == nft.ERC721 {
			if owner, _ := nft.Owners.Get(v, h.Token); owner != h.Holder || amount.String() != "1" {
				return fmt.Errorf("%v has %s, and the owner is %s", h, amount, owner)
			}
			counts[nft.Account{Collection: h.Collection, Holder: h.Holder}]++
			owned++
		}
		row, token := nft.Balance{Holding: h, Amount: amount}, fmt.Sprint(h.Token)
		byHolder[h.Holder], byToken[token] = append(byHolder[h.Holder], row), append(byToken[token], row)
	}
	for range nft.Owners.Scan(v).All() {
		owned--
	}
	if got := maps.Collect(nft.Counts.Scan(v).All()); owned != 0 || !maps.Equal(got, counts) {
		return fmt.Errorf("the counts are %v, not %v, and %d owners are missing", got, counts, owned)
	}
	for holder, want := range byHolder {
		if err := pagesHold(want, func(p backend.Page) ([]nft.Balance, string, error) { return nft.TokensOf(v, holder, p) }); err != nil {
			return err
		}
	}
	for _, want := range byToken {
		if err := pagesHold(want, func(p backend.Page) ([]nft.Balance, string, error) { return nft.HoldersOf(v, want[0].Token, p) }); err != nil {
			return err
		}
	}
	return nil
}

// pagesHold reads a look-up backwards, two rows at a time.
func pagesHold(want []nft.Balance, find func(backend.Page) ([]nft.Balance, string, error)) error {
	var got []nft.Balance
	for page := (backend.Page{Limit: 2, Reverse: true}); ; {
		rows, next, err := find(page)
		if err != nil {
			return err
		}
		if got, page.After = append(got, rows...), next; page.After == "" {
			break
		}
	}
	if slices.Reverse(got); fmt.Sprint(got) != fmt.Sprint(want) {
		return fmt.Errorf("a look-up gives %v, not %v", got, want)
	}
	return nil
}

func TestParseToken(t *testing.T) {
	collection := evm.Address{1}.String()
	for id, want := range map[string]string{"010": "10", "0X1f": "31", "0": "0"} {
		token, err := nft.ParseToken(collection, id)
		assert.NoError(t, err)
		assert.Equal(t, want, token.ID.String())
	}
	for _, id := range []string{"", "0x", "-1", "1.5", "1_0", fmt.Sprintf("0x1%064d", 0)} {
		_, err := nft.ParseToken(collection, id)
		assert.ErrorContains(t, err, "is not the id of a token")
	}
}
