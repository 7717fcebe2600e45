"""The whole syntax of YAML 1.2, by ruamel.yaml, and what to say of text that breaks it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import Scanner

from hyperchart._chart.hints import printable
from hyperchart._loading.located import DocumentError

_STRAY_SPACE = re.compile("^[ -]*+\xa0|:\xa0", re.MULTILINE)
"""A no-break space where the syntax needs a plain one, as in YAML copied from a web page."""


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


def parse(text: str, file: Path | str) -> Iterator[Any]:
    """The events of the text, with the tags and texts that libyaml would give."""
    parser = YAML(typ="safe", pure=True)
    parser.Scanner = _TabScanner
    line = 0
    try:
        for event in parser.parse(text):
            line = event.end_mark.line
            yield _normalized(event)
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


def _normalized(event: Any) -> Any:
    if (tag := getattr(event, "ctag", None)) is not None:
        # In full, with its %-escapes as they are: decoding them can fail.
        event.ctag = (tag.handles.get(tag.handle) or "") + tag.suffix
    if isinstance(event, events.ScalarEvent) and event.style == '"':
        # As in JSON, two \u escapes that form a surrogate pair are one character.
        event.value = event.value.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
    return event


def _syntax_error(error: Any, text: str, file: Path | str) -> DocumentError:
    mark, start = error.problem_mark or error.context_mark, error.context_mark or error.problem_mark
    said = printable(error.problem or error.context)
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
