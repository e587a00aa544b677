import Examples
import Theorems

/-! # Nothing is assumed

Lean has three axioms of its own: `propext`, `Classical.choice` and `Quot.sound`. An unfinished
proof, an added axiom or a result that only compiled code vouches for would appear beside them.
Each `#guard_msgs` fails the build unless its command prints the comment above it.
-/

/-- info: 'undo_restores' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms undo_restores

/-- info: 'state_is_canonical' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms state_is_canonical

/-- info: 'rollBack_accepted_iff' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms rollBack_accepted_iff

/-- info: 'forward_accepted_iff' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms forward_accepted_iff

/-- info: 'refusal_changes_nothing' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms refusal_changes_nothing

/-- info: 'walk_ends_canonical' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms walk_ends_canonical

/-- info: 'Examples.fork_is_walked' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms Examples.fork_is_walked

/-- info: 'Examples.fork_is_too_deep' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms Examples.fork_is_too_deep

/-- info: 'Examples.crash_loses_staged' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms Examples.crash_loses_staged

/-- info: 'Examples.backend_fails_late' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms Examples.backend_fails_late

/-- info: 'Examples.foreign_write_is_caught' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms Examples.foreign_write_is_caught
