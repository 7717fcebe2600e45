"""Running one action or guard.

A fault of the chart or of its code is an answer. Only the machine's own troubles are raised, such as a full
disk, so that the run stops and can be resumed.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TypeVar, assert_never

from msgspec import structs

from hyperchart._actions import results
from hyperchart._actions.context import ActionContext
from hyperchart._actions.faults import ActionFault
from hyperchart._actions.files.needs import with_files
from hyperchart._actions.functions.call import Call, Outcome, callee_for, guard_fault
from hyperchart._actions.git_variables import without_callers_repository
from hyperchart._actions.preflight import preflight, source_key
from hyperchart._actions.secrets import masked
from hyperchart._chart import model
from hyperchart._machine.effects import ActionResult, Failure, Perform, Validate, Verdict
from hyperchart._machine.facts import FileSet

__all__ = ["perform", "preflight", "source_key", "validate"]

T = TypeVar("T")
Given = TypeVar("Given", bound=ActionResult | Verdict | Failure)

_without_files: set[tuple[Path, str, type]] = set()
"""The scripts that had no program files when they last ran. To confirm that costs less than a thread."""


class _Inputs:
    """The files that the work depends on. In a worktree, its manager looks at the user's checkout instead."""

    def __init__(self, work: Perform | Validate, context: ActionContext) -> None:
        self._work, self._context = work, context
        self._code = work.node.state.validate if isinstance(work, Validate) else work.node.state.action
        has_any = isinstance(self._code, model.Script) or work.request.reads
        self._seen: tuple[FileSet, ...] | None = None if has_any and not context.in_worktree else ()

    async def look(self) -> None:
        code, work, context = self._code, self._work, self._context
        if self._seen is not None or code is None:
            return
        from hyperchart._actions.files.seen import program_files, seen_by

        key = context.chart_dir, work.node.path, type(work)
        if key in _without_files and isinstance(code, model.Script) and not work.request.reads:
            chart_dir = context.chart_dir / work.node.base
            if not program_files(code, work.request, context.workdir, chart_dir, context):
                return
        self._seen = await asyncio.to_thread(seen_by, code, work.request, work, context)
        (_without_files.discard if self._seen else _without_files.add)(key)

    async def before(self, do: Callable[[], Awaitable[T]]) -> T:
        await self.look()
        return await do()

    def added_to(self, outcome: Given) -> Given:
        return structs.replace(outcome, seen=self._seen) if self._seen else outcome


async def perform(work: Perform, context: ActionContext) -> ActionResult | Failure:
    inputs = _Inputs(work, context)
    try:
        action = partial(inputs.before, partial(_perform, work, context))
        if work.cache:
            from hyperchart._actions import caching

            outcome = await caching.perform(work, context, action)
        else:
            outcome = await with_files(work, context, action)
    except ActionFault as fault:
        outcome = fault.failure
    return masked(inputs.added_to(outcome), context.settings, work.request.env)


async def validate(work: Validate, context: ActionContext) -> Verdict | Failure:
    inputs = _Inputs(work, context)
    try:
        outcome = await with_files(work, context, partial(inputs.before, partial(_validate, work, context)))
    except ActionFault as fault:
        is_script = isinstance(work.node.state.validate, model.Script)
        outcome = Verdict(False, fault.failure.message) if is_script else guard_fault(fault)
    return masked(inputs.added_to(outcome), context.settings, work.request.env)


async def _perform(work: Perform, context: ActionContext) -> ActionResult | Failure:
    action = work.node.state.action
    if isinstance(action, model.Function):
        outcome = await _call(work, context)
        assert not isinstance(outcome, Verdict)
        return await results.with_artifacts(outcome, work, context)
    if isinstance(action, model.Script):
        from hyperchart._actions.process.scripts import perform_script

        return await perform_script(action, work, context)
    if isinstance(action, model.Agent):
        from hyperchart._actions.agents import dispatch

        return await dispatch.perform(work, context)
    assert not isinstance(action, model.User | model.Wait | model.WaitFor), "waiting is the machine's own"
    assert_never(action)


async def _validate(work: Validate, context: ActionContext) -> Verdict | Failure:
    if isinstance(guard := work.node.state.validate, model.Script):
        from hyperchart._actions.process.scripts import validate_script

        return await validate_script(guard, work, context)
    outcome = await _call(work, context)
    assert not isinstance(outcome, ActionResult)
    return outcome


async def _call(work: Perform | Validate, context: ActionContext) -> Outcome:
    with without_callers_repository() if context.in_worktree else nullcontext():
        return await Call(work, context, callee_for(work, context)).outcome()
