"""Tying a run's git worktrees to its journal. A run without any never loads the code for them."""

import logging
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from hyperchart._chart import model
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts
from hyperchart._machine.effects import ActionResult, Work
from hyperchart._machine.evaluator import Evaluator
from hyperchart._machine.history import History, amended
from hyperchart._machine.state import RunState
from hyperchart._program import Program
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.run.replay import history_of
from hyperchart._settings import Settings
from hyperchart._values import safe, sendable

if TYPE_CHECKING:
    from hyperchart._actions.worktrees.branches import Parent
    from hyperchart._actions.worktrees.deletion import Deletion
    from hyperchart._actions.worktrees.layout import Layout
    from hyperchart._actions.worktrees.manager import Worktrees

T = TypeVar("T")

_log = logging.getLogger("hyperchart")


class Start(NamedTuple):
    """What a new run's branch starts from, and its name if the chart chose one."""

    commit: str | None = None
    branch: str | None = None


def layout_of(engine: Engine, run_id: str, history: History) -> "Layout | None":
    """None for a run without worktrees."""
    if history.started.commit is None:
        return None
    from hyperchart._actions.worktrees.layout import Layout

    return Layout(run_id, Path(history.workdir), _folder_of(engine, run_id), history.started.commit)


def start_of(engine: Engine, run_id: str, run: RunState, pin: facts.ChartVersion, workdir: Path) -> Start:
    """Empty if the chart wants no worktrees. Refuses if it cannot have them."""
    if not run.program.has_worktrees:
        return Start()
    from hyperchart._actions.worktrees.lifecycle import starting_commit

    wanted, reader = run.program.chart.worktree or model.Worktree(), Evaluator(run.visits, run.root)
    base, branch = (
        None if each is None else reader.text(each).strip() for each in (wanted.base, wanted.branch)
    )
    home = engine.settings.home
    commit = blocking(starting_commit(run_id, workdir, home, pin, base, branch, wanted.fetch))
    return Start(commit, branch)


def commit_message(run: RunState, settings: Settings, work: Work, claim: ActionResult) -> str | None:
    """What the state's `commit` comes to. A message that can't be written must not cost the work."""
    from hyperchart._actions.secrets import Secrets

    template, frame = work.node.state.commit, run.invocations.get(work.invocation)
    if template is None or frame is None:
        return None
    reader = Evaluator(run.visits, frame)
    reader.event, reader.event_schema = claim.output, work.node.state.action.reply
    secrets = Secrets(settings, work.request.env)
    try:
        return safe(sendable(secrets.hide(reader.text(template)))).strip()
    except HyperchartError as error:
        why = safe(secrets.hide(error.message))
        _log.warning("warning: the `commit` of '%s' was not used, because: %s", work.path, why)
        return None


def require_branch_unused(engine: Engine, run_id: str, history: History) -> None:
    if (layout := layout_of(engine, run_id, history)) and layout.workdir.is_dir():
        from hyperchart._actions.worktrees.lifecycle import check_going_on

        blocking(check_going_on(layout))


async def hand_over_branch(engine: Engine, run_id: str, history: History, run: RunState) -> None:
    """If the run is complete. Trouble here leaves worktrees behind, and changes nothing about the run."""
    layout = layout_of(engine, run_id, history)
    if not (layout and run.ended and run.ended.outcome == "complete" and layout.workdir.is_dir()):
        return
    from hyperchart._actions.worktrees.completion import hand_over

    try:
        await hand_over(layout)
    except (HyperchartError, OSError) as error:
        remedy = f"`hyperchart resume {run_id}` tries again"
        _log.warning("warning: the run's worktrees were not cleared away (%s); %s", safe(str(error)), remedy)


def require_base(run_id: str, history: History, program: Program) -> None:
    if history.started.commit is None and program.has_worktrees:
        raise HyperchartError(
            "WORKTREES_ADDED",
            f"'{run_id}' began in your checkout, so it cannot go on in worktrees; "
            f"start again with: hyperchart restart {run_id}",
        )


async def open_worktrees(
    engine: Engine, run_id: str, history: History, program: Program
) -> "Worktrees | None":
    """The run's worktrees, put where its journal says; None if it has none. Hold the run's lease."""
    if (layout := layout_of(engine, run_id, history)) is None:
        return None
    from hyperchart._actions.worktrees.manager import Worktrees

    def steps_after(seq: int) -> Iterator[facts.Step]:
        stored = engine.store.read(run_id, after=seq)
        return (amended(fact, history.items) for fact in stored if isinstance(fact, facts.Step))

    files = engine.files(run_id)
    files.make_local()
    worktrees = Worktrees(layout, program, files, steps_after)
    if name := _chosen_branch(history):
        await worktrees.claim(name, history.salt)
    await worktrees.reconcile(history.is_void, _parent(engine, run_id, history))
    return worktrees


def _parent(engine: Engine, run_id: str, history: History) -> "Parent | None":
    from hyperchart._actions.worktrees.branches import Parent, commits_in

    if not history.forked_at:
        return None
    *_, fork = engine.store.read(run_id, after=history.forked_at - 1, kinds=(facts.Forked,))
    assert isinstance(fork, facts.Forked)
    try:
        layout = layout_of(engine, fork.parent, history_of(engine.store, fork.parent))
    except HyperchartError:  # It has been deleted, or is in the store that this run was exported from.
        return None
    return layout and Parent(layout, commits_in(engine.store.read(fork.parent)))


def _chosen_branch(history: History) -> str | None:
    """A fork's branch is named after it, since its parent has the chosen one."""
    return None if history.forked_at else history.started.branch


def check_fork(run_id: str, history: History, workdir: Path | None) -> None:
    if (base := history.started.commit) is not None:
        from hyperchart._actions.worktrees import lifecycle

        blocking(lifecycle.check_fork(run_id, workdir or Path(history.workdir), base))


def align_worktrees(
    engine: Engine, run_id: str, history: History, program: Program
) -> HyperchartError | None:
    """Follow a rewind or fork that is journaled, or give what stands in the way."""
    if history.started.commit is not None and Path(history.workdir).is_dir():
        try:
            blocking(open_worktrees(engine, run_id, history, program))
        except HyperchartError as error:
            return error
    return None


def branch_and_workdir(engine: Engine, run_id: str, history: History) -> tuple[str | None, str]:
    """The run's branch if it has one, and the folder in which its top-level states work."""
    if (layout := layout_of(engine, run_id, history)) is None:
        return None, history.workdir

    branch = _chosen_branch(history) or f"hyperchart/{run_id}"
    return branch, str(layout.checkout().path / layout.subfolder())


@contextmanager
def removing_worktrees(engine: Engine, run_id: str, *, force: bool) -> Iterator[None]:
    """Get their work onto branches, or refuse; and remove them once the block has deleted the run."""
    if deletion := _deletion(engine, run_id):
        blocking(deletion.save(force=force))
    yield
    if deletion:
        blocking(deletion.remove())


def remove_left_worktrees(engine: Engine, run_id: str) -> None:
    """Of a run whose `delete` was killed. That saved their work, and may have removed half of their files."""
    if (folder := _folder_of(engine, run_id)).is_dir():
        from hyperchart._actions.worktrees.deletion import Deletion

        deletion = Deletion(run_id, folder, None, None)
        blocking(deletion.save(force=True, dry_run=True))
        blocking(deletion.remove())


def require_saveable(engine: Engine, run_id: str) -> None:
    """Refuse as `removing_worktrees` would, and commit nothing."""
    if deletion := _deletion(engine, run_id):
        blocking(deletion.save(force=False, dry_run=True))


def _deletion(engine: Engine, run_id: str) -> "Deletion | None":
    if not (folder := _folder_of(engine, run_id)).is_dir():
        return None
    from hyperchart._actions.worktrees.deletion import Deletion

    if driver := engine.store.record(run_id).driver:
        raise HyperchartError(
            "RUN_BUSY", f"'{run_id}' is driven by {driver}; first: hyperchart stop {run_id}"
        )
    workdir = base = None
    with suppress(HyperchartError):  # A damaged run can be deleted too.
        history = history_of(engine.store, run_id)
        workdir, base = Path(history.workdir), history.started.commit
    return Deletion(run_id, folder, workdir, base)


def _folder_of(engine: Engine, run_id: str) -> Path:
    return engine.files(run_id).local.resolve() / "worktrees"


def blocking(work: Coroutine[Any, Any, T]) -> T:
    """In a thread of its own, since the caller's may already have an event loop."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()
