import Model.Basic

/-! # Rollback points: what takes a block back, and the checksum that verifies it

This follows package `rollback`.
-/

/-- A hash of one row, absent or not. The Go code has XXH3, into the numbers modulo 2^128. -/
abbrev RowHash (G : Type) := Key → Option Value → G

variable {G : Type} [Lean.Grind.AddCommGroup G] (H : RowHash G)

/-- The keys among those written whose value has really changed, each once. -/
def changedKeys (before after : Rows) : List Write → List Key
  | [] => []
  | (key, _) :: rest =>
    let others := changedKeys before after rest
    if before key = after key ∨ key ∈ others then others else key :: others

/-- The values that some writes displace, as the writes that put them back. -/
def displaced (before : Rows) (writes : List Write) : List Write :=
  (changedKeys before (before.write writes) writes).map fun key => (key, before key)

/-- The sum of H(key, new) − H(key, old) over the rows that some writes change. -/
def checksum (before : Rows) (writes : List Write) : G :=
  let after := before.write writes
  ((changedKeys before after writes).map fun key => H key (after key) - H key (before key)).sum

/-- The rollback point of one followed block. -/
structure Entry (G : Type) where
  point : Point
  inverse : List Write
  sum : G

def Entry.record (point : Point) (before : Rows) (writes : List Write) : Entry G :=
  { point, inverse := displaced before writes, sum := checksum H before writes }

/-- Takes a block back, unless what that really changes fails to cancel the block's checksum. -/
def Entry.undo [DecidableEq G] (e : Entry G) (rows : Rows) : Option Rows :=
  if e.sum + checksum H rows e.inverse = 0 then some (rows.write e.inverse) else none
