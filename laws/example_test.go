package laws_test

import (
	"fmt"

	"github.com/chainfollow/chainfollow/gen"
	"github.com/chainfollow/chainfollow/laws"
	"github.com/chainfollow/chainfollow/tutorial/balances"
	"github.com/chainfollow/chainfollow/tutorial/bodies"
)

// A law can be checked on a tree of your own, such as a fork that a real chain had.
func ExampleCrashAtomicity() {
	pay := func(to string) []balances.Transfer { return []balances.Transfer{{From: "alice", To: to, Amount: 5}} }
	tree := gen.Tree(gen.Node(9, pay("bob"),
		gen.Node(10, pay("carol"), gen.Node(11, pay("bob"))),
		gen.Node(10, pay("dave")), // the rightmost branch is canonical
	))
	err := laws.CrashAtomicity(laws.For(balances.New(), bodies.Transfers), tree)
	fmt.Println(err)
	// Output: <nil>
}
