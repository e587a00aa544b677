// Package chainfollow keeps a program's state equal to a blockchain's canonical
// chain, through forks, crashes and bad nodes. This package holds only the
// example; the library is in the packages below it:
//
//   - [github.com/chainfollow/chainfollow/backend]: the tables, and the
//     function that applies a block to them, which you write.
//   - [github.com/chainfollow/chainfollow/backend/contract]: on an EVM chain, that
//     function made of handlers for the events of contracts.
//   - [github.com/chainfollow/chainfollow/laws]: one call that tests that
//     function against forks and crashes.
//   - [github.com/chainfollow/chainfollow/chain]: sources of blocks, with
//     CometBFT and EVM below it.
//   - [github.com/chainfollow/chainfollow/store]: databases, with RocksDB,
//     Pebble, PostgreSQL and memory below it.
//   - [github.com/chainfollow/chainfollow/follower]: what feeds a backend from a
//     source into a store, and reads it meanwhile.
//   - [github.com/chainfollow/chainfollow/mirror]: typed SQL tables that are kept
//     equal to the backend's.
//   - [github.com/chainfollow/chainfollow/cli]: all of that as a command.
package chainfollow
