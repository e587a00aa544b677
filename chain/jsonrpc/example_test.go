package jsonrpc_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

func Example() {
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `[{"id":1,"result":"00ab"},{"id":2,"result":null}]`)
	}))
	defer node.Close()
	if err := printHashes(context.Background(), node.URL); err != nil {
		log.Print(err)
	}
	// Output:
	// 00ab <nil>
	// the node answered null
}

func printHashes(ctx context.Context, url string) error {
	clients, err := jsonrpc.New(chain.RPC{URLs: []string{url}})
	if err != nil {
		return err
	}
	var hashes [2]string
	calls := []jsonrpc.Call{
		{Method: "getblockhash", Params: []int{7}, Result: &hashes[0]},
		{Method: "getblockhash", Params: []int{8}, Result: &hashes[1]},
	}
	if err := clients[0].Batch(ctx, calls); err != nil {
		return err // the request failed as a whole
	}
	fmt.Println(hashes[0], calls[0].Err)
	fmt.Println(calls[1].Err)
	return nil
}
