// Package cosmos tests the devnet, the bank backend and queries against a real
// Cosmos SDK application. It is a module of its own, so that nothing else
// requires the SDK, and so that it gets the SDK's version of CometBFT.
package cosmos
