"""Asking a run's gates on the terminal, while the run goes on and others may answer them too."""

import asyncio
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import TypeVar, get_args

from msgspec import UNSET, UnsetType

from hyperchart._chart.schemas import branches
from hyperchart._cli import console, formatting
from hyperchart._cli.arguments import fields_of, kinds_of, typed_value
from hyperchart._errors import HyperchartError
from hyperchart._machine import gates
from hyperchart._service.foreground import Foreground
from hyperchart._service.waiting import wait_at_most
from hyperchart._values import Json, safe, to_text

_POLL_S = 0.1
_LONGEST_LINE = 4095
"""What Linux lets a terminal's line hold. It drops the rest without a word."""
_ABOUT_FILES = ("ARTIFACT_CHANGED", "INVALID_ARTIFACT", "MISSING_ARTIFACT", "HOST_GONE")
"""The refusals after which another choice of edits, or the same one once more, may pass."""

Choice = TypeVar("Choice", bound=str)


class _Later(Exception):
    """The person wants no more questions."""


class _Closed(Exception):
    """The gate was answered elsewhere, or timed out."""


class Asker:
    def __init__(self, run: Foreground, aside: Callable[[], AbstractContextManager[None]]) -> None:
        """`aside` frees the terminal for a question."""
        self._run, self._aside = run, aside
        self._answered: set[int] = set()
        self._asking = False
        """Whether some of a question has been shown since the last line was read."""

    async def keep_asking(self) -> None:
        """Until the person leaves a gate for later, or the run waits only for signals."""
        with suppress(_Later):
            while True:
                await asyncio.sleep(_POLL_S)
                if self._run.awaits_only_signals():
                    return
                if gate := self._next():
                    with self._aside():
                        await self._ask(gate)

    def _next(self) -> gates.Gate | None:
        return next((gate for gate in self._run.questions() if gate.seq_id not in self._answered), None)

    async def _ask(self, gate: gates.Gate) -> None:
        self._asking = False
        self._answered.add(gate.seq_id)
        self._say("", formatting.hanging(f"gate {gate.seq_id} at {gate.path}: ", gate.prompt, 2))
        if gate.expires_at is not None:
            self._say(f"  open until {formatting.until(gate.expires_at)}")
        while True:
            try:
                event = await self._choice(gate, gate.events)
                await self._answer(gate, event, await self._output(gate, event))
            except _Closed:
                return console.note("", f"gate {gate.seq_id} was answered elsewhere, or has closed")
            except HyperchartError as error:
                self._say(f"  {error.message}")
                if error.code == "INVALID_ANSWER":
                    continue
            return None

    async def _answer(self, gate: gates.Gate, event: str, output: Json | UnsetType) -> None:
        """If files under review have changed, ask what to do with them, until that can be done."""
        edits = None
        while True:
            try:
                self._run.driver.respond(gate.seq_id, event, output, edits=edits)
                return
            except HyperchartError as error:
                if error.code not in _ABOUT_FILES:
                    raise
                self._say(f"  {error.message}")
            edits = await self._choice(gate, get_args(gates.Edits))

    async def _choice(self, gate: gates.Gate, among: Sequence[Choice]) -> Choice:
        choices = {str(number): event for number, event in enumerate(among, 1)}
        menu = "  ".join(f"{number}) {event}" for number, event in choices.items())
        while typed := (await self._line(gate, f"  {menu}  (Enter for later): ")).strip():
            alike = [event for event in among if event.casefold() == typed.casefold()]
            alike = [event for event in alike if event == typed] or alike
            if event := alike[0] if len(alike) == 1 else choices.get(typed):
                return event
            self._say(f"  {typed!r} is none of these; type a number or a name")
        raise _Later

    async def _output(self, gate: gates.Gate, event: str) -> Json | UnsetType:
        if (schema := gate.reply_schema) is None or not self._run.takes_output(gate, event):
            return UNSET
        if not (fields := fields_of(schema)):
            kinds = kinds_of(schema, schema)
            typed = await self._line(gate, f"  output ({' or '.join(sorted(kinds)) or 'text'}): ")
            return typed_value(typed, kinds) if typed or "string" in kinds else UNSET
        required = {name for part in branches(schema, schema) for name in part.get("required", ())}
        output = {}
        for name, field in fields.items():
            kinds = kinds_of(field, schema)
            typed = await self._line(gate, f"  {name} ({_hint(field, schema, kinds)}): ")
            if typed or (name in required and "string" in kinds):
                output[name] = typed_value(typed, kinds)
        return output

    def _say(self, *lines: str) -> None:
        """Begin a question, or go on with it. What was typed before it began does not answer it."""
        if not self._asking:
            console.discard_typed()
            self._asking = True
        console.note(*lines)

    async def _line(self, gate: gates.Gate, prompt: str) -> str:
        loop, typed = asyncio.get_running_loop(), asyncio.Event()
        terminal = console.stdin()
        self._say()
        sys.stderr.write(safe(prompt))
        loop.add_reader(terminal, typed.set)
        try:
            while not (typed.is_set() and console.in_front(terminal)):
                if not self._run.is_open(gate):
                    raise _Closed
                if typed.is_set():  # After Ctrl-Z and `bg`, what is typed is the shell's.
                    await asyncio.sleep(_POLL_S)
                    typed.clear()
                await wait_at_most(_POLL_S, typed)
            line = os.read(terminal, 2 * _LONGEST_LINE)
        except OSError:
            line = b""  # The terminal has gone.
        finally:
            loop.remove_reader(terminal)
            self._asking = False
        if not line:
            console.note("")
            raise _Later
        if len(line) > _LONGEST_LINE:
            why = "the terminal cut that line short; give long text to `hyperchart respond --output-json`"
            raise HyperchartError("INVALID_ANSWER", why)
        return os.fsdecode(line).rstrip("\r\n")


def _hint(field: Json, root: Json, kinds: set[str]) -> str:
    notes = field if isinstance(field, dict) else {}
    choices = [to_text(value) for part in branches(field, root) for value in part.get("enum", ())]
    parts = [notes.get("description"), " or ".join(choices or sorted(kinds))]
    if "default" in notes:
        parts.append(f"Enter for {to_text(notes['default'])}")
    return formatting.clip("; ".join(str(part) for part in parts if part) or "text", 200)
