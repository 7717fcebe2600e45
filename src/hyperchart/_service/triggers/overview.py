"""Each trigger with its next time and its last outcomes. This loads no chart."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from hyperchart._errors import HyperchartError
from hyperchart._journal.trigger_log import Firing as Firing
from hyperchart._journal.trigger_log import TriggerLog
from hyperchart._runtime.engine import Engine, now
from hyperchart._service.triggers.definitions import read_trigger
from hyperchart._settings import Settings

if TYPE_CHECKING:
    from hyperchart._service.triggers.checking import Findings


class TriggerEntry(Struct, kw_only=True):
    """A trigger in a list. It never has the secret."""

    name: str
    kind: Literal["cron", "webhook"] | None = None
    """None if it cannot be read."""
    cron: str | None = None
    timezone: str | None = None
    webhook: str | None = None
    chart: str | None = None
    signal: str | None = None
    next_at: int | None = None
    next: str | None = None
    """The same time in ISO 8601, in the trigger's zone."""
    last_at: int | None = None
    errors: list[str] = []
    warnings: list[str] = []
    outcomes: list[Firing] = []
    """Newest first."""


def overview(
    engine: Engine, settings: Settings, findings: "Mapping[str, Findings] | None" = None
) -> list[TriggerEntry]:
    """`settings` may be newer than the engine's. `findings` are those of `check_triggers`."""
    log = engine.store.trigger_log()
    entries = [_entry(settings, name, log) for name in settings.triggers]
    for entry in entries:
        if findings and (found := findings.get(entry.name)):
            entry.errors, entry.warnings = entry.errors or found.errors, found.warnings
    return entries


def _entry(settings: Settings, name: str, log: TriggerLog) -> TriggerEntry:
    try:
        trigger = read_trigger(settings, name)
    except HyperchartError as error:
        entry = TriggerEntry(name=name, errors=[error.message])
    else:
        written = trigger.written
        entry = TriggerEntry(name=name, kind="webhook", webhook=written.webhook)
        entry.chart, entry.signal = written.chart, written.signal
        if schedule := trigger.schedule:
            entry.kind, entry.cron, entry.timezone = "cron", written.cron, written.timezone
            entry.next_at = next(schedule.after(now()), None)
            entry.next = None if entry.next_at is None else schedule.text(entry.next_at)
    entry.outcomes = log.last(name) if name.isprintable() else []
    entry.last_at = entry.outcomes[0].at if entry.outcomes else None
    return entry
