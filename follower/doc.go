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
// Apply, Stage and Commit write to the store themselves. To write beside the next
// blocks, as Follow does, use [Runner.Step], [Runner.Ready] and [Runner.Advance].
//
// # Terms
//
// The window is how many of the newest blocks can be taken back. A block in it is
// followed: it gets a rollback point, with the inverse ops that take it back. A block
// with a whole window after it is restored, and gets none. A block is staged while
// it is applied in memory only. The cursor is the record of where the database
// stands.
//
// State, inverse ops and cursor commit together, and every rollback is verified
// before it commits. An event that is refused changes nothing.
package follower
