package store_test

import (
	"context"
	"fmt"
	"log"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

func ExampleOpen() {
	s, err := store.Open(context.Background(), "memory://ledger", store.Create, memory.Engine())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(s.Engine(), s.Close())
	// Output: memory <nil>
}
