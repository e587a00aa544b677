import Lemmas.Refine
import Model.Tree

/-! # The specification takes the whole walk of a well-formed tree -/

variable {B : Type} (be : Backend B)

theorem Point.After.trans {a b c : Point} (ab : a.After b) (bc : b.After c) : a.After c := by
  grind [Point.After, origin]

theorem Point.After.ne {a b : Point} (h : a.After b) : a ≠ b := by
  grind [Point.After, origin]

theorem path_after {k : Nat} {root : Point} {t : Tree B} (wf : t.wellFormed k root) :
    ∀ block ∈ t.canonicalPath, block.point.After root := by
  induction t generalizing root with
  | nil => nofun
  | branch _ _ _ _ _ => grind [Tree.wellFormed, Tree.canonicalPath, Point.After.trans]

theorem backTo_tip (c : Chain B) : c.backTo (tipOf c.blocks) = c := by
  obtain ⟨_ | _, _, _⟩ := c <;> simp [Chain.backTo, Chain.blocks, tipOf]

/-- A branch whose blocks are all still followed can be taken back. -/
theorem leave_branch {s : Spec B} {branch older : List (Block B)} (blocks : s.staged.blocks = branch ++ older)
    (held : branch.length ≤ s.staged.followed.length) (after : ∀ b ∈ branch, b.point.After (tipOf older)) :
    ∃ next, s.step be (.rollBack (tipOf older)) = some next ∧ next.staged.blocks = older ∧
      next.staged.window = s.staged.window ∧
      next.staged.followed.length + branch.length = s.staged.followed.length := by
  obtain ⟨⟨followed, settled, window⟩, committed⟩ := s
  obtain ⟨rest, rfl⟩ : branch <+: followed :=
    List.prefix_of_prefix_length_le ⟨older, blocks.symm⟩ (List.prefix_append ..) held
  obtain rfl : rest ++ settled = older := by simpa [Chain.blocks] using blocks
  have mem : tipOf (rest ++ settled) ∈ Chain.points ⟨branch ++ rest, settled, window⟩ := by
    have := tip_mem_points ⟨rest, settled, window⟩
    grind [Chain.points, Chain.blocks]
  have back : Chain.backTo ⟨branch ++ rest, settled, window⟩ (tipOf (rest ++ settled)) = ⟨rest, settled, window⟩ := by
    rw [Chain.backTo, List.dropWhile_append_of_pos (by simpa using fun b h => (after b h).ne)]
    exact backTo_tip ⟨rest, settled, window⟩
  cases branch with
  | nil => simp [Spec.step, Chain.blocks]
  | cons newest _ =>
    refine ⟨.commit ⟨rest, settled, window⟩, ?_, rfl, rfl, by simp [Spec.commit]; omega⟩
    simp only [Spec.step, mem, back, if_true]
    exact if_neg (after newest (by simp)).ne.symm

/-- The last part of the conclusion carries the induction: `n` blocks below the root that could be
taken back before the walk still can, if they and the tree's depth fit in the window. -/
theorem walk_taken (t : Tree B) (s : Spec B) {k : Nat} (pos : 0 < k) (window : s.staged.window = k)
    (wf : t.wellFormed k (tipOf s.staged.blocks)) (accepted : t.acceptedBy be s.staged.blocks) :
    ∃ last, (t.walk (tipOf s.staged.blocks)).foldlM (Spec.step be) s = some last ∧
      last.staged.blocks = t.canonicalPath ++ s.staged.blocks ∧ last.staged.window = k ∧
      ∀ n ≤ s.staged.followed.length, n + t.depth ≤ k → n + t.canonicalPath.length ≤ last.staged.followed.length := by
  induction t generalizing s with
  | nil => exact ⟨s, rfl, rfl, window, fun _ h _ => h⟩
  | branch block children younger walkChildren walkYounger =>
    simp only [Tree.wellFormed, Tree.acceptedBy, Bool.and_eq_true, Bool.or_eq_true, decide_eq_true_eq] at wf accepted
    obtain ⟨⟨⟨after, shallow⟩, wfChildren⟩, wfYounger⟩ := wf
    obtain ⟨⟨acceptsBlock, acceptsChildren⟩, acceptsYounger⟩ := accepted
    -- The branch's first block.
    obtain ⟨s₁, step₁, blocks₁, window₁, held₁⟩ : ∃ s₁, s.step be (.forward block (tipOf s.staged.blocks).hash 0) = some s₁ ∧
        s₁.staged.blocks = block :: s.staged.blocks ∧ s₁.staged.window = k ∧
        s₁.staged.followed.length = min k (s.staged.followed.length + 1) :=
      ⟨_, if_pos ⟨rfl, after, acceptsBlock⟩, add_blocks .., window, by simp [Chain.add, Chain.keep, window, pos]⟩
    -- What grows from it.
    obtain ⟨s₂, steps₂, blocks₂, window₂, held₂⟩ := walkChildren s₁ window₁ (blocks₁ ▸ wfChildren) (blocks₁ ▸ acceptsChildren)
    rw [blocks₁, tipOf] at steps₂
    rw [blocks₁, List.append_cons] at blocks₂
    by_cases youngest : younger.isNil
    · refine ⟨s₂, by simp [Tree.walk, youngest, step₁, steps₂], by simp [Tree.canonicalPath, youngest, blocks₂], window₂, ?_⟩
      intro n
      have := held₂ (n + 1)
      grind [Tree.canonicalPath, Tree.depth]
    -- Back to the root.
    obtain ⟨s₃, step₃, blocks₃, window₃, held₃⟩ := leave_branch be blocks₂
      (by have := held₂ 1; grind) (by have := path_after wfChildren; grind [Point.After.trans])
    -- The younger branches.
    obtain ⟨s₄, steps₄, blocks₄, window₄, held₄⟩ := walkYounger s₃ (window₃.trans window₂) (blocks₃ ▸ wfYounger) (blocks₃ ▸ acceptsYounger)
    rw [blocks₃] at steps₄ blocks₄
    refine ⟨s₄, by simp [Tree.walk, youngest, step₁, steps₂, step₃, steps₄], by simp [Tree.canonicalPath, youngest, blocks₄], window₄, ?_⟩
    intro n
    have := held₂ (n + 1)
    have := held₄ n
    grind [Tree.canonicalPath, Tree.depth]
