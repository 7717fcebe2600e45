"""Running one action or guard.

A fault of the chart or of its code is an answer. Only the machine's own troubles are raised, such as a full
disk, so that the run stops and can be resumed.
"""

from contextlib import nullcontext
from functools import partial
from typing import assert_never

from hyperchart._actions import caching, results
from hyperchart._actions.context import ActionContext
from hyperchart._actions.faults import ActionFault
from hyperchart._actions.files.preparation import with_files
from hyperchart._actions.functions.call import Call, Outcome, guard_fault
from hyperchart._actions.git_variables import without_callers_repository
from hyperchart._actions.preflight import preflight, source_key
from hyperchart._actions.process.scripts import perform_script, validate_script
from hyperchart._actions.secrets import masked
from hyperchart._chart import model
from hyperchart._machine.effects import ActionResult, Failure, Perform, Validate, Verdict

__all__ = ["perform", "preflight", "source_key", "validate"]


async def perform(work: Perform, context: ActionContext) -> ActionResult | Failure:
    try:
        action = partial(_perform, work, context)
        outcome = await (caching.perform if work.cache else with_files)(work, context, action)
    except ActionFault as fault:
        outcome = fault.failure
    return masked(outcome, context.settings, work.request.env)


async def validate(work: Validate, context: ActionContext) -> Verdict | Failure:
    try:
        outcome = await with_files(work, context, partial(_validate, work, context))
    except ActionFault as fault:
        is_script = isinstance(work.node.state.validate, model.Script)
        outcome = Verdict(False, fault.failure.message) if is_script else guard_fault(fault)
    return masked(outcome, context.settings, work.request.env)


async def _perform(work: Perform, context: ActionContext) -> ActionResult | Failure:
    action = work.node.state.action
    if isinstance(action, model.Function):
        outcome = await _call(work, context)
        assert not isinstance(outcome, Verdict)
        return await results.with_artifacts(outcome, work, context)
    if isinstance(action, model.Script):
        return await perform_script(action, work, context)
    if isinstance(action, model.Agent):
        from hyperchart._actions.agents import dispatch

        return await dispatch.perform(work, context)
    assert not isinstance(action, model.User | model.Wait), "gates and waits are the machine's own"
    assert_never(action)


async def _validate(work: Validate, context: ActionContext) -> Verdict | Failure:
    if isinstance(guard := work.node.state.validate, model.Script):
        return await validate_script(guard, work, context)
    outcome = await _call(work, context)
    assert not isinstance(outcome, ActionResult)
    return outcome


async def _call(work: Perform | Validate, context: ActionContext) -> Outcome:
    with without_callers_repository() if context.in_worktree else nullcontext():
        return await Call(work, context).outcome()
