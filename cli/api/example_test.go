package api_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/cli/api"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/memory"
	"github.com/chainfollow/chainfollow/tutorial/balances"
)

func ExampleValue() {
	balance := api.Value("/accounts/{name}", "Read an account's balance",
		func(v *backend.View, r *api.Request) (int64, error) {
			amount, ok := balances.Table.Get(v, r.Param("name"))
			if !ok {
				return 0, api.NotFound("the account has nothing")
			}
			return amount, nil
		})

	db := memory.New()
	runner, err := follower.Open(context.Background(), db, balances.New(), follower.Config{})
	if err != nil {
		log.Fatal(err)
	}
	block := chain.Block[[]balances.Transfer]{Slot: 1, Hash: "\xa1", Body: []balances.Transfer{{From: "mint", To: "shop", Amount: 5}}}
	if err := runner.Apply(chain.Forward(block, "", 0)); err != nil {
		log.Fatal(err)
	}
	handler, err := api.New(db, balances.New(), api.Config{Routes: []api.Route{balance}})
	if err != nil {
		log.Fatal(err)
	}
	for _, target := range []string{"/accounts/shop", "/accounts/shop?confirmations=1"} {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, target, nil))
		fmt.Print(reply.Code, " ", reply.Body)
	}
	// Output:
	// 200 {"point":{"slot":1,"hash":"a1"},"value":5}
	// 404 {"point":null,"error":{"code":"not_found","message":"the account has nothing"}}
}
