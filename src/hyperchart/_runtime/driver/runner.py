"""Where a driver's effects are carried out: the seam, and the runner for this process and its children."""

import asyncio
from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec import structs

from hyperchart._actions import execute
from hyperchart._actions.context import ActionContext, Application, Channel
from hyperchart._actions.functions.call import Call, plain_callee
from hyperchart._actions.functions.signatures import Callee
from hyperchart._machine.effects import ActionResult, Failure, Merge, Perform, Validate, Verdict, Work
from hyperchart._program import Node
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._runtime.run.worktrees import commit_message, hand_over_branch, open_worktrees

if TYPE_CHECKING:
    from hyperchart._actions.worktrees.manager import Worktrees

_shared_path = lru_cache(Path)


class Lost(Exception):
    """Whoever had the work is gone, and left no outcome."""


class Runner(Protocol):
    """Cancelling a call cancels its work. Raising stops the run, resumably, unless it is `Lost`."""

    async def start(self) -> None:
        """Get ready, before the first effect."""

    async def perform(self, work: Perform) -> ActionResult | Failure: ...

    async def validate(self, work: Validate) -> Verdict | Failure: ...

    async def merge(self, merge: Merge) -> tuple[str, tuple[str, ...]]:
        """The branch's commit, and the files that conflict with it; none if it was merged."""

    def plain_call(self, work: Perform | Validate) -> Call | None:
        """The work as one call of a function, if it is only that. The driver may then make it itself."""
        return None

    def quick_hit(self, work: Perform) -> ActionResult | None:
        """What `perform` would give, if that is a hit in the cache which takes no time and writes no file."""
        return None

    async def finish(self) -> None:
        """The run has ended."""
        return


class LocalRunner:
    def __init__(
        self,
        leased: LeasedRun,
        channel: Channel,
        application: Application | None,
        recover: Callable[[int, ActionResult | Verdict | Failure], None],
    ) -> None:
        """`recover` is given the outcomes that an earlier driver had, and could not journal."""
        self._recover = recover
        history, engine = leased.history, leased.engine
        self._leased = leased
        self._worktrees: Worktrees | None = None
        self._left: dict[int, ActionResult] = {}
        """By invocation: the results that the workers of a cluster left, which no driver had read."""
        self._callees: dict[tuple[Node, type], Callee | None] = {}
        self._place = ActionContext(
            run_id=leased.run_id,
            salt=history.salt,
            workdir=_shared_path(history.workdir),
            chart_dir=_shared_path(history.pin.directory),
            chart_file=_shared_path(history.pin.file) if history.pin.file else None,
            agents=history.pin.agents,
            options=history.options,
            settings=engine.settings,
            files=engine.files(leased.run_id),
            locks=engine.locks,
            channel=channel,
            cache=engine.cache,
            application=application,
        )

    @cached_property
    def _preparing(self) -> asyncio.Lock:
        return asyncio.Lock()

    async def start(self) -> None:
        leased = self._leased
        if not leased.has_code:
            await asyncio.to_thread(leased.prepare)
        leased.note_edited_code()
        if self._place.application is None:
            self._place = structs.replace(self._place, application=Application.on_this_loop())
        for invocation, result in leased.take_back().items():
            leased.machine.attach(invocation)
            if result:
                self._left[invocation] = result
        self._worktrees = await open_worktrees(
            leased.engine, leased.run_id, leased.history, leased.run.program
        )
        if self._worktrees:
            phases: dict[int, str] = {seq: frame.phase for seq, frame in leased.run.invocations.items()}
            async for invocation, outcome in self._worktrees.unrecorded(phases):
                if outcome is None:
                    leased.machine.attach(invocation)
                else:
                    self._recover(invocation, outcome)

    async def finish(self) -> None:
        if self._worktrees:
            await self._worktrees.finish()
            leased = self._leased
            await hand_over_branch(leased.engine, leased.run_id, leased.history, leased.run)

    def _commit_message(self, work: Work, claim: ActionResult) -> str | None:
        return commit_message(self._leased.run, self._place.settings, work, claim)

    def plain_call(self, work: Perform | Validate) -> Call | None:
        if self._worktrees or work.request.needs or work.invocation in self._left:
            return None
        try:
            callee = self._callees[work.node, type(work)]
        except KeyError:
            callee = self._callees[work.node, type(work)] = plain_callee(work, self._place)
        return Call(work, self._place, callee) if callee else None

    def quick_hit(self, work: Perform) -> ActionResult | None:
        from hyperchart._actions import caching

        is_ready = work.node.state.action.kind != "agent" or self._leased.agents_checked
        if not is_ready or self._worktrees or work.invocation in self._left:
            return None
        self._take_options()
        return caching.quick_hit(work, self._place)

    def _take_options(self) -> None:
        if (options := self._leased.history.options) is not self._place.options:
            self._place = structs.replace(self._place, options=options)

    async def perform(self, work: Perform) -> ActionResult | Failure:
        if result := self._left.pop(work.invocation, None):
            return result
        self._take_options()
        if work.node.state.action.kind == "agent" and not self._leased.agents_checked:
            # Whoever only answers a gate needs no model or key, until an agent is to run.
            async with self._preparing:
                await asyncio.to_thread(self._leased.prepare_agents)
        if self._worktrees:
            return await self._worktrees.perform(work, self._place, self._commit_message)
        return await execute.perform(work, self._place)

    async def validate(self, work: Validate) -> Verdict | Failure:
        if self._worktrees:
            return await self._worktrees.validate(work, self._place, self._commit_message)
        return await execute.validate(work, self._place)

    async def merge(self, merge: Merge) -> tuple[str, tuple[str, ...]]:
        assert self._worktrees is not None
        return await self._worktrees.merge(merge)
