"""What a run with worktrees has changed, for a person who reviews it."""

from msgspec import structs

from hyperchart._actions.secrets import Secrets
from hyperchart._actions.worktrees.diffs import Diff as Diff
from hyperchart._actions.worktrees.diffs import Differ
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts
from hyperchart._machine.gates import open_gates
from hyperchart._machine.history import amended
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.paths import unknown_path
from hyperchart._runtime.run import worktrees
from hyperchart._runtime.run.replay import Replay


def diff_of(engine: Engine, run_id: str, path: str | None = None) -> Diff:
    """Of the whole run, or of the worktree that the item or state at `path` works in."""
    replay = Replay(engine.store, run_id)
    kept = list(replay.steps())
    history, program = replay.history, replay.program
    branch, _ = worktrees.branch_and_workdir(engine, run_id, history)
    if branch is None or (layout := worktrees.layout_of(engine, run_id, history)) is None:
        message = f"'{run_id}' works in your checkout, so it has no branch of its own; see `git diff`"
        raise HyperchartError("NO_WORKTREE", message)
    known = {step.path: None for step in kept}
    known |= {f"{s.path}#{item}": None for s in kept if isinstance(s, facts.Spawned) for item in s.items}
    if path and path not in known and not any(other.startswith(f"{path}.") for other in known):
        raise unknown_path(path, known, "item or state that has run")
    stored = engine.store.read(run_id, until=history.seq)
    steps = [amended(fact, history.items) for fact in stored if isinstance(fact, facts.Step)]
    differ = Differ(layout, program, branch)
    asking = []
    if any(isinstance(step, facts.GateOpened) for step in kept):
        run = Replay(engine.store, run_id, until=history.seq).projection()
        asking = [gate.path for gate in open_gates(run) if gate.tool]
    found = worktrees.blocking(differ.diff(path or "", steps, history.is_void, asking))
    return structs.replace(found, patch=Secrets(engine.settings).hide(found.patch))
