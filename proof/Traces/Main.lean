import Traces.Json

/-! # Random traces

`lake env lean --run Traces/Main.lean SEED ROUNDS` prints four traces a round.
-/

open Lean (Json toJson)

def oneIn (n : Nat) : IO Bool := return (← IO.rand 1 n) = 1

def pick {α : Type} (first : α) (others : List α) : IO α :=
  return others.getD (← IO.rand 0 others.length) first

def randomBody (mayFail : Bool) : IO (List Op) := do
  (List.range (← IO.rand 0 4)).mapM fun _ => do
    let key ← IO.rand 0 (keyCount - 1)
    let other ← IO.rand 0 (keyCount - 1)
    pick (.put key other) ([.add key other, .add key other, .delete key, .deleteNext key] ++ if mayFail then [.need key] else [])

/-- Zero keeps the database's own. -/
def randomWindow : IO Nat := pick 0 [1, 2, 3, 5, 8, 13]

/-- Mostly a block that extends the tip. Hashes are few, so that forks share some. -/
def randomForward (db : Db Sum128) : IO Event := do
  let slot ← IO.rand (if db.tip = origin then 0 else db.tip.slot + 1) (db.tip.slot + 2)
  let point : Point := ⟨slot, ← IO.rand 1 9⟩
  let body ← randomBody (← oneIn 2)
  let ahead ← if ← oneIn 16 then pick db.window [db.window + 1] else pick 0 [db.window - 1]
  match ← IO.rand 0 49 with
  | 0 => return .forward ⟨point, body⟩ (← IO.rand 0 9) ahead
  | 1 => return .forward ⟨{ point with slot := db.tip.slot - (← IO.rand 0 1) }, body⟩ db.tip.hash ahead
  | 2 => return .forward ⟨{ point with hash := 0 }, body⟩ db.tip.hash ahead
  | _ => return .forward ⟨point, body⟩ db.tip.hash ahead

/-- The trace so far. -/
structure Trace where
  runner : Model
  steps : Array Json := #[]
  /-- The recent tips, some of which have been pruned, taken back or lost since. -/
  tips : List Point := []

abbrev Writing := StateT Trace IO

def record (call : Call) : Writing Unit := modify fun t =>
  let (runner, refusal) := call.run t.runner
  { runner, tips := (runner.staged.tip :: t.tips).eraseDups.take 8,
    steps := t.steps.push (json% {call: $call, refusal: $refusal, outcomes: $([runner.observe])}) }

/-- Goes on from the last outcome. If there are others, the next call must bring them together. -/
def recordCrash (call : Call) (crash : Crash) : Writing Unit := modify fun t =>
  let outcomes := call.crashed t.runner crash
  { t with runner := outcomes.getLastD t.runner,
           steps := t.steps.push (json% {call: $call, crash: $crash, outcomes: $(outcomes.map (·.observe))}) }

/-- Mostly a point that is held, or else one that nearly is. -/
def randomPoint (db : Db Sum128) : Writing Point := do
  let held ← pick db.base db.points
  if ← oneIn 2 then return held
  pick origin ([{ held with slot := held.slot + 1 }, { held with hash := held.hash + 1 }] ++ (← get).tips)

def randomEvents (withRollBacks : Bool) : Writing (List Event) := do
  let mut r := (← get).runner
  let mut events := []
  for _ in [0:← IO.rand 1 5] do
    let event ← if withRollBacks && (← oneIn 12) then .rollBack <$> randomPoint r.staged else randomForward r.staged
    r := r.after [event]
    events := events ++ [event]
  return events

/-- With little memory the Runner commits when it likes, so then no call may leave a block staged,
or crash between two blocks. -/
def randomCall (littleMemory : Bool) : Writing Unit := do
  let db := (← get).runner.staged
  let crash : Crash := { writes := ← IO.rand 0 1, window := ← randomWindow }
  match ← IO.rand 0 39 with
  | 0 => record .armageddon
  | 1 => recordCrash .armageddon { crash with writes := ← IO.rand 0 6 }
  | 2 => recordCrash (.open (← randomWindow)) { crash with writes := 0 }
  | 3 => recordCrash (.prune (← IO.rand 0 3)) crash
  | 4 | 5 =>
    let events ← randomEvents false
    recordCrash (← if littleMemory then pure .commit else pick (.apply events) [.overlap events]) crash
  | 6 => recordCrash (.rollBack db.base) { crash with writes := 0 }
  | 7 | 8 =>
    let call := .rollBack (← pick db.base db.points)
    recordCrash call { writes := ← IO.rand 1 2, window := 0 }
    record call
  | 9 | 10 | 11 => record (.open (← randomWindow))
  | 12 | 13 => record (.prune (← IO.rand 0 3))
  | 14 | 15 => record .commit
  | 16 | 17 | 18 | 19 => record (.rollBack (← randomPoint db))
  | 20 | 21 | 22 | 23 | 24 =>
    let events ← randomEvents false
    record (if littleMemory then .apply events else .overlap events)
  | _ =>
    let events ← randomEvents true
    record (if littleMemory || (← oneIn 4) then .apply events else .stage events)

def writeTrace (window : Nat) (calls : Writing Unit) : IO (Array Json) := do
  let (_, trace) ← (record (.open window) *> calls).run { runner := .new interpreter window }
  return trace.steps

def callsTrace (name : String) (littleMemory : Bool) : IO String := do
  let steps ← writeTrace (← randomWindow) do
    for _ in [0:50] do randomCall littleMemory
    record .commit
  return traceText name (if littleMemory then 1 else 0) .null steps

/-- A tree of `size` blocks, whose hashes are `firstHash` and the numbers after it. -/
partial def randomTree (root : Point) (firstHash size : Nat) : IO (Tree (List Op)) := do
  if size = 0 then return .nil
  let point : Point := ⟨root.slot + (← if ← oneIn 40 then pure 0 else IO.rand 1 2), firstHash⟩
  let below ← if ← oneIn 2 then pure (size - 1) else IO.rand 0 (size - 1)
  return .branch ⟨point, ← randomBody false⟩ (← randomTree point (firstHash + 1) below)
    (← randomTree root (firstHash + 1 + below) (size - 1 - below))

/-- The walk of a tree, which may be well formed for its window or not. -/
def treeTrace (name : String) : IO String := do
  let window ← IO.rand 1 5
  let tree ← randomTree origin 1 (← IO.rand 1 12)
  let steps ← writeTrace window do
    for event in tree.walk origin do record (.stage [event])
    record .commit
  return traceText name 0 (tree.describe window) steps

def main (args : List String) : IO Unit := do
  let some [seed, rounds] := args.mapM String.toNat? | throw (.userError "the arguments are two numbers: SEED ROUNDS")
  IO.setRandSeed seed
  for round in [0:rounds] do
    let name (kind : String) := s!"seed {seed} round {round} {kind}"
    IO.println (← callsTrace (name "calls") false)
    IO.println (← callsTrace (name "little memory") true)
    IO.println (← treeTrace (name "first tree"))
    IO.println (← treeTrace (name "second tree"))
