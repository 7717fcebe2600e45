"""Reading JSON. The standard library parses it; a second pass finds lines, and only when one is needed."""

import json
import re
from functools import cache
from pathlib import Path

from hyperchart import _limits
from hyperchart._chart.expression_scanner import OPEN
from hyperchart._loading import located
from hyperchart._loading.located import DocumentError, Located, Place
from hyperchart._values import Json, to_text

_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_TOKEN = re.compile(rf'{_STRING}|[\n{{}}\[\]]|[^\s{{}}\[\],:"]++')


def read_json(text: str, file: Path | str) -> Located:
    # Small lists take twenty times their text in memory, so they are counted before they are built.
    if _values(text) > _limits.DOCUMENT_VALUES < _values(re.sub(_STRING, "0", text)):
        raise located.too_large(file, 0)
    loose_spelling = False

    def fraction(spelling: str) -> float:
        nonlocal loose_spelling
        found = located.number(spelling, float)
        loose_spelling = loose_spelling or to_text(found) != spelling
        return found

    try:
        data = json.loads(
            text,
            object_pairs_hook=_mapping,
            parse_float=fraction,
            parse_constant=fraction,
            parse_int=lambda spelling: located.number(spelling, int),
        )
    except json.JSONDecodeError as error:
        problem = f"this is not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
        raise DocumentError("INVALID_JSON", file, error.lineno, problem, _fix(text, error.pos)) from None
    except (ValueError, RecursionError):
        _places(text, file)  # It meets the same fault, and knows the line.
        raise
    located.check_size(data, file)
    return Located(data, cache(lambda: _places(text, file)), loose_spelling, text)


def _values(text: str) -> int:
    """How many values the text holds, if none of its strings has a comma or bracket."""
    return text.count(",") + text.count("[") + text.count("{") - text.count("[]") - text.count("{}")


def _mapping(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("duplicate key")
    return found


def _fix(text: str, offset: int) -> str:
    before, rest = text[:offset].rstrip()[-1:], text[offset:].lstrip()
    if not text.strip():
        return "the file is empty"
    if rest.startswith("```"):
        return "remove the Markdown fence"
    if rest.startswith(("//", "/*", "#")):
        return "remove the comment, or write the file as YAML"
    if (before == "," and rest[:1] in ("}", "]")) or re.match(r",\s*[}\]]", rest):
        return "remove the comma before the closing bracket"
    return "check the commas, brackets and straight double quotes there"


def _places(text: str, file: Path | str) -> Place:
    """Walk text that is well formed up to its first duplicate key, bad number or excess of depth."""
    top: dict[str | int, Place] = {}
    open_: list[tuple[dict[str | int, Place], bool]] = [(top, False)]
    """The places in each container not yet closed, and whether it is a mapping."""
    line, line_start = 1, 0
    keyed: Place | None = None
    for match in _TOKEN.finditer(text):
        token = match[0]
        inner, is_mapping = open_[-1]
        if token == "\n":
            line, line_start = line + 1, match.end()
        elif token in "}]":
            open_.pop()
        elif is_mapping and keyed is None:
            if (key := json.loads(token)) in inner:
                raise located.duplicate_key(file, line, key, inner[key])
            keyed = inner[key] = Place(line)
        else:
            place, keyed = keyed or inner.setdefault(len(inner), Place(line)), None
            if token in "{[":
                if len(open_) > _limits.VALUE_DEPTH:
                    raise located.too_deep(file, line)
                place.inner = {}
                open_.append((place.inner, token == "{"))
            elif token[0] == '"':
                place.start = (line, match.start() - line_start + 1) if OPEN in token else None
            elif token[0] not in "tfn":
                place.spelling = token
                try:
                    located.number(token, int if token.lstrip("-").isdigit() else float)
                except ValueError:
                    raise located.bad_number("INVALID_JSON", file, line, token) from None
    return top[0]
