"""A chart document with where it was written, and the mistakes found in it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from hyperchart import _limits
from hyperchart._errors import HyperchartError
from hyperchart._values import Json

At: TypeAlias = tuple[str | int, ...]
"""The keys that lead from a document's root to one of its parts."""


class Position(NamedTuple):
    file: str
    line: int
    column: int | None = None
    """Known only for one character of a text."""


def place_in_text(before: str) -> str:
    """How a message names the character of a field's text that follows `before`."""
    lines = before.split("\n")
    return f"line {len(lines)}, column {len(lines[-1]) + 1} of its text"


class Diagnostic(Struct, frozen=True, kw_only=True):
    """One mistake in a chart: where, what, a witness and a way out."""

    code: str
    message: str
    fix: str = ""
    witness: str = ""
    """A route that shows the mistake, such as `draft --TRIVIAL--> publish`."""
    severity: Literal["error", "warning"] = "error"
    path: str = ""
    """The state it concerns; empty for the chart as a whole."""
    at: At = ()
    file: str = ""
    line: int = 0
    before: str | None = None
    """For a mistake at one character of a text, what comes before it. `check` makes a line of this."""

    def as_data(self) -> dict[str, Json]:
        """As `check --json` prints it."""
        names = ("code", "severity", "path", "message", "file", "line", "witness", "fix")
        return {name: getattr(self, name) for name in names}

    def __str__(self) -> str:
        where = f"{self.file}:{self.line}: " if self.line else f"{self.file}: " if self.file else ""
        lines = [f"{where}{'warning: ' if self.severity == 'warning' else ''}{self.code}: {self.message}"]
        if self.witness:
            lines.append(f"  route: {self.witness}")
        if self.fix:
            lines.append(f"  fix: {self.fix}")
        return "\n".join(lines)


class ChartError(HyperchartError):
    """A chart cannot be built, read or run as it is written."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__("INVALID_CHART", "\n".join(map(str, diagnostics)))
        self.diagnostics = tuple(diagnostics)


class Source(Struct, frozen=True, kw_only=True):
    """What both ways of writing a chart produce."""

    document: Json
    """The chart document, with the documents of its sub-charts written in."""
    directory: Path
    """The absolute folder that relative modules and agent definitions are found from."""
    file: Path | None = None
    """The absolute path that the chart can be loaded from again, if there is one."""
    variable: str | None = None
    """The name that a Python file binds the chart to."""
    locate: Callable[[At, str | None], Position] | None = None
    """Answers `position`, if the chart was written down anywhere."""
    diagnostics: tuple[Diagnostic, ...] = ()
    """Mistakes that the document itself cannot show, such as a lambda used as a function."""

    def position(self, at: At, before: str | None = None) -> Position:
        """Where that part was written, or else the nearest part around it.

        With `before`, it is where the character is that follows this beginning of the part's text, if known.
        """
        return self.locate(at, before) if self.locate else Position(str(self.file or ""), 0)


def capped(found: list[Diagnostic]) -> list[Diagnostic]:
    """All of them, or as many errors as are reported and one that says that there are more."""
    errors = [each for each in found if each.severity == "error"]
    if len(errors) <= _limits.MISTAKES:
        return found
    last = replace(
        errors[_limits.MISTAKES],
        code="TOO_MANY_MISTAKES",
        message=f"this is where the list stops, after {_limits.MISTAKES:,} mistakes",
        fix="correct the mistakes listed, and check again",
        witness="",
    )
    return [*errors[: _limits.MISTAKES], last]
