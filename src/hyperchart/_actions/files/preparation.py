"""Giving an action its own run's files, for as long as it runs.

Runs may share a folder. So an action first locks the paths that it writes and reads, and only then are the
files put as its run left them.
"""

import asyncio
import os
import shutil
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from hyperchart._actions.context import ActionContext
from hyperchart._actions.faults import ActionFault
from hyperchart._actions.files import artifacts, baselines, locking
from hyperchart._actions.files.baselines import Baseline
from hyperchart._chart import model
from hyperchart._chart.paths import COPIES, first_straying
from hyperchart._errors import HyperchartError
from hyperchart._holders import LastUse
from hyperchart._machine.effects import ActionResult, Perform, Validate
from hyperchart._machine.facts import ArtifactRef
from hyperchart._stamps import stable_signature

T = TypeVar("T")


async def prepared(work: Perform | Validate, context: ActionContext, do: Callable[[], Awaitable[T]]) -> T:
    files = await asyncio.to_thread(_Preparation, work, context, asyncio.get_running_loop())
    holder = locking.new_holder(context.run_id, work.path, in_process=files.in_process)
    async with AsyncExitStack() as stack:
        uses: dict[str, LastUse] = {}
        if context.locks and (wanted := files.versions(holder.id)):
            uses = await stack.enter_async_context(locking.held(context.locks, holder, wanted))
        for folder in files.copies:
            stack.push_async_callback(locking.finished, partial(shutil.rmtree, folder, ignore_errors=True))
        await locking.finished(lambda: files.prepare(uses))
        outcome = None
        try:
            outcome = await do()
            return outcome
        finally:
            if files.is_agent and not isinstance(outcome, ActionResult):
                await locking.finished(files.keep_partial_work)


class _Preparation:
    """Blocks. Its tables are by real path, since two spellings may mean one file."""

    def __init__(
        self, work: Perform | Validate, context: ActionContext, loop: asyncio.AbstractEventLoop
    ) -> None:
        self._work, self._context, self._loop = work, context, loop
        state, request = work.node.state, work.request
        code = state.action if isinstance(work, Perform) else state.validate
        assert code is not None
        if problem := first_straying(code, request.artifacts, request.plain_reads()):
            raise ActionFault("INVALID_ARTIFACT_PATH", problem)
        self.is_agent = isinstance(code, model.Agent)
        self.in_process = isinstance(code, model.Function | model.ImportGuard)
        # A guard must judge the bytes that were claimed, even if it reads them by a path of its own.
        claimed = work.claim.artifacts.values() if isinstance(work, Validate) else ()
        self._writes = {self._locate(path): path for path in request.artifacts.values()}
        self._copied = [pinned for pinned in request.needs if pinned.path.startswith(COPIES)]
        self.copies = {self._locate(pinned.path.partition("/")[0]) for pinned in self._copied}
        """The folder for the copies that it reads, if there are any."""
        self._needs = self._by_path(
            each for each in (*request.needs, *claimed) if not each.path.startswith(COPIES)
        )
        self._own = self._by_path(work.pins)

    def _locate(self, path: str) -> str:
        return str(artifacts.locate(path, self._context.workdir, self._context.files.home))

    def _by_path(self, pins: Iterable[ArtifactRef]) -> dict[str, ArtifactRef]:
        return {self._locate(pinned.path): pinned for pinned in pins}

    def versions(self, exclusive: str) -> dict[str, str]:
        """What it wants at each path. A version of its own keeps all others out."""
        shared = {real: pinned.sha256 for real, pinned in (self._own | self._needs).items()}
        return shared | dict.fromkeys((*self._writes, *self.copies), exclusive)

    def prepare(self, uses: Mapping[str, LastUse]) -> None:
        work, context = self._work, self._context
        artifacts.make_room(self._writes.values(), context.workdir)
        for pinned in self._copied:
            artifacts.restore(pinned, context.workdir, context.files)
        for folder in self.copies:
            Path(folder, ".gitignore").write_text("*\n")
        earlier = baselines.of_work(work, context.files) if self._writes and context.locks else {}
        taken, mine = {}, {}
        for real in self._own | self._needs | self._writes:
            use, path = uses.get(real), self._writes.get(real)
            made = not os.path.lexists(real) or (use is not None and use.made)
            if path in earlier:
                taken[path] = self._take_up(path, earlier[path], use)
            else:
                self._put_in_place(real, by_other_run=use is not None and use.salt != context.salt)
                if path is not None and context.locks:
                    taken[path] = self._baseline(real, use)
            if use != (now := LastUse(context.salt, work.path, made)):
                mine[real] = now
        if taken != earlier:
            baselines.record(work, context.files, taken)
        if context.locks and mine:
            context.locks.note(mine)

    def _put_in_place(self, real: str, *, by_other_run: bool) -> None:
        """A file that it does not read by a ref keeps whatever its own run, or a person, has done to it."""
        work, context, path = self._work, self._context, self._writes.get(real)
        # An agent that edits a file in place goes on from its own edits, which its conversation remembers.
        goes_on = path and self.is_agent and isinstance(work, Perform) and (work.continues or work.again)
        if (needed := self._needs.get(real)) and not goes_on:
            self._restore(needed)
        elif by_other_run and (own := self._own.get(real, needed)):
            self._restore(own)
        elif (
            by_other_run
            and path
            and (original := baselines.of_fork(context.files).get(os.path.normpath(path)))
        ):
            self._report(path, baselines.put_back(path, original, context.workdir, context.files))

    def _baseline(self, real: str, use: LastUse | None) -> Baseline:
        work, context = self._work, self._context
        own = {pinned.sha256 for pinned in (self._own.get(real), self._needs.get(real)) if pinned}
        foreign = use is not None and use.made and (use.salt != context.salt or not own)
        baseline = baselines.take(self._writes[real], context, own=own, foreign=foreign)
        if use is None and isinstance(work, Perform) and work.again:  # The file may be its own, unrecorded.
            return structs.replace(baseline, untouched=None)
        return baseline

    def _take_up(self, path: str, baseline: Baseline, use: LastUse | None) -> Baseline:
        """For work that ran before, and was interrupted or backed off."""
        context = self._context
        undisturbed = use is None or (use.salt, use.state) == (context.salt, self._work.path)
        if undisturbed and (self.is_agent or baseline.found is None):
            return baseline
        if undisturbed:
            baseline = baselines.with_partial(path, baseline, context)
        elif self.is_agent and baseline.partial:
            self._restore(baseline.partial)
            return baseline
        # An edit in place starts from the same bytes again, and so is applied once.
        self._report(path, baselines.put_back(path, baseline, context.workdir, context.files))
        target = Path(self._locate(path))
        if target.is_file() and (baseline.untouched or baseline.partial):
            return structs.replace(baseline, untouched=stable_signature(target))
        return baseline

    def keep_partial_work(self) -> None:
        """Another run may use the path before this agent goes on."""
        work, context = self._work, self._context
        with suppress(ActionFault, HyperchartError):
            earlier = baselines.of_work(work, context.files)
            now = {path: baselines.with_partial(path, each, context) for path, each in earlier.items()}
            if now != earlier:
                baselines.record(work, context.files, now)

    def _restore(self, pinned: ArtifactRef) -> None:
        self._report(pinned.path, artifacts.restore(pinned, self._context.workdir, self._context.files))

    def _report(self, path: str, saved_as: str | None) -> None:
        if saved_as:
            self._loop.call_soon_threadsafe(self._context.channel.saved, path, saved_as)
