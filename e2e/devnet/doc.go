// Package devnet tests the stand-in node from outside: against a real CometBFT
// node, from a shell, and under a follower.
package devnet
