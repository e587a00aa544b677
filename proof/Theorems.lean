import Lemmas.Sound
import Lemmas.Walk

/-! # What is proved

To check a statement, read it and the definitions in `Model/`. Lean checks what follows each
`:= by`, and all of `Lemmas/`. `Examples.lean` shows that the conditions can be met.
-/

-- Every theorem holds for any type of block body, and for any backend,
variable {B : Type} (be : Backend B)
-- for any hash of rows into any commutative group,
variable {G : Type} [Lean.Grind.AddCommGroup G] (H : RowHash G)
-- and for any first window and any steps since the database was new.
variable (window : Nat) (history : List (Step B))

/-- **1.** Undoing a block by the values that it displaced restores the state, and the checksums
cancel. The block may make any writes, on any rows. -/
theorem undo_restores (before : Rows) (writes : List Write) :
    let after := before.write writes
    let inverse := displaced before writes
    after.write inverse = before ∧ checksum H before writes + checksum H after inverse = 0 := by
  exact ⟨write_displaced .., checksums_cancel ..⟩

variable [DecidableEq G]

/-- The Runner after the history. -/
abbrev runnerAfter : Runner G := (Runner.new be window).run be H history

/-- The chains that the history leaves, by the specification. -/
abbrev chainsAfter : Spec B := (Spec.new window).run be history

/-- The database is that of these blocks: its rows are what applying them in order gives, its tip
is the newest, and none of them is one that should have been refused. -/
def Db.IsAt (db : Db G) (blocks : List (Block B)) : Prop :=
  db.rows = stateOf be blocks ∧ db.tip = tipOf blocks ∧ Valid be blocks

/-- **2.** After any steps, the staged state is that of the current chain, and the state on disk is
that of the chain at the last commit. -/
theorem state_is_canonical :
    let r := runnerAfter be H window history
    let chains := chainsAfter be window history
    r.staged.IsAt be chains.staged.blocks ∧ r.committed.IsAt be chains.committed.blocks := by
  intro r chains
  have sound := sound_history be window history
  have m : Matches be H chains r := matches_history ..
  clear_value r
  cases m
  exact ⟨⟨rfl, db_tip .., sound.1.1⟩, ⟨rfl, db_tip .., sound.2.1⟩⟩

/-- **3a.** A RollBack is accepted exactly for the points that guarantee 4 names, which are those
that `Points` lists: at most a window of followed blocks, and the point before them. So it never
fails its verification. -/
theorem rollBack_accepted_iff (p : Point) :
    let r := runnerAfter be H window history
    let chain := (chainsAfter be window history).staged
    ((r.step be H (.rollBack p)).2 = none ↔ p ∈ chain.points) ∧
      r.staged.points = chain.points ∧ chain.followed.length ≤ r.staged.window := by
  intro r chain
  have m : Matches be H (chainsAfter be window history) r := matches_history ..
  clear_value r
  rw [m.accepts]
  cases m
  refine ⟨?_, db_points .., (sound_history be window history).1.2.1⟩
  have := tip_mem_points chain
  grind [Spec.step]

/-- **3b.** A Forward is accepted exactly if it extends the tip and the backend does not fail. -/
theorem forward_accepted_iff (block : Block B) (parent ahead : Nat) :
    let r := runnerAfter be H window history
    let blocks := (chainsAfter be window history).staged.blocks
    (r.step be H (.forward block parent ahead)).2 = none ↔
      parent = (tipOf blocks).hash ∧ block.point.After (tipOf blocks) ∧ be.Accepts blocks block := by
  simp [(matches_history be H window history).accepts, Spec.step]

/-- **3c.** A refusal of any step changes nothing, staged or on disk. -/
theorem refusal_changes_nothing (step : Step B) :
    let r := runnerAfter be H window history
    (r.step be H step).2 ≠ none → (r.step be H step).1 = r := by
  have := (matches_history be H window history).step step
  split at this <;> simp_all

/-- **4.** Take a tree that grows from the tip, is well formed for the Runner's window, and has no
block that the backend fails on. Its walk is accepted whole, and ends in the state of its canonical
path. With no history, the tip is the origin and `older` is empty. -/
theorem walk_ends_canonical (tree : Tree B) :
    let r := runnerAfter be H window history
    let older := (chainsAfter be window history).staged.blocks
    let walk := tree.walk r.staged.tip
    tree.wellFormed r.staged.window r.staged.tip → tree.acceptedBy be older →
      r.refusals be H walk = [] ∧ (r.run be H walk).staged.rows = stateOf be (tree.canonicalPath ++ older) := by
  intro r older
  have m : Matches be H (chainsAfter be window history) r := matches_history ..
  clear_value r
  have ⟨tip, k⟩ : r.staged.tip = tipOf older ∧ r.staged.window = (chainsAfter be window history).staged.window := by
    cases m; exact ⟨db_tip .., rfl⟩
  simp only [tip, k]
  intro wf accepted
  obtain ⟨last, taken, blocks, _⟩ := walk_taken be tree _ (sound_history be window history).1.2.2 rfl wf accepted
  obtain ⟨ended, accepted⟩ := m.runAll taken
  refine ⟨accepted, ?_⟩
  generalize r.run be H _ = final at ended
  cases ended
  exact congrArg (stateOf be) blocks
