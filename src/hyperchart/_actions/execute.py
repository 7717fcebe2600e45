"""Running one action or guard.

A fault of the chart or of its code is an answer. Only the machine's own troubles are raised, such as a full
disk, so that the run stops and can be resumed.
"""

import asyncio
from collections.abc import Collection

from hyperchart._actions import artifacts, results
from hyperchart._actions.faults import ActionFault
from hyperchart._actions.functions import Call, guard_fault
from hyperchart._actions.preflight import preflight, source_key
from hyperchart._actions.scripts import perform_script, validate_script
from hyperchart._actions.secrets import masked
from hyperchart._actions.workplace import Workplace
from hyperchart._chart import model
from hyperchart._machine.effects import Claim, Failure, Perform, Validate, Verdict, Work
from hyperchart._machine.facts import Pinned

__all__ = ["perform", "preflight", "source_key", "validate"]


async def perform(work: Perform, place: Workplace) -> Claim | Failure:
    return masked(await _perform(work, place), place.settings, work.request.env)


async def validate(work: Validate, place: Workplace) -> Verdict | Failure:
    return masked(await _validate(work, place), place.settings, work.request.env)


async def _perform(work: Perform, place: Workplace) -> Claim | Failure:
    action = work.node.state.action
    try:
        if work.request.needs or work.request.artifacts:
            await _prepare(work, _needs_of(work), place)
        if isinstance(action, model.Function):
            outcome = await Call(work, place).outcome()
            assert not isinstance(outcome, Verdict)
            return await results.with_artifacts(outcome, work, place)
        if isinstance(action, model.Script):
            return await perform_script(action, work, place)
    except ActionFault as fault:
        return fault.failure
    assert isinstance(action, model.Agent), "gates and waits are the machine's own"
    from hyperchart._actions.agents import perform_agent

    return await perform_agent(work, place)


async def _validate(work: Validate, place: Workplace) -> Verdict | Failure:
    guard = work.node.state.validate
    assert guard is not None
    try:
        # The guard must judge the bytes that were claimed, even if it reads them by a path of its own.
        needs = {pinned.path: pinned for pinned in (*work.request.needs, *work.claim.artifacts.values())}
        if needs or work.request.artifacts:
            await _prepare(work, needs.values(), place)
        if isinstance(guard, model.Script):
            return await validate_script(guard, work, place)
        outcome = await Call(work, place).outcome()
        assert not isinstance(outcome, Claim)
        return outcome
    except ActionFault as fault:
        return (
            Verdict(False, fault.failure.message) if isinstance(guard, model.Script) else guard_fault(fault)
        )


def _needs_of(work: Perform) -> Collection[Pinned]:
    needs = {pinned.path: pinned for pinned in work.request.needs}
    if work.continues is not None or (work.again and isinstance(work.node.state.action, model.Agent)):
        # An agent that edits a file in place goes on from its own edits, which its conversation remembers.
        for path in work.request.artifacts.values():
            needs.pop(path, None)
    return needs.values()


async def _prepare(work: Work, needs: Collection[Pinned], place: Workplace) -> None:
    loop = asyncio.get_running_loop()

    def prepare() -> None:
        artifacts.make_room(work.request.artifacts.values(), place.workdir)
        for pinned in needs:
            if saved_as := artifacts.restore(pinned, place.workdir, place.files):
                loop.call_soon_threadsafe(place.channel.saved, pinned.path, saved_as)

    await asyncio.to_thread(prepare)
