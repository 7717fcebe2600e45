"""Signals: events from outside, which a run keeps until something takes them.

1. A signal arrives as a note, `SignalReceived`, wherever the run is. A later step takes it and names that
   note: the `ActionCompleted` of a waiter, or the `SignalTaken` of a container.
2. That step holds the payload too, so folding it needs no note.
3. A signal is kept until a step names it, whether or not that step still counts. So a revision that sets the
   step aside sets the signal aside with it, and none is taken twice.
"""

from collections.abc import Callable, Iterator

from msgspec import UNSET, Struct, UnsetType

from hyperchart._chart import model
from hyperchart._chart.schemas import describes_object, without_origin
from hyperchart._machine import facts
from hyperchart._machine.state import RunState
from hyperchart._values import Json


class AwaitedSignal(Struct, frozen=True, kw_only=True):
    """A signal that a state waits for."""

    path: str
    name: str
    key: str | None = None
    """The key that it must be sent with."""
    schema: Json = None
    """The JSON Schema that its payload must satisfy, if any."""
    expires_at: int | None = None
    """The state's deadline, in milliseconds since the epoch."""


class KeptSignal(Struct, frozen=True, kw_only=True):
    """A signal that has come, and that nothing has taken yet."""

    seq: int
    """The fact that holds it."""
    name: str
    key: str | None = None
    id: str | None = None
    at: int
    """When it was sent, in milliseconds since the epoch."""


class SignalLedger(Struct):
    """What the facts so far say of a run's signals."""

    kept: dict[int, facts.SignalReceived] = {}
    """By `seq`, oldest first."""
    uses: dict[str, dict[int, int]] = {}
    """By id: the `seq` of each signal that had it, with that of the step that took it, or 0."""

    def receive(self, signal: facts.SignalReceived) -> None:
        self.kept[signal.seq] = signal
        if signal.id is not None:
            self.uses.setdefault(signal.id, {})[signal.seq] = 0

    def take(self, seq: int, by: int) -> None:
        if (signal := self.kept.pop(seq, None)) and signal.id is not None:
            self.uses[signal.id][seq] = by

    def holder(self, id: str, is_void: Callable[[int], bool]) -> int | None:
        """The `seq` of the signal that has this id, unless that was set aside."""
        uses = reversed(self.uses.get(id, {}).items())
        return next((seq for seq, taken_by in uses if not (taken_by and is_void(taken_by))), None)

    def listed(self) -> Iterator[KeptSignal]:
        for each in self.kept.values():
            yield KeptSignal(seq=each.seq, name=each.name, key=each.key, id=each.id, at=each.sent_at)


def taken_by(fact: facts.Fact) -> int | None:
    """The `seq` of the signal that this fact takes, if it takes one."""
    return fact.signal if isinstance(fact, facts.ActionCompleted | facts.SignalTaken) else None


def awaited(run: RunState) -> Iterator[AwaitedSignal]:
    for frame in run.invocations.values() if run.program.signals and not (run.ended or run.fault) else ():
        if frame.invoked and frame.waits_for == "signal":
            for name in frame.node.signals:
                yield AwaitedSignal(
                    path=frame.path,
                    name=name,
                    key=frame.invoked.text,
                    schema=without_origin(frame.node.output_schema(name)),
                    expires_at=frame.deadline,
                )


def is_listened_for(run: RunState, name: str, key: str | None) -> bool:
    """Whether a waiter or a container could take such a signal now. This looks at every active state."""
    if any((each.name, each.key) == (name, key) for each in awaited(run)):
        return True
    containers = (frame.node for frame in run.frames.values() if frame.node.action is None)
    return key is None and any(name in node.signals for node in containers)


def payload_of(schema: model.Schema, given: Json | UnsetType) -> Json:
    """A signal that is sent with nothing has an empty object if its schema is of one, and else null."""
    if given is not UNSET:
        return given
    return {} if describes_object(schema) else None
