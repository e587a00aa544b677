import Lean.Data.Json
import Model.Tree
import Traces.Call

/-! # The format of a trace, which `trace_test.go` reads -/

open Lean (Json ToJson toJson)

instance : ToJson Point := ⟨fun p => toJson [p.slot, p.hash]⟩

instance : ToJson Op where
  toJson
    | .put key value => json% {op: "put", key: $key, arg: $value}
    | .delete key => json% {op: "delete", key: $key}
    | .add key other => json% {op: "add", key: $key, arg: $other}
    | .deleteNext key => json% {op: "deleteNext", key: $key}
    | .need key => json% {op: "need", key: $key}

instance : ToJson Event where
  toJson
    | .forward block parent ahead => json% {point: $(block.point), body: $(block.body), parent: $parent, ahead: $ahead}
    | .rollBack point => json% {point: $point, isRollBack: true}
    | _ => panic! "only a Forward or a RollBack is an event"

instance : ToJson Call where
  toJson
    | .open window => json% {method: "Open", window: $window}
    | .stage events => json% {method: "Stage", events: $events}
    | .apply events => json% {method: "Apply", events: $events}
    | .overlap events => json% {method: "Overlap", events: $events}
    | .rollBack point => json% {method: "RollBack", point: $point}
    | .prune keep => json% {method: "Prune", keep: $keep}
    | .commit => json% {method: "Commit"}
    | .armageddon => json% {method: "Armageddon"}

deriving instance ToJson for Crash, Phase, Refusal

def Db.cursor (db : Db Sum128) : Json :=
  json% {tip: $(db.tip), points: $(db.points), phase: $(db.phase), window: $(db.window)}

/-- All that the public methods show. `oldestRows` are those of a view at the oldest point. -/
def Model.observe (r : Model) : Json :=
  let disk := r.committed
  let oldest := disk.undo rowHash disk.entries.length
  json% {staged: $(r.staged.cursor), committed: $(disk.cursor), rows: $(disk.rows.toList),
    oldestRows: $(oldest.map (·.rows.toList))}

def Tree.branches : Tree (List Op) → List Json
  | .nil => []
  | .branch block children younger =>
    json% {point: $(block.point), body: $(block.body), children: $(children.branches)} :: younger.branches

def Tree.describe (tree : Tree (List Op)) (window : Nat) : Json :=
  json% {branches: $(tree.branches), wellFormed: $(tree.wellFormed window origin),
    canonicalPath: $(tree.canonicalPath.reverse.map (·.point))}

/-- Puts each step on a line of its own. -/
def traceText (name : String) (memory : Nat) (tree : Json) (steps : Array Json) : String :=
  let lines := ",\n".intercalate (steps.toList.map (·.compress))
  s!"\{\"name\":{toJson name},\"memory\":{memory},\"tree\":{tree.compress},\"steps\":[\n{lines}]}"
