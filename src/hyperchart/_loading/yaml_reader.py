"""Reading YAML into JSON data, by the 1.2 core schema.

A parser gives events, and the values are built here, because the libraries' own loaders also
make dates, sets and non-text keys, expand nothing within a limit, and forget lines.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from hyperchart import _limits
from hyperchart._chart.expression_scanner import OPEN
from hyperchart._chart.hints import quote
from hyperchart._chart.source import Diagnostic
from hyperchart._loading import located, yaml_fast
from hyperchart._loading.located import DocumentError, Located, Place
from hyperchart._values import Json, to_text

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]++)|(?P<based>0o[0-7]++|0x[0-9a-fA-F]++)"
    r"|(?P<float>[-+]?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]++)?)"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)"
)
_TIGHT_COMMENT = re.compile(r"(?<![ \t])[ \t]++#\S")
_CORE = "tag:yaml.org,2002:"
_TAGS: dict[str, tuple[type, ...]] = {
    "!": (str, list, dict),
    f"{_CORE}str": (str,),
    f"{_CORE}int": (int,),
    f"{_CORE}float": (int, float),
    f"{_CORE}bool": (bool,),
    f"{_CORE}null": (type(None),),
    f"{_CORE}seq": (list,),
    f"{_CORE}map": (dict,),
}


def read_yaml(text: str, file: Path | str) -> Located:
    yaml_fast.check_count(text, file)
    with suppress(yaml_fast.Unsupported):
        return _build(yaml_fast.parse(text), text, file)
    from hyperchart._loading import yaml_syntax

    return _build(yaml_syntax.parse(text, file), text, file)


def _build(stream: Iterator[Any], text: str, file: Path | str) -> Located:
    builder = _Builder(stream, text, file)
    data, place = builder.document()
    if builder.aliased:
        data = located.expand(data, file)
    return Located(data, lambda: place, builder.loose_spelling, text, tuple(builder.warnings))


class _Builder:
    """Makes data from events. An alias shares its anchor's data, so building costs no more than the text."""

    def __init__(self, stream: Iterator[Any], text: str, file: Path | str) -> None:
        self.stream = stream
        self.file = file
        self.anchors: dict[str, tuple[Json, Place]] = {}
        self.values = 0
        self.aliased = False
        self.loose_spelling = False
        self.warnings: list[Diagnostic] = []
        self.lines = re.split(r"\r\n?|\n", text) if _TIGHT_COMMENT.search(text) else []
        """Only if some comment may have been meant as text."""

    def error(self, line: int, problem: str, fix: str) -> DocumentError:
        return DocumentError("INVALID_YAML", self.file, line, problem, fix)

    def document(self) -> tuple[Json, Place]:
        """The one document of the stream. Empty ones, as a stray `---` makes, do not count."""
        found = None, Place(1)
        for event in self.stream:
            if type(event).__name__ == "DocumentStartEvent":
                data, place = self.node(next(self.stream), 0)
                if data is not None:
                    if found[0] is not None:
                        line = event.start_mark.line + 1
                        raise self.error(line, "a second document starts here", "keep one in each file")
                    found = data, place
        return found

    def node(self, event: Any, depth: int) -> tuple[Json, Place]:
        place = Place(event.start_mark.line + 1)
        kind = type(event).__name__  # Each parser has classes of its own, with the same names.
        data: Json
        if kind == "AliasEvent":
            if event.anchor not in self.anchors:
                problem = f"the alias {quote(f'*{event.anchor}')} follows no complete anchor of that name"
                raise self.error(
                    place.line, problem, "define the anchor first, or quote text that starts with *"
                )
            self.aliased = True
            data, original = self.anchors[event.anchor]
            return data, Place(place.line, original.inner, original.spelling, original.start)
        if kind == "ScalarEvent":
            data = self.scalar(event, place)
        elif depth >= _limits.VALUE_DEPTH:
            raise located.too_deep(self.file, place.line)
        else:
            place.inner = {}
            read = self.mapping if kind == "MappingStartEvent" else self.sequence
            data = read(place.inner, depth + 1)
        if (tag := event.tag) is not None and type(data) not in _TAGS.get(tag, ()):
            problem = f"the tag {quote(tag.replace(_CORE, '!!'))} cannot be used here"
            raise self.error(place.line, problem, "remove it, or quote text that starts with !")
        if event.anchor is not None:
            self.anchors[event.anchor] = data, place
        return data, place

    def count(self, values: int, line: int) -> None:
        self.values += values
        if self.values > _limits.DOCUMENT_VALUES:
            raise located.too_large(self.file, line)

    def scalar(self, event: Any, place: Place) -> Json:
        text: str = event.value
        if OPEN in text:
            place.start = place.line, event.start_mark.column + 1
        if self.lines and text and not event.style:
            self.check_comment(text, event.end_mark)
        if event.style if event.tag is None else str in _TAGS.get(event.tag, (str,)):
            return text
        data: Json
        if text in _WORDS:
            if (data := _WORDS[text]) is None:
                return None
        elif match := _NUMBER.fullmatch(text):
            try:
                convert = {"decimal": int, "based": lambda digits: int(digits, 0)}.get(
                    match.lastgroup or "", float
                )
                data = located.number(text, convert)
            except ValueError:
                raise located.bad_number("INVALID_YAML", self.file, place.line, text) from None
        else:
            return text
        place.spelling = text
        self.loose_spelling = self.loose_spelling or to_text(data) != text
        return data

    def check_comment(self, text: str, end: Any) -> None:
        """In `Merge PR #${{ item() }}`, the value is `Merge PR`."""
        rest = self.lines[end.line][end.column :]
        if len(self.warnings) < _limits.MISTAKES and _TIGHT_COMMENT.match(rest) and OPEN in rest:
            comment = quote(rest.strip())
            warning = Diagnostic(
                code="EXPRESSION_IN_COMMENT",
                severity="warning",
                message=f"the value is only {quote(text)}, because YAML takes {comment} for a comment",
                fix="put the whole value in quotes; if it is a comment, put a space after the #",
                file=str(self.file),
                line=end.line + 1,
            )
            self.warnings.append(warning)

    def sequence(self, places: dict[str | int, Place], depth: int) -> list[Json]:
        items: list[Json] = []
        while type(event := next(self.stream)).__name__ != "SequenceEndEvent":
            item, place = self.node(event, depth)
            self.count(1, place.line)
            places[len(items)] = place
            items.append(item)
        return items

    def mapping(self, places: dict[str | int, Place], depth: int) -> dict[str, Json]:
        entries: dict[str, Json] = {}
        own: dict[str, Place] = {}
        while type(event := next(self.stream)).__name__ != "MappingEndEvent":
            line = event.start_mark.line + 1
            key = self.key(event, line)
            if key in own:
                raise located.duplicate_key(self.file, line, key, own[key])
            data, place = self.node(next(self.stream), depth)
            own[key] = Place(line, place.inner, place.spelling, place.start)
            if key == "<<" and type(event).__name__ == "ScalarEvent" and not event.style:
                self.merge(data, own[key], entries, places)
            else:
                self.count(1, line)
                entries[key], places[key] = data, own[key]
        return entries

    def key(self, event: Any, line: int) -> str:
        """A key is always text, as it was written: `1`, `007` and `true` are names like any other."""
        if type(event).__name__ == "ScalarEvent":
            text: str = event.value
            if event.anchor is not None:
                self.anchors[event.anchor] = text, Place(line)
            return text
        if type(event).__name__ == "AliasEvent":
            data, place = self.node(event, 0)
            if isinstance(data, str) or place.spelling is not None:
                return place.spelling or str(data)
        fix = "quote text that starts with a bracket; a ref starts with ${{"
        raise self.error(line, "a key must be text, not a list or mapping", fix)

    def merge(
        self, data: Json, place: Place, entries: dict[str, Json], places: dict[str | int, Place]
    ) -> None:
        """`<<` adds the entries of other mappings, except those that this one or an earlier one has."""
        sources = (
            zip(data, (place.inner or {}).values(), strict=True)
            if isinstance(data, list)
            else [(data, place)]
        )
        for source, origin in sources:
            if not isinstance(source, dict) or origin.inner is None:
                raise self.error(place.line, "'<<' can only merge mappings", "write '<<: *anchor'")
            self.count(len(source) + 1, place.line)
            for key, value in source.items():
                if key not in entries:
                    entries[key], places[key] = value, origin.inner[key]
