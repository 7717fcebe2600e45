"""What the YAML and JSON readers share: data with its lines, their error, and the limits on size."""

import json
import math
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from hyperchart import _limits
from hyperchart._chart.hints import quote
from hyperchart._chart.source import At, Diagnostic
from hyperchart._errors import HyperchartError
from hyperchart._values import Json

_DIGITS = 3_000
"""Even in hexadecimal, a number this long can still be turned back into text."""


class DocumentError(HyperchartError):
    """A file does not hold the data that it should. `line` is 0 if no one line is at fault."""

    def __init__(self, code: str, file: Path | str, line: int, problem: str, fix: str) -> None:
        super().__init__(code, f"{file}{f':{line}' if line else ''}: {problem}; {fix}")
        self.diagnostic = Diagnostic(code=code, message=problem, fix=fix, file=str(file), line=line)


class Place(Struct, gc=False):
    """Where a value was written; for an entry of a mapping, where its key was."""

    line: int
    inner: "dict[str | int, Place] | None" = None
    spelling: str | None = None
    """The characters of a number or boolean."""
    start: tuple[int, int] | None = None
    """The line and column, from 1, at which a string with an expression in it begins."""

    def nearest(self, at: At) -> "Place":
        """Of that part, or else of the nearest part around it."""
        place = self
        for key in at:
            if place.inner is None or key not in place.inner:
                break
            place = place.inner[key]
        return place


class Located(Struct, frozen=True):
    data: Json
    places: Callable[[], Place]
    """The lines are only needed for a diagnostic, so a reader may put off finding them."""
    loose_spelling: bool
    """Whether some number or boolean prints differently from how it was written, as `3.10` does."""
    text: str
    warnings: tuple[Diagnostic, ...] = ()


def number(text: str, convert: Callable[[str], float]) -> float:
    """Raises `ValueError` for a number that could not be stored and read back."""
    if len(text) > _DIGITS or (isinstance(found := convert(text), float) and not math.isfinite(found)):
        raise ValueError(text)
    return found


def bad_number(code: str, file: Path | str, line: int, text: str) -> DocumentError:
    problem = f"{quote(text)} is read as a number, and JSON cannot hold it"
    return DocumentError(code, file, line, problem, "put it in quotes if it is text")


def duplicate_key(file: Path | str, line: int, key: str, first: Place) -> DocumentError:
    problem = f"the key {quote(key)} is already on line {first.line}"
    return DocumentError("DUPLICATE_KEY", file, line, problem, "rename or remove one of the two")


def too_deep(file: Path | str, line: int) -> DocumentError:
    problem = f"lists and mappings are nested more than {_limits.VALUE_DEPTH} levels deep"
    return DocumentError("DOCUMENT_TOO_LARGE", file, line, problem, "flatten them")


def too_large(file: Path | str, line: int, amount: str = "") -> DocumentError:
    amount = amount or f"{_limits.DOCUMENT_VALUES:,} values"
    problem = f"the document holds more than {amount}, counting every use of an alias or sub-chart"
    fix = "keep bulk data in a file of its own, and let an action read it"
    return DocumentError("DOCUMENT_TOO_LARGE", file, line, problem, fix)


def check_size(data: Json, file: Path | str) -> None:
    """Refuse data that is past a limit once its shared parts are written out, without writing them out."""
    sizes: dict[int, tuple[int, int, int]] = {}

    def measure(value: list[Json] | dict[str, Json], depth: int) -> tuple[int, int, int]:
        """Its count of values, its count of characters, and its height."""
        if (known := sizes.get(id(value))) is None:
            if depth >= _limits.VALUE_DEPTH:
                raise too_deep(file, 0)
            values, characters, height = len(value), 0, 0
            if isinstance(value, dict):
                characters = sum(map(len, value))
            for item in value.values() if isinstance(value, dict) else value:
                if isinstance(item, str):
                    characters += len(item)
                elif isinstance(item, list | dict):
                    inner = measure(item, depth + 1)
                    values, characters, height = (
                        values + inner[0],
                        characters + inner[1],
                        max(height, inner[2]),
                    )
                elif isinstance(item, int):
                    characters += item.bit_length() // 4
            known = sizes[id(value)] = values, characters, height + 1
        if depth + known[2] > _limits.VALUE_DEPTH:
            raise too_deep(file, 0)
        return known

    values, characters, _ = measure(data, 0) if isinstance(data, list | dict) else (0, 0, 0)
    if values > _limits.DOCUMENT_VALUES:
        raise too_large(file, 0)
    if characters > _limits.DOCUMENT_BYTES:
        raise too_large(file, 0, f"{_limits.DOCUMENT_BYTES // _limits.MIB} MiB of text")


def expand(data: Json, file: Path | str) -> Json:
    """A copy in which no list or mapping is used twice."""
    check_size(data, file)
    return json.loads(json.dumps(data, ensure_ascii=False))
