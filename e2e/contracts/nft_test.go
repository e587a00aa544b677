package contracts_test

import (
	"fmt"
	"io"
	"math/big"
	"math/rand/v2"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend/nft"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
)

type (
	held struct {
		Holder evm.Address
		ID     *big.Int
	}
	batch struct {
		From, To    evm.Address
		IDs, Values []*big.Int
	}
	token struct {
		Collection evm.Address
		ID         string
	}
	holding struct {
		token
		Standard nft.Standard
		Holder   evm.Address
	}
)

var (
	moveArt   = abi.NewFunction[held, struct{}]("move(address holder, uint256 id)")
	moveItems = abi.NewFunction[batch, struct{}]("move(address from, address to, uint256[] ids, uint256[] values)")
	mintCoins = abi.NewFunction[held, struct{}]("mint(address holder, uint256 id)")
	ownerOf   = abi.NewFunction[*big.Int, evm.Address]("ownerOf(uint256) returns (address)")
	itemsOf   = abi.NewFunction[held, *big.Int]("balanceOf(address holder, uint256 id) returns (uint256)")

	holders = []evm.Address{{0x71}, {0x72}, {0x73}}
	ids     = []*big.Int{big.NewInt(0), big.NewInt(1), big.NewInt(2), new(big.Int).Lsh(big.NewInt(1), 255)}
)

func TestNFTEqualsItsContractsAfterReorgs(t *testing.T) {
	w, random := newWorld(t, "./cmd/chainfollow"), rand.New(rand.NewPCG(3, 4))
	art, items, coin := w.Deploy(code(t, "Art")), w.Deploy(code(t, "Items")), w.Deploy(code(t, "Coin"))
	someone := func() evm.Address { return append([]evm.Address{{}}, holders...)[random.IntN(4)] }
	play := func(rounds int) {
		for range rounds {
			w.Send(art, input(t, moveArt.With(held{someone(), ids[random.IntN(4)]})))
			b := batch{From: someone(), To: someone()}
			for _, i := range random.Perm(4)[:1+random.IntN(3)] {
				most := int64(9)
				if b.From != (evm.Address{}) {
					most = ask(w, items, itemsOf.With(held{b.From, ids[i]})).Int64()
				}
				b.IDs, b.Values = append(b.IDs, ids[i]), append(b.Values, big.NewInt(random.Int64N(most+1)))
			}
			w.Send(items, input(t, moveItems.With(b)))
		}
	}
	check := func(flags ...string) {
		t.Helper()
		w.follow(flags...)
		owners, counts, balances := map[token]evm.Address{}, map[nft.Account]int64{}, map[holding]string{}
		for _, id := range ids {
			if owner := ask(w, art, ownerOf.With(id)); owner != (evm.Address{}) {
				owners[token{art, id.String()}], balances[holding{token{art, id.String()}, nft.ERC721, owner}] = owner, "1"
				counts[nft.Account{Collection: art, Holder: owner}] = ask(w, art, coinsOf.With(owner)).Int64()
			}
			for _, holder := range holders {
				if n := ask(w, items, itemsOf.With(held{holder, id})); n.Sign() != 0 {
					balances[holding{token{items, id.String()}, nft.ERC1155, holder}] = n.String()
				}
			}
		}
		require.NotEmpty(t, owners)
		require.Greater(t, len(balances), len(owners))
		assert.Equal(t, owners, dump[token, evm.Address](w, "owners"))
		assert.Equal(t, counts, dump[nft.Account, int64](w, "counts"))
		assert.Equal(t, balances, dump[holding, string](w, "balances"))
	}

	play(20)
	w.Send(coin, input(t, mintCoins.With(held{holders[0], ids[1]})))
	check("--chain", "evm", "--backend", "nft", "--window", "16")
	assert.Equal(t, map[string]int{"Transfer": 1}, dump[string, int](w, "_skipped"), "an ERC-20 transfer")
	for _, rounds := range []int{7, 2} {
		w.fork(func() {
			play(rounds)
			check()
		})
		play(4)
		check()
	}

	w.Send(art, input(t, moveArt.With(held{holders[0], ids[1]})))
	w.db = t.TempDir()
	w.follow("--backend", "nft", "--token", art.String())
	w.follow() // which reads the tokens from the database
	for h := range dump[holding, string](w, "balances") {
		assert.Equal(t, art, h.Collection)
	}
	server := w.program.Serve(t, "serve", "--db", w.db)
	row := fmt.Sprintf(`{"collection":"%s","id":"1","standard":721,"holder":"%s","amount":"1"}`, art, holders[0])
	for path, want := range map[string]string{
		fmt.Sprintf("/holders/%s/tokens", holders[0]):          row,
		fmt.Sprintf("/collections/%s/tokens/0x1/holders", art): row,
		fmt.Sprintf("/collections/%s/tokens/-1/holders", art):  "is not the id of a token",
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+path, nil)
		require.NoError(t, err)
		reply, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		body, _ := io.ReadAll(reply.Body)
		reply.Body.Close()
		assert.Contains(t, string(body), want)
	}
}
