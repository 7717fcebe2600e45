"""Finding the JSON objects in a file of other text, in linear time and without loading the file."""

import mmap
import re
from collections.abc import Iterator

TERMINAL_CODE = rb"\x1b(?:\[[0-?]*+[A-Za-z]|\(B)"
"""A code for a colour or the cursor, or the one that `tput sgr0` adds."""
BLANKS = rb"(?:\s++|%b)*+" % TERMINAL_CODE
STRING = rb'"(?:[^"\\\n]++|\\.)*+"'

_STEP = 4 * 1024 * 1024
# The lookaheads pass over the likes of `[INFO]`. A step may end anywhere, so its end passes too.
_OPENING = re.compile(rb"""[{\[](?=[ \t]*+(?:["'{\[\r\n\x1b]|\Z))""")
_TO_BRACKET = re.compile(
    rb"(?:[\s,:0-9.eE+-]++|%b|true|false|null|NaN|Infinity|%b)*+(?:([{\[])|([}\]]))" % (STRING, TERMINAL_CODE)
)


def objects(text: mmap.mmap, start: int, end: int) -> Iterator[tuple[int, int | None]]:
    """Where each object that lies in no other JSON value starts and ends. One that breaks off has no end.

    Only the tokens and the balance of the brackets are checked.
    """
    unclosed: set[int] = set()
    """Brackets ahead that are known to have no partner. Trying each again would take quadratic time."""
    at = released = start

    def release() -> None:
        nonlocal released
        if abs(at - released) >= _STEP:  # Pages that were read count as this process's memory.
            text.madvise(mmap.MADV_DONTNEED)
            released = at

    while at < end:
        release()
        if not (opening := _OPENING.search(text, at, min(end, at + _STEP))):
            at += _STEP
            continue
        first, at = opening.span()
        open_ = [first]
        while open_ and first not in unclosed and (bracket := _TO_BRACKET.match(text, at, end)):
            at = bracket.end()
            if bracket[1]:
                open_.append(at - 1)
            else:
                open_.pop()
            release()
        if open_:
            unclosed.update(open_)
            unclosed.remove(first)
            at = first + 1
        if opening[0] == b"{":
            yield first, None if open_ else at
