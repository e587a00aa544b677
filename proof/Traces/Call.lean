import Traces.Backend

/-! # The Go Runner's calls, as steps of the model -/

abbrev Model := Runner Sum128
abbrev Event := Step (List Op)

def Model.after (r : Model) (steps : List Event) : Model := r.run interpreter rowHash steps

inductive Call
  /-- Drops the Runner, with all that it has staged, and opens a new one. -/
  | open (window : Nat)
  | stage (events : List Event)
  | apply (events : List Event)
  /-- Takes what is staged as a batch, stages some Forwards, and only then writes the batch. -/
  | overlap (events : List Event)
  | rollBack (point : Point)
  | prune (keep : Nat)
  | commit
  | armageddon

/-- Takes steps up to the first that is refused. -/
def untilRefusal (r : Model) : List Event → Model × Option Refusal
  | [] => (r, none)
  | step :: later =>
    match r.step interpreter rowHash step with
    | (r, none) => untilRefusal r later
    | refused => refused

def thenCommit (result : Model × Option Refusal) : Model × Option Refusal :=
  (result.1.after [.commit], result.2)

/-- The Runner after a call, and the error that the call returned. -/
def Call.run (r : Model) : Call → Model × Option Refusal
  | .open window => untilRefusal r [.crash window]
  | .stage events => untilRefusal r events
  | .apply events => thenCommit (untilRefusal r events)
  | .overlap events => untilRefusal r (.commit :: events)
  | .rollBack point => thenCommit (untilRefusal r [.rollBack point])
  | .prune keep => untilRefusal r [.prune keep]
  | .commit => untilRefusal r [.commit]
  | .armageddon => untilRefusal r [.armageddon]

/-- A crash inside a call. So many `writes` reach the disk, and no more. Then a new process opens
the database with `window`. -/
structure Crash where
  writes : Nat
  window : Nat

/-- The Runners that a crash inside a call may leave. Unless no write lands, the call must be a
wipe, an accepted RollBack, or one that makes a single commit. -/
def Call.crashed (r : Model) (crash : Crash) (call : Call) : List Model :=
  let reopen := Step.crash crash.window
  match crash.writes, call with
  | 0, _ => [r.after [reopen]]
  | _, .armageddon => [r.after [.crashInWipe r.committed.rows crash.window]]
  -- A rollback that is too large for its memory commits at blocks on its way.
  | _, .rollBack p =>
    (r.staged.points.take (r.staged.points.idxOf p + 1)).map fun q => r.after [.commit, .rollBack q, reopen]
  | _, call => [(call.run r).1.after [reopen]]
