// Package follower keeps a database equal to a blockchain's canonical chain.
//
// Most programs call [Follow], which feeds a backend from a source until it is
// stopped, and read through a [Reader] meanwhile. One that has events from
// elsewhere drives a [Runner] itself:
//
//  1. [Open] the Runner on a store.
//  2. [Runner.Bind] it to the chain, so that no other is ever mixed in.
//  3. Find where the chain meets [Runner.Points].
//  4. [Runner.Apply] events from there, or [Runner.Stage] many and then
//     [Runner.Commit] them.
//  5. Close the store.
//
// State, inverse ops and cursor commit together, and every rollback is verified
// before it commits. An event that is refused changes nothing.
package follower
