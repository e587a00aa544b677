import Lemmas.Refine

/-! # The specification's chains are valid, and keep within their window -/

variable {B : Type} (be : Backend B)

def Chain.Sound (c : Chain B) : Prop := Valid be c.blocks ∧ c.followed.length ≤ c.window ∧ 0 < c.window

def Spec.Sound (s : Spec B) : Prop := s.staged.Sound be ∧ s.committed.Sound be

theorem windowOf_pos (wanted : Nat) {own : Nat} (h : 0 < own) : 0 < windowOf wanted own := by
  grind [windowOf]

theorem sound_empty {window : Nat} (h : 0 < window) : (Spec.empty window).Sound be :=
  and_self_iff.mpr ⟨trivial, Nat.zero_le _, h⟩

variable {be}

theorem sound_keep {c : Chain B} {n : Nat} (valid : Valid be c.blocks)
    (within : min n c.followed.length ≤ c.window) (pos : 0 < c.window) : (c.keep n).Sound be :=
  ⟨by simpa using valid, by simpa [Chain.keep] using within, pos⟩

theorem sound_backTo {c : Chain B} (h : c.Sound be) (p : Point) : (c.backTo p).Sound be := by
  obtain ⟨followed, settled, window⟩ := c
  induction followed with
  | nil => exact h
  | cons block older ih =>
    by_cases here : block.point = p
    · simpa [Chain.backTo, here] using h
    · simpa [Chain.backTo, here] using ih ⟨h.1.2.2, Nat.le_of_succ_le h.2.1, h.2.2⟩

theorem Spec.Sound.step {s : Spec B} (h : s.Sound be) (step : Step B) : ((s.step be step).getD s).Sound be := by
  have ⟨⟨valid, within, pos⟩, committed⟩ := h
  cases step <;> simp only [Spec.step]
  case forward =>
    split
    next ok => exact ⟨sound_keep ⟨ok.2.1, ok.2.2, valid⟩ (by grind) pos, committed⟩
    next => exact h
  case rollBack p =>
    split
    · exact h
    · split
      · exact and_self_iff.mpr (sound_backTo h.1 p)
      · exact h
  case prune => exact and_self_iff.mpr (sound_keep valid (by omega) pos)
  case commit => exact ⟨h.1, h.1⟩
  case armageddon => exact sound_empty be pos
  case crash => exact and_self_iff.mpr (sound_keep committed.1 (Nat.min_le_left ..) (windowOf_pos _ committed.2.2))
  case crashInWipe => exact sound_empty be (windowOf_pos _ pos)

variable (be) in
theorem sound_history (window : Nat) (history : List (Step B)) : ((Spec.new window).run be history).Sound be :=
  List.foldlRecOn history _ (sound_empty be (windowOf_pos _ (by decide))) fun _ h step _ => h.step step
