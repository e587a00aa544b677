import Model.Tree
import Traces.Backend

/-! # The theorems are not empty

Small cases, which Lean works out, where a theorem's conditions hold and where they do not.
-/

namespace Examples

/-- A block that adds its slot, and row 4, to row 0. The genesis has 7 in row 0, and 2 in row 4. -/
def block (slot hash : Nat) : Block (List Op) := ⟨⟨slot, hash⟩, [.add 0 4]⟩

def new (window : Nat) : Runner Sum128 := .new interpreter window

/-- From the origin grow 1a-2a, which is given up, and then 3b. -/
def fork : Tree (List Op) :=
  .branch (block 1 0xa) (.branch (block 2 0xa) .nil .nil) (.branch (block 3 0xb) .nil .nil)

/-- The fork meets the conditions of theorem 4 for a window of 2, and leaves (7 + 2 + 3) mod 10. -/
theorem fork_is_walked :
    fork.wellFormed 2 origin ∧ fork.acceptedBy interpreter [] ∧
      ((new 2).run interpreter rowHash (fork.walk origin)).staged.rows 0 = some 2 := by
  decide

/-- For a window of 1 it is not well formed, and its walk is indeed refused. -/
theorem fork_is_too_deep :
    fork.wellFormed 1 origin = false ∧
      (new 1).refusals interpreter rowHash (fork.walk origin) = [.tooDeep, .notLinked] := by
  decide

/-- A crash loses what was staged and keeps what was committed, by the specification too. -/
theorem crash_loses_staged :
    let steps := [.forward (block 1 0xa) 0 0, .commit, .forward (block 2 0xa) 0xa 0, .crash 0]
    ((Spec.new 2).run interpreter steps).staged.points = [⟨1, 0xa⟩, origin] ∧
      ((new 2).run interpreter rowHash steps).staged.points = [⟨1, 0xa⟩, origin] := by
  decide

/-- A backend can fail after it has written, so theorem 3c has writes to take back. -/
theorem backend_fails_late :
    let bad : Block (List Op) := ⟨⟨1, 0xa⟩, [.delete 0, .need 0]⟩
    (interpreter.apply (new 2).staged.rows bad).writes = [(0, none)] ∧
      (new 2).refusals interpreter rowHash [.forward bad 0 0] = [.backend] := by
  decide

/-- Verification can fail: it does once something else has written to a block's row. -/
theorem foreign_write_is_caught :
    let db := ((new 2).run interpreter rowHash [.forward (block 1 0xa) 0 0]).staged
    let damaged := Runner.commit { db with rows := db.rows.write [(0, some 5)] }
    damaged.refusals interpreter rowHash [.rollBack origin] = [.mismatch] := by
  decide

end Examples
