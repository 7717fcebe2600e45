"""Settling the files of a gate on the machine that has them, which need not be the one that answers."""

import os
import time
from typing import NamedTuple

import msgspec
from msgspec import Struct

from hyperchart._errors import HyperchartError
from hyperchart._journal.base import this_driver
from hyperchart._machine import facts, gates
from hyperchart._runtime.engine import Engine, this_host
from hyperchart._runtime.run import inbox
from hyperchart._runtime.run.gate_files import ChangedFile, GateFiles, ReviewOutcome
from hyperchart._runtime.run.replay import load_run
from hyperchart._values import decode, encode_text

_POLL_S = 0.05
_TIMEOUT_S = 60


class _Elsewhere(NamedTuple):
    host: str | None
    """None if every worker has the working directory."""
    with_driver: bool = False
    """Whether the run's driver is there, and not just a worker."""


class _Reply(Struct, frozen=True):
    settled: ReviewOutcome | None = None
    refusal: facts.Fault | None = None


def apply_review(files: GateFiles, answer: gates.Answer) -> ReviewOutcome:
    """Raises if the answer would approve other bytes than the run goes on with."""
    if (there := _whereabouts(files)) is None:
        return files.apply_review(answer)
    if settled := _ask(files, there, answer):
        return settled
    if answer.unattended or answer.edits == "discard":
        return ReviewOutcome()  # Whatever reads an artifact gets its pin.
    raise HyperchartError(
        "HOST_GONE",
        f"gate {answer.gate} is still open, because the files that it follows are in {files.history.workdir} "
        f"on {there.host or files.history.host}, and no worker can compare them with their pins; answer from "
        "that machine, start a worker there, or use --edits discard to go on with what was pinned",
    )


def changes_here(files: GateFiles) -> list[ChangedFile] | None:
    """For asking a person before they answer. None if the files are on another machine."""
    return None if files.followed and _whereabouts(files) else files.changes()


def _whereabouts(files: GateFiles) -> _Elsewhere | None:
    """None if the files are on this machine. A folder here with the same path may be another copy."""
    engine, run_id, history = files.engine, files.run_id, files.history
    is_there = os.path.isdir(history.workdir)
    if engine.settings.store:
        from hyperchart._journal.postgres.cluster import ClusterStore
        from hyperchart._runtime import placement

        if placed := ClusterStore(engine.store).placement(run_id):
            here = placement.deliver_if_here(engine, run_id, history, files.run.program, this_host())
            return None if here else _Elsewhere(placed.host)
        if driver := engine.store.record(run_id).driver:
            host = driver.partition(" on ")[2]
            # Worktrees are in the driver's home, which need not be this one.
            shares = is_there and history.started.commit is None
            if driver != this_driver() and not (
                shares and (host == this_host() or engine.settings.shared_workdir)
            ):
                return _Elsewhere(host, with_driver=True)
    return None if is_there else _Elsewhere(history.host)


def _ask(files: GateFiles, there: _Elsewhere, answer: gates.Answer) -> ReviewOutcome | None:
    """None if nobody there could look."""
    store = files.engine.store
    if not files.engine.settings.store:
        return None
    from hyperchart._journal.postgres.cluster import ClusterStore
    from hyperchart._journal.postgres.reviews import Reviews

    def is_attended() -> bool:
        if there.with_driver and store.record(files.run_id).driver:
            return True
        hosts = ClusterStore(store).hosts(of_cluster=False)
        return there.host in hosts if there.host else bool(hosts)

    if not is_attended():
        return None
    reviews, deadline = Reviews(store), time.monotonic() + _TIMEOUT_S
    request = encode_text(msgspec.structs.replace(answer, output=msgspec.UNSET))
    name = reviews.ask(files.run_id, there.host, request, _TIMEOUT_S * 1000)
    try:
        if there.with_driver:
            inbox.post(store, files.run_id, inbox.Review(name))
        while (outcome := reviews.outcome(name)) is None:
            if time.monotonic() > deadline or not is_attended():
                return None
            time.sleep(_POLL_S)
    finally:
        reviews.remove(name)
    reply = msgspec.convert(decode(outcome), _Reply)
    if reply.refusal:
        raise HyperchartError(reply.refusal.code, reply.refusal.message)
    return reply.settled


def serve(engine: Engine, name: str, host: str) -> None:
    """Do what another machine has asked of this one, which the cluster knows as `host`."""
    from hyperchart._journal.postgres.reviews import Reviews

    reviews = Reviews(engine.store)
    if (taken := reviews.take(name)) is None:
        return
    run_id, request = taken
    try:
        reply = _Reply(_served(engine, run_id, msgspec.convert(decode(request), gates.Answer), host))
    except HyperchartError as error:
        reply = _Reply(refusal=facts.Fault(code=error.code, path="", message=f"on {host}: {error.message}"))
    reviews.reply(name, encode_text(reply))


def _served(engine: Engine, run_id: str, answer: gates.Answer, host: str) -> ReviewOutcome | None:
    from hyperchart._journal.postgres.cluster import ClusterStore
    from hyperchart._runtime import placement

    history, run = load_run(engine.store, run_id)
    if (frame := gates.asker(run, answer.gate)) is None:
        return ReviewOutcome()  # Posting the answer finds out what has closed the gate.
    if ClusterStore(engine.store).placement(run_id):
        here = placement.deliver_if_here(engine, run_id, history, run.program, host)
    else:
        here = os.path.isdir(history.workdir)
    return GateFiles(engine, run_id, history, run, frame).apply_review(answer) if here else None
