"""Reading the parts of a document one by one, collecting mistakes instead of raising them.

Every reading method gives None, or nothing, both for a part that is absent and for one that is wrong;
a wrong one is reported. A null counts as absent, so `transitions:` with nothing under it is fine.
"""

from collections.abc import Collection
from typing import NoReturn, TypeVar

from msgspec import Struct

from hyperchart import _limits
from hyperchart._chart.forms import ACTIONS, FORMS
from hyperchart._chart.hints import describe, nearest, quote, suggest
from hyperchart._chart.source import At, Diagnostic
from hyperchart._values import Json, to_text

Word = TypeVar("Word", bound=str)

LARGEST_INTEGER = 2**53 - 1
"""The largest that every JSON reader holds exactly."""

DIALECT = 2
"""How a document is read. In 1, which stored runs may have, a script's `args` and an agent's `model` are
taken as they are written, `${{ }}` and all."""


class LimitReachedError(Exception):
    """The rest of the document is not read. The reason is the last diagnostic."""


class Reading:
    """What is gathered while one document is read."""

    def __init__(self, dialect: int = DIALECT) -> None:
        self.dialect = dialect
        self.diagnostics: list[Diagnostic] = []
        self.states = 0
        self.schemas: dict[bytes, tuple[Json, str | None]] = {}
        """Each distinct schema with its fault. Equal ones become one object, and so share one validator."""
        self.made_text: list[At] = []
        """Where a number or boolean was taken as text."""


class Cursor(Struct, gc=False):
    """One part of a document."""

    raw: Json
    at: At
    reading: Reading
    code: str | None = None
    """The code for any mistake in or below this part, if it has one of its own."""

    def fault(self, code: str, problem: str, fix: str, before: str | None = None) -> None:
        """Report a mistake. `problem` continues a sentence whose subject is this part."""
        self._record(code, problem, fix, before)
        if len(self.reading.diagnostics) >= _limits.MISTAKES:
            problem = f"is where reading stopped, after {_limits.MISTAKES:,} mistakes"
            self.stop("TOO_MANY_MISTAKES", problem, "correct the mistakes listed, and check again")

    def stop(self, code: str, problem: str, fix: str) -> NoReturn:
        self._record(code, problem, fix)
        raise LimitReachedError

    def _record(self, code: str, problem: str, fix: str, before: str | None = None) -> None:
        path, subject = locate(self.at)
        message = f"{subject} {problem}"
        found = Diagnostic(code=code, message=message, fix=fix, path=path, at=self.at, before=before)
        self.reading.diagnostics.append(found)

    def wrong(self, wanted: str, fix: str = "") -> None:
        if not fix and isinstance(self.raw, str) and "${{" in self.raw:
            fix = f"this field cannot be a ref; write {wanted}"
        problem = f"must be {wanted}, not {describe(self.raw)}"
        self.fault(self.code or "INVALID_FIELD", problem, fix or f"write {wanted}")

    def child(self, key: str | int, code: str | None = None) -> "Cursor":
        return Cursor(self.raw[key], (*self.at, key), self.reading, code or self.code)

    def get(self, name: str, code: str | None = None) -> "Cursor":
        """An optional field of this mapping."""
        if (raw := self.raw.get(name)) is None:
            return _ABSENT
        return Cursor(raw, (*self.at, name), self.reading, code or self.code)

    def need(self, name: str, code: str | None = None) -> "Cursor":
        """A required field of this mapping."""
        if self.raw.get(name) is None:
            where = self.child(name) if name in self.raw else self
            problem, fix = ("is empty", "give it a value") if name in self.raw else (f"has no '{name}'", "")
            where.fault(code or self.code or "MISSING_FIELD", problem, fix or f"add the field '{name}'")
        return self.get(name, code)

    def form(self, name: str) -> "Cursor | None":
        """This part as a mapping with the fields of that form.

        A misspelt field is read as the one that was meant, so that it is not reported as missing too.
        """
        known = FORMS[name]
        if not isinstance(self.raw, dict):
            if self is not _ABSENT:
                self.wrong("a mapping", f"write a mapping; its fields are {', '.join(known)}")
            return None
        if self.raw.keys() <= known.keys():
            return self
        repaired = {key: value for key, value in self.raw.items() if key in known}
        for key, value in self.raw.items():
            if key not in known:
                meant = nearest(key, known)
                fix = f"did you mean '{meant}'?" if meant else _elsewhere(key, name)
                self.child(key).fault(self.code or "UNKNOWN_FIELD", "is not a known field", fix)
                if meant:
                    repaired.setdefault(meant, value)
        return Cursor(repaired, self.at, self.reading, self.code)

    def entries(self, code: str | None = None) -> "list[tuple[str, Cursor]]":
        """The entries of a mapping whose keys the author chooses."""
        if not isinstance(self.raw, dict):
            if self.raw is not None:
                self.wrong("a mapping", "write one 'name: value' for each entry")
            return []
        if "" in self.raw:
            self.child("").fault(code or self.code or "INVALID_FIELD", "has no name", "give it a name")
        return [(str(key), self.child(key, code)) for key in self.raw if key != ""]

    def elements(self) -> "list[Cursor]":
        if not isinstance(self.raw, list):
            if self.raw is not None:
                self.wrong("a list", "write a list, as in [first, second]")
            return []
        return [self.child(index) for index in range(len(self.raw))]

    def text(self) -> str | None:
        """Static text. A number or boolean counts, since YAML needs no quotes around `-n 5`."""
        if isinstance(self.raw, str):
            return self.raw
        if isinstance(self.raw, int | float):
            self.reading.made_text.append(self.at)
            return to_text(self.raw)
        if self is not _ABSENT:
            self.wrong("text", "put the text in quotes")
        return None

    def name(self) -> str | None:
        """Text that is not empty."""
        if self.raw == "":
            self.fault(self.code or "INVALID_FIELD", "is empty", "give it a value")
            return None
        return None if self is _ABSENT else self.text()

    def integer(self, least: int, most: int = LARGEST_INTEGER) -> int | None:
        raw = self.raw
        if raw is None:
            return None
        if not (type(raw) is int or (type(raw) is float and raw.is_integer())) or raw < least:
            self.wrong(f"a whole number, {least} or more")
        elif raw > most:
            self.wrong(f"a number up to {most:,}")
        else:
            return int(raw)
        return None

    def flag(self) -> bool:
        if self.raw is not None and not isinstance(self.raw, bool):
            self.wrong("true or false")
        return self.raw is True

    def choice(self, words: Collection[Word]) -> Word | None:
        if self.raw is None:
            return None
        for word in words:
            if word == self.raw:
                return word
        fix = suggest(self.raw if isinstance(self.raw, str) else "", words)
        self.fault(self.code or "INVALID_FIELD", f"cannot be {describe(self.raw)}", fix)
        return None


_ABSENT = Cursor(None, (), Reading())
"""Stands for every absent field. Nothing is ever reported on it."""


def locate(at: At) -> tuple[str, str]:
    """The path of the state that holds a part, and how a message names the part."""
    ids: list[str] = []
    owner = "the chart"
    while len(at) >= 2:
        if at[0] == "chart" and ids and at[1] in ("states", "actor_templates") and len(at) > 2:
            at = at[1:]
        if at[0] not in ("states", "actor_templates"):
            break
        ids.append(str(at[1]))
        owner = f"{'state' if at[0] == 'states' else 'actor template'} {'.'.join(ids)[-200:]!r}"
        at = at[2:]
    return ".".join(ids), f"{quote('.'.join(map(str, at)))} of {owner}" if at else owner


def _elsewhere(key: str, form: str) -> str:
    """The fix for a field that resembles none of its form's."""
    if form == "state" and any(key in ACTIONS[kind] for kind in ACTIONS if kind != "wait"):
        return "indent it under 'action'"
    if form in ACTIONS and key in FORMS["state"]:
        return "move it out of 'action', to the state"
    if form == "transition" and key in ("when", "cond", "condition", "guard"):
        return "name it 'if'"
    if form == "argument" and key in ("type", "enum", "items", "properties"):
        return "put it under 'schema'"
    return f"remove it; the fields here are {', '.join(FORMS[form])}"
