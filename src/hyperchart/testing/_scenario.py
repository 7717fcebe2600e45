"""A scenario: the arguments, replies and verdicts that a dry run is given, and the checks on them."""

from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TypeVar

from msgspec import UNSET, Struct, UnsetType

from hyperchart import _limits
from hyperchart._chart import model
from hyperchart._chart.hints import describe, quote, suggest
from hyperchart._chart.instants import EXAMPLE, instant_of
from hyperchart._chart.source import At
from hyperchart._errors import HyperchartError
from hyperchart._loading.documents import read_written
from hyperchart._values import Json


class Reply(Struct, frozen=True, omit_defaults=True):
    event: str | None = None
    """None leaves the choice to the steering."""
    output: Json | UnsetType = UNSET
    duration_ms: int = 0
    when: str | None = None
    message: str | None = None
    """Why it failed, if the event is FAILED."""
    permanent: bool = False
    """Whether that failure skips the state's backoff."""
    make_output: bool = False


class Ruling(Struct, frozen=True, omit_defaults=True):
    ok: bool
    reason: str | None = None
    duration_ms: int = 0
    when: str | None = None


class Sending(Struct, frozen=True, omit_defaults=True):
    """A signal that comes at some time, wherever the run is then."""

    name: str
    output: Json | UnsetType = UNSET
    key: str | None = None
    at_ms: int = 0
    make_output: bool = False
    """Whether the payload was made up, so that only its schema judges it."""


Entry = TypeVar("Entry", Reply, Ruling)


class Scenario(Struct, frozen=True):
    args: dict[str, Json] | None = None
    """None if they are to be made up."""
    replies: dict[str, list[Reply]] = {}
    guards: dict[str, list[Ruling]] = {}
    start: int | None = None
    """When the run begins, in milliseconds since the epoch. None for now."""
    signals: tuple[Sending, ...] = ()


_REPLY = {"event": str, "output": object, "duration_ms": int, "when": str, "message": str}
_REPLY |= {"permanent": bool, "make_output": bool}
_RULING = {"ok": bool, "reason": str, "duration_ms": int, "when": str}
_SENDING = {"name": str, "output": object, "key": object, "at_ms": int, "make_output": bool}
_WORDS = {str: "text", bool: "true or false", dict: "a mapping", list: "a list"}


def read_scenario(file: Path) -> Scenario:
    written = read_written(file)
    return parse_scenario(written.data, lambda at: f"{file}:{written.places().nearest(at).line}: ")


def parse_scenario(data: Json, where: Callable[[At], str] = lambda at: "") -> Scenario:
    parser = _Parser(where)
    known: dict[str, type] = {"args": dict, "replies": dict, "guards": dict, "start": str, "signals": list}
    fields = parser.fields({} if data is None else data, (), known)
    return Scenario(
        fields.get("args", {}),
        _table(fields, "replies", parser.reply),
        _table(fields, "guards", parser.ruling),
        parser.start(fields["start"]) if "start" in fields else None,
        tuple(parser.sending(each, ("signals", n)) for n, each in enumerate(fields.get("signals", ()))),
    )


def _table(fields: dict[str, Json], name: str, read: Callable[[Json, At], Entry]) -> dict[str, list[Entry]]:
    """Each state has one entry, or a list of them."""
    table = {}
    for key, written in fields.get(name, {}).items():
        if isinstance(written, list):
            table[key] = [read(entry, (name, key, index)) for index, entry in enumerate(written)]
        else:
            table[key] = [read(written, (name, key))]
    return table


class _Parser:
    def __init__(self, where: Callable[[At], str]) -> None:
        self._where = where

    def refuse(self, at: At, problem: str) -> NoReturn:
        name = "".join(f"[{key!r}]" if depth else str(key) for depth, key in enumerate(at)) or "the scenario"
        raise HyperchartError("INVALID_SCENARIO", f"{self._where(at)}{name} {problem}")

    def fields(self, data: Json, at: At, form: dict[str, type]) -> dict[str, Json]:
        """The fields that are set. Null means absent, except as an output."""
        if not isinstance(data, dict):
            self.refuse(at, f"is {describe(data)}; write a mapping with any of: {', '.join(form)}")
        fields = {}
        for name, value in data.items():
            if (kind := form.get(name)) is None:
                self.refuse((*at, name), f"is no field of a scenario; {suggest(name, form)}")
            if value is None and kind is not object:
                continue
            if kind is int:
                value = self.duration(value, (*at, name))
            elif not isinstance(value, kind):
                self.refuse((*at, name), f"is {describe(value)}; write {_WORDS[kind]}")
            fields[name] = value
        return fields

    def duration(self, value: Json, at: At) -> int:
        if type(value) not in (int, float) or not 0 <= value <= _limits.DELAY_MS or value != int(value):
            self.refuse(at, f"is {describe(value)}; write whole milliseconds, from 0 to {_limits.DELAY_MS}")
        return int(value)

    def start(self, text: str) -> int:
        try:
            return instant_of(text)
        except ValueError as error:
            self.refuse(("start",), f"{error}; write a time such as {EXAMPLE}")

    def reply(self, data: Json, at: At) -> Reply:
        if isinstance(data, str):
            return Reply(data, make_output=True)
        reply = Reply(**self.fields(data, at, _REPLY))
        if reply.event != model.FAILED and (reply.message is not None or reply.permanent):
            event = quote(reply.event) if reply.event else "not given"
            self.refuse(at, f"describes a failure, but its event is {event}; write 'event: FAILED'")
        return reply

    def sending(self, data: Json, at: At) -> Sending:
        fields = {"name": data} if isinstance(data, str) else self.fields(data, at, _SENDING)
        if "name" not in fields:
            self.refuse(at, "names no signal; add 'name'")
        if type(key := fields.pop("key", None)) not in (str, int, type(None)):
            self.refuse((*at, "key"), f"is {describe(key)}; write text")
        return Sending(**fields, key=None if key is None else str(key))

    def ruling(self, data: Json, at: At) -> Ruling:
        if isinstance(data, bool):
            return Ruling(data)
        if "ok" not in (fields := self.fields(data, at, _RULING)):
            self.refuse(at, "gives no verdict; add 'ok: true' or 'ok: false'")
        return Ruling(**fields)
