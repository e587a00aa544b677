import Model.Spec

/-! # Trees of blocks, as in `gen.BlockTree` -/

/-- The branches that grow from one point, in the order in which they appeared: the first one's
block, what grows from that block, and the younger branches. The youngest is canonical. -/
inductive Tree (B : Type)
  | nil
  | branch (block : Block B) (children younger : Tree B)

namespace Tree

variable {B : Type}

def isNil : Tree B → Bool
  | nil => true
  | branch .. => false

/-- `BlockTree.DFS`: down each branch in turn, with one RollBack before the next. -/
def walk (root : Point) : Tree B → List (Step B)
  | nil => []
  | branch block children younger =>
    .forward block root.hash 0 :: children.walk block.point ++
      if younger.isNil then [] else .rollBack root :: younger.walk root

/-- `BlockTree.CanonicalPath`, but with the newest block first. -/
def canonicalPath : Tree B → List (Block B)
  | nil => []
  | branch block children younger =>
    if younger.isNil then children.canonicalPath ++ [block] else younger.canonicalPath

def depth : Tree B → Nat
  | nil => 0
  | branch _ children younger => max (children.depth + 1) younger.depth

/-- `BlockTree.WellFormed`: blocks have hashes, slots rise, and every branch but the youngest has
a depth of at most `k`. The Go method also wants siblings' hashes to differ, which the proof does
not need. -/
def wellFormed (k : Nat) (root : Point) : Tree B → Bool
  | nil => true
  | branch block children younger =>
    block.point.After root && (younger.isNil || children.depth + 1 ≤ k) &&
      children.wellFormed k block.point && younger.wellFormed k root

/-- The backend fails on no block of the tree, when the tree grows on top of `older`. -/
def acceptedBy (be : Backend B) (older : List (Block B)) : Tree B → Bool
  | nil => true
  | branch block children younger =>
    be.Accepts older block && children.acceptedBy be (block :: older) && younger.acceptedBy be older

end Tree
