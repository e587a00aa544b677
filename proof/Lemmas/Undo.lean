import Model.Inverse

/-! # Displaced values take writes back, and the two checksums cancel -/

open Lean.Grind

theorem write_other {rows : Rows} {writes : List Write} {key : Key} (h : key ∉ writes.map (·.1)) :
    rows.write writes key = rows key := by
  induction writes generalizing rows with
  | nil => rfl
  | cons w _ ih => rw [Rows.write, ih] <;> grind

theorem write_values (rows source : Rows) (keys : List Key) (key : Key) :
    rows.write (keys.map fun k => (k, source k)) key = if key ∈ keys then source key else rows key := by
  induction keys generalizing rows with
  | nil => rfl
  | cons k _ ih => rw [List.map_cons, Rows.write, ih]; grind

theorem mem_changedKeys {before after : Rows} {writes : List Write} {key : Key} :
    key ∈ changedKeys before after writes ↔ key ∈ writes.map (·.1) ∧ before key ≠ after key := by
  induction writes generalizing key with
  | nil => simp [changedKeys]
  | cons w _ ih => grind [changedKeys]

theorem write_displaced (before : Rows) (writes : List Write) :
    (before.write writes).write (displaced before writes) = before := by
  funext key
  have := @write_other before writes key
  simp only [displaced, write_values, mem_changedKeys]
  grind

/-- Writing the changed keys back changes exactly those keys. -/
theorem changedKeys_back (before after : Rows) (writes : List Write) :
    changedKeys after before ((changedKeys before after writes).map fun k => (k, before k)) =
      changedKeys before after writes := by
  induction writes with
  | nil => rfl
  | cons w _ ih => grind [changedKeys]

variable {G : Type} [AddCommGroup G] (H : RowHash G)

theorem differences_cancel (f g : Key → G) (keys : List Key) :
    (keys.map fun k => f k - g k).sum + (keys.map fun k => g k - f k).sum = 0 := by
  have swap (a b c d : G) : a + b + (c + d) = a + c + (b + d) := by
    rw [AddCommMonoid.add_assoc, AddCommMonoid.add_left_comm b, AddCommMonoid.add_assoc]
  induction keys with
  | nil => exact AddCommMonoid.add_zero 0
  | cons k _ ih =>
    simp only [List.map_cons, List.sum_cons]
    rw [swap, ih, AddCommMonoid.add_zero, ← AddCommGroup.neg_sub (g k), AddCommGroup.neg_add_cancel]

theorem checksums_cancel (before : Rows) (writes : List Write) :
    checksum H before writes + checksum H (before.write writes) (displaced before writes) = 0 := by
  simp only [checksum, write_displaced]
  rw [displaced, changedKeys_back]
  exact differences_cancel ..

theorem undo_record [DecidableEq G] (p : Point) (before : Rows) (writes : List Write) :
    (Entry.record H p before writes).undo H (before.write writes) = some before := by
  simp [Entry.undo, Entry.record, checksums_cancel, write_displaced]
