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

	get(balance, "/accounts/shop", "/accounts/shop?confirmations=1")
	// Output:
	// 200 {"point":{"slot":1,"hash":"a1"},"value":5}
	// 404 {"point":null,"error":{"code":"not_found","message":"the account has nothing"}}
}

func ExampleList() {
	accounts := api.List("/accounts", "List the accounts whose names start with a text",
		func(v *backend.View, r *api.Request, p api.Page) ([]backend.Pair[string, int64], string, error) {
			return balances.Table.Scan(v).Prefix(r.Param("start")).Page(p)
		}).Allow("start", "The start of the names")

	get(accounts, "/accounts?start=sh")
	// Output:
	// 200 {"point":{"slot":1,"hash":"a1"},"rows":[{"key":"shop","value":5}],"next":null}
}

// get prints the replies of a server whose database has one block.
func get(route api.Route, targets ...string) {
	db := memory.New()
	runner, err := follower.Open(context.Background(), db, balances.New(), follower.Config{})
	if err != nil {
		log.Fatal(err)
	}
	block := chain.Block[[]balances.Transfer]{Slot: 1, Hash: "\xa1", Body: []balances.Transfer{{From: "mint", To: "shop", Amount: 5}}}
	if err := runner.Apply(chain.Forward(block, "", 0)); err != nil {
		log.Fatal(err)
	}
	handler, err := api.New(db, balances.New(), api.Config{Routes: []api.Route{route}})
	if err != nil {
		log.Fatal(err)
	}
	for _, target := range targets {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, target, nil))
		fmt.Print(reply.Code, " ", reply.Body)
	}
}
