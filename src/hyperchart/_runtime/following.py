"""Watching a run that workers drive, for as long as this process would have driven it."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence

import msgspec

from hyperchart._journal.store import RunRecord
from hyperchart._machine import facts
from hyperchart._runtime import operations, placement
from hyperchart._runtime.engine import now, this_host
from hyperchart._runtime.run.blocked import blocked_reason
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._runtime.run.replay import load_run
from hyperchart._runtime.run.summary import Summary, summary_of

_POLL_S = 0.1
_QUIET_S = 2.0
"""How long a run may show no news before the reason is looked for."""

_log = logging.getLogger("hyperchart")


async def follow(
    leased: LeasedRun,
    *,
    saw: Callable[[Sequence[facts.Fact]], None],
    stays: Callable[[], bool],
    stopping: Callable[[], bool],
    leaving: Callable[[], bool],
) -> Summary:
    """Park the run for the workers, and keep its projection in step with what they write.

    `stays` says whether to go on watching a run that only waits. `stopping` stops the run, as cancelling
    does, and `leaving` leaves it to the workers.
    """
    engine, run_id = leased.engine, leased.run_id
    leased.park()
    told, ask_at = None, time.monotonic() + _QUIET_S
    try:
        while not stopping():
            if leaving():
                return await asyncio.to_thread(summary_of, engine, run_id)
            record, new = await asyncio.to_thread(_look, leased)
            if new:
                _catch_up(leased, new)
                saw(new)
                ask_at = time.monotonic() + _QUIET_S
            elif (summary := _at_rest(leased, record)) and not (summary.status == "waiting" and stays()):
                program = leased.run.program
                await asyncio.to_thread(
                    placement.deliver_if_here, engine, run_id, leased.history, program, this_host()
                )
                return summary
            elif summary is None and time.monotonic() > ask_at:
                fault = await asyncio.to_thread(blocked_reason, engine, record, leased.history, leased.run)
                if fault and fault.message != told:
                    _log.warning("warning: %s: %s", fault.code, fault.message)
                told, ask_at = fault and fault.message, time.monotonic() + _QUIET_S
            await asyncio.sleep(_POLL_S)
    except asyncio.CancelledError:
        await asyncio.to_thread(operations.stop, engine, run_id)
        raise
    return await asyncio.to_thread(operations.stop, engine, run_id)


def _look(leased: LeasedRun) -> tuple[RunRecord, list[facts.Fact]]:
    """The record first: if no fact follows it, it is as new as the projection."""
    store = leased.engine.store
    return store.record(leased.run_id), list(store.read(leased.run_id, after=leased.history.seq))


def _catch_up(leased: LeasedRun, new: list[facts.Fact]) -> None:
    if any(isinstance(fact, facts.Revised) for fact in new):
        leased.history, leased.run = load_run(leased.engine.store, leased.run_id, until=new[-1].seq)
        return
    for fact in new:
        if leased.history.counts(fact) and isinstance(fact, facts.Step):
            leased.run.apply(fact)
    leased.machine.effects.clear()


def _at_rest(leased: LeasedRun, record: RunRecord) -> Summary | None:
    if not record.parked or (record.wake_at is not None and record.wake_at <= now()):
        return None
    if record.summary is None:
        summary = summary_of(leased.engine, leased.run_id)
    else:
        summary = msgspec.convert(record.summary, Summary)
    return None if summary.status == "running" else summary
