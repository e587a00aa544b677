import Lemmas.Undo
import Model.Runner
import Model.Spec

/-! # The Runner does what the specification says

But for its phase, a database is a function of its chain: `Chain.db`. Every step keeps it so.
-/

variable {B G : Type} [Lean.Grind.AddCommGroup G] (be : Backend B) (H : RowHash G)

def entriesOf (settled : List (Block B)) : List (Block B) → List (Entry G)
  | [] => []
  | block :: older =>
    let before := stateOf be (older ++ settled)
    .record H block.point before (be.apply before block).writes :: entriesOf settled older

def Chain.db (c : Chain B) (phase : Phase) : Db G :=
  { rows := stateOf be c.blocks, entries := entriesOf be H c.settled c.followed,
    base := tipOf c.settled, phase, window := c.window }

/-- The Runner holds the databases of the specification's two chains. -/
inductive Matches (s : Spec B) : Runner G → Prop
  | intro {p q : Phase} : p ≠ .unfinished → q ≠ .unfinished →
    Matches s ⟨s.staged.db be H p, s.committed.db be H q⟩

theorem db_tip (c : Chain B) (phase : Phase) : (c.db be H phase).tip = tipOf c.blocks := by
  obtain ⟨_ | _, _, _⟩ := c <;> rfl

theorem db_points (c : Chain B) (phase : Phase) : (c.db be H phase).points = c.points := by
  obtain ⟨followed, _, _⟩ := c
  induction followed <;> simp_all [Chain.db, Db.points, Chain.points, entriesOf, Entry.record]

@[simp] theorem keep_blocks (c : Chain B) (n : Nat) : (c.keep n).blocks = c.blocks := by
  simp [Chain.keep, Chain.blocks, ← List.append_assoc]

@[simp] theorem add_blocks (c : Chain B) (block : Block B) (ahead : Nat) :
    (c.add block ahead).blocks = block :: c.blocks := by
  rw [Chain.add, keep_blocks]; rfl

theorem entriesOf_take (settled followed : List (Block B)) (n : Nat) :
    (entriesOf be H settled followed).take n = entriesOf be H (followed.drop n ++ settled) (followed.take n) := by
  induction followed generalizing n with
  | nil => simp [entriesOf]
  | cons _ _ ih => cases n <;> simp [entriesOf, ih, ← List.append_assoc]

theorem entriesOf_drop (settled followed : List (Block B)) (n : Nat) :
    (entriesOf be H settled followed).drop n = entriesOf be H settled (followed.drop n) := by
  induction followed generalizing n with
  | nil => simp [entriesOf]
  | cons _ _ ih => cases n <;> simp [entriesOf, ih]

theorem db_prune (c : Chain B) (phase : Phase) (n : Nat) :
    (c.db be H phase).prune n = (c.keep n).db be H phase := by
  simp only [Db.prune, Chain.db, keep_blocks, entriesOf_take, entriesOf_drop]
  simp only [Chain.keep]
  cases c.followed.drop n <;> rfl

theorem db_forward (c : Chain B) (phase : Phase) (block : Block B) (parent ahead : Nat) :
    (c.db be H phase).forward be H block parent ahead =
      if parent = (tipOf c.blocks).hash ∧ block.point.After (tipOf c.blocks) then
        if be.Accepts c.blocks block then
          ((c.add block ahead).db be H (if ahead < c.window then .following else .restoring), none)
        else (c.db be H phase, some .backend)
      else (c.db be H phase, some .notLinked) := by
  have rows : (c.db be H phase).rows = stateOf be c.blocks := rfl
  have window : (c.db be H phase).window = c.window := rfl
  simp only [Db.forward, db_tip, rows, window, write_displaced]
  congr 1
  by_cases accepted : be.Accepts c.blocks block
  · rw [if_neg (by simpa [Backend.Accepts] using accepted), if_pos accepted, Chain.add]
    by_cases followed : ahead < c.window
    · simp only [followed, Nat.not_le.mpr followed, if_true, if_false, ← db_prune]; rfl
    · simp only [followed, Nat.not_lt.mp followed, if_true, if_false]; rfl
  · rw [if_pos (by simpa [Backend.Accepts] using accepted), if_neg accepted]; rfl

theorem tip_mem_points (c : Chain B) : tipOf c.blocks ∈ c.points := by
  obtain ⟨_ | _, _, _⟩ := c <;> simp [Chain.blocks, Chain.points, tipOf]

theorem matches_commit (c : Chain B) {phase : Phase} (h : phase ≠ .unfinished) :
    Matches be H (.commit c) (.commit (c.db be H phase)) := .intro h h

theorem matches_empty (window : Nat) : Matches be H (.empty window) (.commit (.genesis be window)) :=
  matches_commit be H _ (phase := .restoring) nofun

variable [DecidableEq G]

theorem db_undo (c : Chain B) (phase : Phase) {p : Point} (held : p ∈ c.points) :
    (c.db be H phase).undo H (c.points.idxOf p) = some ((c.backTo p).db be H phase) := by
  obtain ⟨followed, settled, window⟩ := c
  induction followed with
  | nil => simp_all [Chain.points, Db.undo, Chain.backTo]
  | cons block older ih =>
    by_cases here : block.point = p
    · simp [Chain.points, Db.undo, Chain.backTo, here]
    · have := ih (by grind [Chain.points])
      have differs : (block.point == p) = false := by simpa using here
      simpa [Chain.points, List.idxOf_cons, differs, here, Db.undo, Chain.db, entriesOf, Chain.blocks, stateOf,
        undo_record, Chain.backTo] using this

variable {be H}

/-- A step that the specification takes, the Runner takes. One that it refuses, the Runner
refuses, and stays as it was. -/
theorem Matches.step {s : Spec B} {r : Runner G} (m : Matches be H s r) (step : Step B) :
    match s.step be step with
    | some next => Matches be H next (r.step be H step).1 ∧ (r.step be H step).2 = none
    | none => (r.step be H step).1 = r ∧ (r.step be H step).2 ≠ none := by
  obtain @⟨p, q, hp, hq⟩ := m
  cases step with
  | forward block parent ahead =>
    simp only [Spec.step, Runner.step, db_forward, ← and_assoc]
    by_cases linked : parent = (tipOf s.staged.blocks).hash ∧ block.point.After (tipOf s.staged.blocks)
    · by_cases accepted : be.Accepts s.staged.blocks block
      · simp only [linked, accepted, and_self, if_true, and_true]
        exact .intro (by split <;> nofun) hq
      · simp [linked, accepted]
    · simp [linked]
  | rollBack point =>
    simp only [Spec.step, Runner.step, Runner.rollBack, Runner.commit, db_tip, db_points]
    by_cases tip : point = tipOf s.staged.blocks
    · simpa [tip] using .intro hp hq
    · by_cases held : point ∈ s.staged.points
      · simp only [tip, held, if_true, if_false, db_undo be H _ _ held, and_true]
        exact matches_commit be H _ hp
      · simp only [tip, held, if_false]
        split <;> simp
  | prune keep =>
    simp only [Spec.step, Runner.step, db_prune, and_true]
    exact matches_commit be H _ hp
  | commit => exact ⟨matches_commit be H _ hp, rfl⟩
  | armageddon | crashInWipe => exact ⟨matches_empty be H _, rfl⟩
  | crash wanted =>
    have := matches_commit be H (Chain.keep { s.committed with window := windowOf wanted s.committed.window }
      (windowOf wanted s.committed.window)) hq
    rw [← db_prune] at this
    refine ⟨?_, rfl⟩
    simp only [Runner.step, Runner.open]
    rw [if_neg (by exact hq)]
    exact this

theorem Matches.accepts {s : Spec B} {r : Runner G} (m : Matches be H s r) (step : Step B) :
    (r.step be H step).2 = none ↔ (s.step be step).isSome := by
  have := m.step step
  split at this <;> simp_all

theorem Matches.run {s : Spec B} {r : Runner G} (m : Matches be H s r) (steps : List (Step B)) :
    Matches be H (s.run be steps) (r.run be H steps) := by
  induction steps generalizing s r with
  | nil => exact m
  | cons step _ ih =>
    have := m.step step
    apply ih
    split at this <;> simp_all

/-- Steps that the specification takes without a refusal, the Runner takes without one. -/
theorem Matches.runAll {s last : Spec B} {r : Runner G} (m : Matches be H s r) {steps : List (Step B)}
    (taken : steps.foldlM (Spec.step be) s = some last) :
    Matches be H last (r.run be H steps) ∧ r.refusals be H steps = [] := by
  induction steps generalizing s r with
  | nil => cases taken; exact ⟨m, rfl⟩
  | cons step _ ih =>
    obtain ⟨next, first, rest⟩ := Option.bind_eq_some_iff.mp taken
    have := m.step step
    simp only [first] at this
    simpa [Runner.refusals, Runner.run, this.2] using ih this.1 rest

variable (be H) in
theorem matches_history (window : Nat) (history : List (Step B)) :
    Matches be H ((Spec.new window).run be history) ((Runner.new be window).run be H history) :=
  (matches_empty be H _).run history
