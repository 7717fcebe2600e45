"""Sending a signal to a run, whoever holds it."""

import time
from contextlib import suppress

from msgspec import structs

from hyperchart._errors import HyperchartError, ignoring
from hyperchart._journal.store import InboxItem, Lease
from hyperchart._machine import facts
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.operations import NO_OPTIONS, Prepare, left_for_later
from hyperchart._runtime.run import inbox
from hyperchart._runtime.run.leased_run import LeasedRun, lease_run, merged_options
from hyperchart._runtime.run.replay import load_run
from hyperchart._runtime.run.signalling import Mailbox, Sent, require_storable
from hyperchart._runtime.run.summary import Summary, summary_of

_POLL_S = 0.01
_DRIVER_TIMEOUT_S = 5
"""How long a sender waits for a live driver to journal the signal. It is durable before that."""


def send(
    engine: Engine, run_id: str, sent: Sent, options: facts.RunOptions, prepare: Prepare
) -> LeasedRun | Summary:
    """Make the signal durable."""
    require_storable(sent.output)
    with ignoring("RUN_BUSY"), lease_run(engine, run_id) as lease:
        return _send_here(_caught_up(engine, lease), sent, options, prepare)
    if (queued := _queue(engine, run_id, sent, options)) is None:
        return summary_of(engine, run_id)
    deadline = time.monotonic() + _DRIVER_TIMEOUT_S
    while time.monotonic() < deadline:
        time.sleep(_POLL_S)
        if inbox.is_taken(engine.store, run_id, queued) and not left_for_later(engine, run_id):
            break
        with ignoring("RUN_BUSY"), lease_run(engine, run_id) as lease:
            return _go_on(_caught_up(engine, lease), prepare)
    summary = summary_of(engine, run_id)
    if summary.status == "stopped":
        return summary
    # As it was when its driver took the signal. The sender's exit status must not depend on a race.
    return structs.replace(summary, status="running", output=None, error=None, notify=None)


def _queue(engine: Engine, run_id: str, sent: Sent, options: facts.RunOptions) -> InboxItem | None:
    """For a run that another process holds. None if the journal has the signal already."""
    store = engine.store
    unread = store.unread(run_id)
    mailbox = Mailbox(store, run_id, unread, *load_run(store, run_id))
    if mailbox.is_journaled(sent):
        return None
    if queued := mailbox.queued(sent):
        return queued
    command = mailbox.checked(sent)
    if options != NO_OPTIONS:  # First, so that they hold for what follows the signal.
        inbox.post(store, run_id, inbox.Configure(options))
    return mailbox.post(sent, command)


def _caught_up(engine: Engine, lease: Lease) -> LeasedRun:
    leased = LeasedRun.load(engine, lease)
    leased.take_commands()
    leased.commit()
    return leased


def _send_here(
    leased: LeasedRun, sent: Sent, options: facts.RunOptions, prepare: Prepare
) -> LeasedRun | Summary:
    mailbox = Mailbox(leased.engine.store, leased.run_id, [], leased.history, leased.run)
    command = None if mailbox.is_journaled(sent) else mailbox.checked(sent)
    # A repeat does nothing, but for the work that its first sender left by being killed.
    if command is None and leased.summary().status != "running":
        return leased.park()
    if prepare and not leased.history.stopped:
        prepare(leased)
    if command:
        mailbox.post(sent, command)
    leased.configure(merged_options(leased.history.options, options))
    leased.take_commands()
    leased.commit()
    return leased.park() if leased.history.stopped else leased


def _go_on(leased: LeasedRun, prepare: Prepare) -> LeasedRun | Summary:
    """Take up a run whose holder has let go since the signal was queued. Nothing can refuse that now."""
    if leased.summary().status == "running":
        with suppress(HyperchartError):  # Then it is left due, for a process that can drive it.
            if prepare:
                prepare(leased)
            return leased
    return leased.park()
