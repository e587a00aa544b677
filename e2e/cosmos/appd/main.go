// Appd is the program of the test chain, for trying the recipes in the docs by hand.
package main

import "github.com/chainfollow/chainfollow/e2e/cosmos/app"

func main() { app.Main() }
