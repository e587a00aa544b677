/-! # Rows, blocks, backends, and the steps that a Runner can be asked to take -/

/-- A key stands for a table and the bytes of a key, and a value for the bytes of a value. -/
abbrev Key := Nat
abbrev Value := Nat

/-- The rows of all tables. An absent row is `none`. -/
abbrev Rows := Key → Option Value

/-- A write puts a value, or deletes the row if that is `none`. -/
abbrev Write := Key × Option Value

def Rows.empty : Rows := fun _ => none

/-- The rows after some writes, made in order. -/
def Rows.write (rows : Rows) : List Write → Rows
  | [] => rows
  | (key, value) :: later => Rows.write (fun k => if k = key then value else rows k) later

/-- `chain.Point`. The hash 0 stands for the empty one. -/
structure Point where
  slot : Nat
  hash : Nat
  deriving DecidableEq

def origin : Point := ⟨0, 0⟩

/-- `p` can come after `earlier` on a chain: it has a hash, and its slot is higher. -/
def Point.After (p earlier : Point) : Prop :=
  p.hash ≠ 0 ∧ (earlier = origin ∨ earlier.slot < p.slot)
  deriving Decidable

/-- `chain.Block[B]`. -/
structure Block (B : Type) where
  point : Point
  body : B

/-- What one call of a backend's `Apply` did. If it `failed`, it made its writes first. -/
structure Outcome where
  writes : List Write
  failed : Bool

/-- A backend. `apply` is any function of the block and of all rows, so it can read and scan
what it likes, its own writes included, before it chooses what to write or whether to fail. -/
structure Backend (B : Type) where
  genesis : List Write
  apply : Rows → Block B → Outcome

inductive Phase | restoring | following | unfinished
  deriving DecidableEq

/-- `follower.DefaultWindow`. -/
def defaultWindow := 1000

/-- The window of a run that was configured with `wanted`. Zero keeps the database's own. -/
def windowOf (wanted own : Nat) : Nat := if wanted = 0 then own else wanted

/-- All that can happen to a Runner. -/
inductive Step (B : Type)
  /-- `Stage(chain.Forward(block, parent, ahead))`. -/
  | forward (block : Block B) (parent ahead : Nat)
  /-- `Stage(chain.RollBack(point))`. -/
  | rollBack (point : Point)
  | prune (keep : Nat)
  /-- `Commit()`, or a commit that the Runner starts because its memory is full. -/
  | commit
  | armageddon
  /-- The process dies, and a new one opens the database with this `Config.Window`. -/
  | crash (window : Nat)
  /-- The same, after a wipe has set its marker and before the genesis has been committed
  whole. Any rows at all may be `left`. -/
  | crashInWipe (left : Rows) (window : Nat)
