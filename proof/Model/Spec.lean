import Model.Basic

/-! # What the guarantees mean

The specification says which chain is current after some steps, and which of its blocks can be
taken back. It keeps every block, and has no stored rows, inverse ops or checksums. Every list of
blocks has the newest first.
-/

variable {B : Type} (be : Backend B)

def tipOf : List (Block B) → Point
  | [] => origin
  | newest :: _ => newest.point

/-- The genesis, and then each block applied in order. -/
def stateOf : List (Block B) → Rows
  | [] => Rows.empty.write be.genesis
  | newest :: older => (stateOf older).write (be.apply (stateOf older) newest).writes

/-- The backend does not fail on `block`, when that comes on top of `older`. -/
def Backend.Accepts (older : List (Block B)) (block : Block B) : Prop :=
  (be.apply (stateOf be older) block).failed = false
  deriving Decidable

/-- Slots rise, and the backend fails on none of the blocks. -/
def Valid : List (Block B) → Prop
  | [] => True
  | newest :: older => newest.point.After (tipOf older) ∧ be.Accepts older newest ∧ Valid older

structure Chain (B : Type) where
  /-- The newest blocks, which can be taken back. -/
  followed : List (Block B)
  /-- The blocks before those, which cannot. -/
  settled : List (Block B)
  window : Nat

namespace Chain

def blocks (c : Chain B) : List (Block B) := c.followed ++ c.settled

/-- The points that guarantee 4 names: the followed blocks, and the point before them. -/
def points (c : Chain B) : List Point := c.followed.map (·.point) ++ [tipOf c.settled]

/-- Settles all but the newest `n` followed blocks. -/
def keep (c : Chain B) (n : Nat) : Chain B :=
  { c with followed := c.followed.take n, settled := c.followed.drop n ++ c.settled }

/-- Adds a block. It is followed unless a whole window is ahead of it, and then all is settled. -/
def add (c : Chain B) (block : Block B) (ahead : Nat) : Chain B :=
  keep { c with followed := block :: c.followed } (if ahead < c.window then c.window else 0)

/-- Drops the blocks after `p`. -/
def backTo (c : Chain B) (p : Point) : Chain B :=
  { c with followed := c.followed.dropWhile (·.point ≠ p) }

end Chain

/-- The current chain, and the chain at the last commit. -/
structure Spec (B : Type) where
  staged : Chain B
  committed : Chain B

namespace Spec

def commit (c : Chain B) : Spec B := { staged := c, committed := c }

def empty (window : Nat) : Spec B := commit { followed := [], settled := [], window }

def new (wanted : Nat) : Spec B := empty (windowOf wanted defaultWindow)

/-- The chains after a step, or `none` if it must be refused. -/
def step (s : Spec B) : Step B → Option (Spec B)
  | .forward block parent ahead =>
    let tip := tipOf s.staged.blocks
    if parent = tip.hash ∧ block.point.After tip ∧ be.Accepts s.staged.blocks block then
      some { s with staged := s.staged.add block ahead }
    else none
  | .rollBack p =>
    if p = tipOf s.staged.blocks then some s
    else if p ∈ s.staged.points then some (commit (s.staged.backTo p))
    else none
  | .prune keep => some (commit (s.staged.keep keep))
  | .commit => some (commit s.staged)
  | .armageddon => some (empty s.staged.window)
  | .crash wanted =>
    let window := windowOf wanted s.committed.window
    some (commit ({ s.committed with window }.keep window))
  | .crashInWipe _ wanted => some (empty (windowOf wanted s.staged.window))

/-- Takes every step, and skips those that must be refused. -/
def run (s : Spec B) (steps : List (Step B)) : Spec B :=
  steps.foldl (fun s step => (s.step be step).getD s) s

end Spec
