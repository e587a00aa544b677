import Model.Inverse

/-! # The model of `follower.Runner`

Like the Go code, it keeps no blocks: only rows, a cursor and rollback points. This is the code
that the theorems are about, and that writes the traces.
-/

/-- `follower.ErrNotLinked`, the backend's own error, and the errors of package `rollback`. -/
inductive Refusal | notLinked | backend | tooDeep | notHeld | mismatch
  deriving DecidableEq

/-- A database: all that one commit writes together. -/
structure Db (G : Type) where
  rows : Rows
  /-- The rollback points, newest first. -/
  entries : List (Entry G)
  /-- The point before the oldest entry. -/
  base : Point
  phase : Phase
  window : Nat

structure Runner (G : Type) where
  /-- What the next commit will leave on disk. `Tip`, `Points` and the backend see this. -/
  staged : Db G
  /-- What is on disk. Views and the next process see this. -/
  committed : Db G

variable {B G : Type} [Lean.Grind.AddCommGroup G] [DecidableEq G] (be : Backend B) (H : RowHash G)

namespace Db

def tip (db : Db G) : Point :=
  match db.entries with
  | [] => db.base
  | newest :: _ => newest.point

def points (db : Db G) : List Point := db.entries.map (·.point) ++ [db.base]

def genesis (window : Nat) : Db G :=
  { rows := Rows.empty.write be.genesis, entries := [], base := origin, phase := .restoring, window }

/-- A database that has the marker of a wipe. -/
def unfinished (rows : Rows) (window : Nat) : Db G :=
  { rows, entries := [], base := origin, phase := .unfinished, window }

def prune (db : Db G) (keep : Nat) : Db G :=
  { db with entries := db.entries.take keep, base := tip { db with entries := db.entries.drop keep } }

def forward (db : Db G) (block : Block B) (parent ahead : Nat) : Db G × Option Refusal :=
  if parent = db.tip.hash ∧ block.point.After db.tip then
    let outcome := be.apply db.rows block
    let rows := db.rows.write outcome.writes
    if outcome.failed then
      ({ db with rows := rows.write (displaced db.rows outcome.writes) }, some .backend)
    else if db.window ≤ ahead then
      ({ db with rows, entries := [], base := block.point, phase := .restoring }, none)
    else
      let entries := .record H block.point db.rows outcome.writes :: db.entries
      (prune { db with rows, entries, phase := .following } db.window, none)
  else
    (db, some .notLinked)

/-- Takes back the newest `depth` blocks, or none if any fails its verification. -/
def undo (db : Db G) : (depth : Nat) → Option (Db G)
  | 0 => some db
  | depth + 1 =>
    match db.entries with
    | [] => none
    | newest :: entries => (newest.undo H db.rows).bind fun rows => undo { db with rows, entries } depth

end Db

namespace Runner

def commit (db : Db G) : Runner G := { staged := db, committed := db }

/-- `follower.Open`. It finishes a wipe, and applies the new run's window. -/
def «open» (disk : Db G) (wanted : Nat) : Runner G :=
  let window := windowOf wanted disk.window
  if disk.phase = .unfinished then commit (.genesis be window)
  else commit ({ disk with window }.prune window)

/-- `follower.Open` of a new database. -/
def new (wanted : Nat) : Runner G := .open be (.unfinished .empty defaultWindow) wanted

def rollBack (r : Runner G) (p : Point) : Runner G × Option Refusal :=
  if p = r.staged.tip then
    (r, none)
  else if p ∈ r.staged.points then
    -- What is staged is committed first, since verification reads the disk.
    let r := commit r.staged
    match r.committed.undo H (r.committed.points.idxOf p) with
    | some db => (commit db, none)
    | none => (r, some .mismatch)
  else if p = origin ∨ p.slot < r.staged.base.slot then
    (r, some .tooDeep)
  else
    (r, some .notHeld)

/-- The Runner after a step, and the error that the step returned, if any. -/
def step (r : Runner G) : Step B → Runner G × Option Refusal
  | .forward block parent ahead =>
    let (staged, refusal) := r.staged.forward be H block parent ahead
    ({ r with staged }, refusal)
  | .rollBack p => r.rollBack H p
  | .prune keep => (commit (r.staged.prune keep), none)
  | .commit => (commit r.staged, none)
  | .armageddon => (commit (.genesis be r.staged.window), none)
  | .crash window => (.open be r.committed window, none)
  | .crashInWipe left window => (.open be (.unfinished left r.staged.window) window, none)

/-- Takes every step, and goes on after a refusal. -/
def run (r : Runner G) (steps : List (Step B)) : Runner G :=
  steps.foldl (fun r s => (r.step be H s).1) r

/-- The errors that `run` meets. -/
def refusals (r : Runner G) : List (Step B) → List Refusal
  | [] => []
  | s :: later => (r.step be H s).2.toList ++ refusals (r.step be H s).1 later

end Runner
