"""Reading YAML into JSON data, by the 1.2 core schema.

ruamel.yaml parses the syntax. The values are built here from its events, because its own loader also
makes dates, sets and non-text keys, expands nothing within a limit, and forgets lines.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import Scanner

from hyperchart import _limits
from hyperchart._authoring import written
from hyperchart._authoring.written import DocumentError, Place, Written
from hyperchart._chart.hints import printable, quote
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
_STRAY_SPACE = re.compile("^[ -]*+\xa0|:\xa0", re.MULTILINE)
"""A no-break space where the syntax needs a plain one, as in YAML copied from a web page."""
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


def read_yaml(text: str, file: Path | str) -> Written:
    builder = _Builder(_events(text, file), file)
    data, place = builder.document()
    if builder.aliased:
        data = written.expand(data, file)
    return Written(data, lambda: place, builder.loose_spelling)


class _TabScanner(Scanner):
    """YAML 1.2 takes a tab as a blank anywhere but in indentation; ruamel.yaml's scanner does not."""

    def scan_to_next_token(self) -> None:
        super().scan_to_next_token()
        while self.reader.peek() == "\t":
            blanks = self.blanks()
            if self.allow_simple_key and self.reader.peek(blanks) not in "#\r\n\0":
                return  # A key or list item could start here, so the tab would be its indentation.
            self.reader.forward(blanks)
            super().scan_to_next_token()

    def scan_plain_spaces(self, indent: int, start_mark: Any) -> Any:
        blanks = self.blanks()
        if "\t" in (text := self.reader.prefix(blanks)):
            self.reader.forward(blanks)
            if self.reader.peek() not in "\r\n":
                return [text]
        return super().scan_plain_spaces(indent, start_mark)

    def blanks(self) -> int:
        count = 0
        while self.reader.peek(count) in " \t":
            count += 1
        return count


def _events(text: str, file: Path | str) -> Iterator[Any]:
    parser = YAML(typ="safe", pure=True)
    parser.Scanner = _TabScanner
    line = 0
    try:
        for event in parser.parse(text):
            line = event.end_mark.line
            yield event
    except MarkedYAMLError as error:
        raise _syntax_error(error, text, file) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position)
        problem = f"YAML does not allow the character U+{error.character:04X}"
        fix = "remove it, or write it as an escape inside double quotes"
        raise DocumentError("INVALID_YAML", file, line + 1, problem, fix) from None
    except (AssertionError, OverflowError, ValueError):
        # How the scanner fails on `%YAML 1.3`, or on an escape past the end of Unicode.
        problem, fix = "there is a directive or escape that YAML 1.2 does not have", "remove it"
        raise DocumentError("INVALID_YAML", file, line + 1, problem, fix) from None


def _syntax_error(error: Any, text: str, file: Path | str) -> DocumentError:
    mark, start = error.problem_mark, error.context_mark or error.problem_mark
    said = printable(error.problem)
    before, rest = text[mark.index - mark.column : mark.index], text[mark.index :]
    fix = "check the indentation, quotes and brackets there"
    if before.endswith("$") and rest.startswith("{{"):
        said = "a ref inside {...} or [...] is not in quotes"
        fix = "quote the whole string that holds it, with double quotes"
    elif before.endswith(("('", "='", ", '")) and "${{" in before:
        fix = "put the string in double quotes, since its ref has single ones"
    elif rest.startswith("\t"):
        fix = "use spaces in place of tabs"
    elif rest.startswith("```"):
        fix = "remove the Markdown fence"
    elif stray := _STRAY_SPACE.search(text, 0, mark.index + 1):
        line = text.count("\n", 0, stray.end()) + 1
        fix = f"replace the no-break space on line {line} with a plain one"
    elif "escape" in said:
        fix = "inside double quotes, write a backslash as \\\\"
    elif "mapping values" in said:
        fix = "quote text that holds ': ', and give the keys of one mapping the same indentation"
    elif "cannot start" in said:
        fix = "put quotes around text that starts with this character"
    elif "end of stream" in said or "<stream end>" in said:
        mark, fix = start, "close the quote or bracket that opens here"
    elif "could not find expected ':'" in said:
        mark, fix = start, "write 'key: value' with a space after the colon, or indent a continued line"
    elif start.line != mark.line:
        fix = f"{fix}, and in the part that starts on line {start.line + 1}"
    return DocumentError("INVALID_YAML", file, mark.line + 1, f"this is not valid YAML: {said}", fix)


class _Builder:
    """Makes data from events. An alias shares its anchor's data, so building costs no more than the text."""

    def __init__(self, stream: Iterator[Any], file: Path | str) -> None:
        self.stream = stream
        self.file = file
        self.anchors: dict[str, tuple[Json, Place]] = {}
        self.values = 0
        self.aliased = False
        self.loose_spelling = False

    def error(self, line: int, problem: str, fix: str) -> DocumentError:
        return DocumentError("INVALID_YAML", self.file, line, problem, fix)

    def document(self) -> tuple[Json, Place]:
        """The one document of the stream. Empty ones, as a stray `---` makes, do not count."""
        found = None, Place(1)
        for event in self.stream:
            if isinstance(event, events.DocumentStartEvent):
                data, place = self.node(next(self.stream), 0)
                if data is not None:
                    if found[0] is not None:
                        line = event.start_mark.line + 1
                        raise self.error(line, "a second document starts here", "keep one in each file")
                    found = data, place
        return found

    def node(self, event: Any, depth: int) -> tuple[Json, Place]:
        place = Place(event.start_mark.line + 1)
        data: Json
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self.anchors:
                problem = f"the alias {quote('*' + event.anchor)} follows no complete anchor of that name"
                raise self.error(
                    place.line, problem, "define the anchor first, or quote text that starts with *"
                )
            self.aliased = True
            data, original = self.anchors[event.anchor]
            return data, Place(place.line, original.inner, original.spelling)
        if isinstance(event, events.ScalarEvent):
            data = self.scalar(event, place)
        elif depth >= _limits.VALUE_DEPTH:
            raise written.too_deep(self.file, place.line)
        else:
            place.inner = {}
            read = self.mapping if isinstance(event, events.MappingStartEvent) else self.sequence
            data = read(place.inner, depth + 1)
        if event.ctag is not None and type(data) not in _TAGS.get(tag := _tag(event), ()):
            problem = f"the tag {quote(tag.replace(_CORE, '!!'))} cannot be used here"
            raise self.error(place.line, problem, "remove it, or quote text that starts with !")
        if event.anchor is not None:
            self.anchors[event.anchor] = data, place
        return data, place

    def count(self, values: int, line: int) -> None:
        self.values += values
        if self.values > _limits.DOCUMENT_VALUES:
            raise written.too_large(self.file, line)

    def scalar(self, event: Any, place: Place) -> Json:
        text: str = event.value
        if not (event.style is None if event.ctag is None else str not in _TAGS.get(_tag(event), (str,))):
            return _text(event)
        data: Json
        if text in _WORDS:
            if (data := _WORDS[text]) is None:
                return None
        elif match := _NUMBER.fullmatch(text):
            try:
                convert = {"decimal": int, "based": lambda digits: int(digits, 0)}.get(
                    match.lastgroup or "", float
                )
                data = written.number(text, convert)
            except ValueError:
                raise written.bad_number("INVALID_YAML", self.file, place.line, text) from None
        else:
            return text
        place.spelling = text
        self.loose_spelling = self.loose_spelling or to_text(data) != text
        return data

    def sequence(self, places: dict[str | int, Place], depth: int) -> list[Json]:
        items: list[Json] = []
        while not isinstance(event := next(self.stream), events.SequenceEndEvent):
            item, place = self.node(event, depth)
            self.count(1, place.line)
            places[len(items)] = place
            items.append(item)
        return items

    def mapping(self, places: dict[str | int, Place], depth: int) -> dict[str, Json]:
        entries: dict[str, Json] = {}
        own: dict[str, Place] = {}
        while not isinstance(event := next(self.stream), events.MappingEndEvent):
            line = event.start_mark.line + 1
            key = self.key(event, line)
            if key in own:
                raise written.duplicate_key(self.file, line, key, own[key])
            data, place = self.node(next(self.stream), depth)
            own[key] = Place(line, place.inner, place.spelling)
            if key == "<<" and isinstance(event, events.ScalarEvent) and event.style is None:
                self.merge(data, own[key], entries, places)
            else:
                self.count(1, line)
                entries[key], places[key] = data, own[key]
        return entries

    def key(self, event: Any, line: int) -> str:
        """A key is always text, as it was written: `1`, `007` and `true` are names like any other."""
        if isinstance(event, events.ScalarEvent):
            text = _text(event)
            if event.anchor is not None:
                self.anchors[event.anchor] = text, Place(line)
            return text
        if isinstance(event, events.AliasEvent):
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


def _tag(event: Any) -> str:
    """The tag in full, its %-escapes left as they are."""
    return str((event.ctag.handles.get(event.ctag.handle) or "") + event.ctag.suffix)


def _text(event: Any) -> str:
    text: str = event.value
    if event.style == '"' and not text.isascii():
        # As in JSON, two \u escapes that form a surrogate pair are one character.
        return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
    return text
