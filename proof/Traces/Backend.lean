import Model.Runner

/-! # The backend of the traces and the examples

`backend_test.go` has the same one in Go. A block's body is a small program.
-/

/-- The rows have the keys below this. -/
def keyCount := 6

inductive Op
  | put (key : Key) (value : Value)
  | delete (key : Key)
  /-- Adds another row's value, and the block's slot, to a row. -/
  | add (key other : Key)
  /-- Scans from a key, and deletes the first row that it finds. -/
  | deleteNext (key : Key)
  /-- Fails the block if a row is absent. -/
  | need (key : Key)

/-- What an op writes, or `none` if it fails. -/
def Op.run (slot : Nat) (rows : Rows) : Op → Option (List Write)
  | put key value => some [(key, some value)]
  | delete key => some [(key, none)]
  | add key other => some [(key, some (((rows key).getD 0 + (rows other).getD 0 + slot) % 10))]
  | deleteNext key => some ((((List.range keyCount).drop key).find? (rows · |>.isSome)).toList.map (·, none))
  | need key => (rows key).map fun _ => []

def runOps (slot : Nat) (rows : Rows) : List Op → Outcome
  | [] => { writes := [], failed := false }
  | op :: later =>
    match op.run slot rows with
    | none => { writes := [], failed := true }
    | some writes =>
      let rest := runOps slot (rows.write writes) later
      { rest with writes := writes ++ rest.writes }

def interpreter : Backend (List Op) where
  genesis := [(0, some 7), (1, some 0), (4, some 2)]
  apply rows block := runOps block.point.slot rows block.body

abbrev Sum128 := BitVec 128

/-- Any hash will do, as no trace shows a checksum. -/
def rowHash : RowHash Sum128
  | _, none => 0
  | key, some value => .ofNat 128 ((key * 10 + value + 1) ^ 3)

def Rows.toList (rows : Rows) : List (Option Value) := (List.range keyCount).map rows
