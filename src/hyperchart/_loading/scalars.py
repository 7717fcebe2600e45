"""Finding a character of a string in the file that spells it.

Quotes, escapes, indentation and folded lines all move a character. None of them changes how many characters
that are not blank come before it, so those are counted.
"""

import re
from collections.abc import Iterator
from itertools import islice

_LINE_BREAK = re.compile(r"\r\n?|\n")

_OPENING = re.compile(
    r"""(?:[&!]\S*+[ \t\r\n]++(?:\#[^\r\n]*+[ \t\r\n]++)*+)*+(?:(?P<quote>['"])|[|>][^\r\n]*+)?"""
)
"""An anchor or tag, then a quote or the header of a block."""
_CHARACTER = {
    None: re.compile(r"\S"),
    "'": re.compile(r"''|\S"),
    '"': re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\(?:x..|u....|U........|.)|\S", re.DOTALL),
}
_BLANK_ESCAPES = "tnvfrN_LP"


def find_character(text: str, start: tuple[int, int], before: str) -> tuple[int, int]:
    """The line and column, from 1, of the character after `before` in the YAML or JSON string at `start`."""
    line, column = start
    breaks = _LINE_BREAK.finditer(text)
    offset = (next(islice(breaks, line - 2, None)).end() if line > 1 else 0) + column - 1
    offset = next(islice(_characters(text, offset), len("".join(before.split())), None), offset)
    *lines, last = _LINE_BREAK.split(text[:offset])
    return len(lines) + 1, len(last) + 1


def _characters(text: str, offset: int) -> Iterator[int]:
    """Where each character that is not blank is spelt."""
    opening = _OPENING.match(text, offset)
    assert opening is not None
    for match in _CHARACTER[opening["quote"]].finditer(text, opening.end()):
        if not _is_blank_escape(match[0]):
            yield match.start()


def _is_blank_escape(spelling: str) -> bool:
    if len(spelling) == 2:
        return spelling[1] in _BLANK_ESCAPES or spelling[1].isspace()
    return 2 < len(spelling) <= 10 and chr(int(spelling[2:], 16)).isspace()
