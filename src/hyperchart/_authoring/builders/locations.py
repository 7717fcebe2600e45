"""Where in the author's Python each part of a chart was written.

A builder notes only its caller's code and instruction offset. Finding a line takes time in proportion
to the file, so it is done for the few parts that a diagnostic is about.
"""

import ast
import functools
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import NoReturn

from hyperchart._chart.source import At, ChartError, Diagnostic, Position
from hyperchart._usercode import files, parsing
from hyperchart._usercode.files import Executed

_PACKAGE = __name__.partition(".")[0] + "."

_KEYWORDS = {"delay_ms": "delay", "args_schema": "args", "pool": "concurrency"}
"""Fields of a document that a builder takes under another name."""


class Location:
    """One call in the author's code."""

    __slots__ = ("code", "file", "offset")

    def __init__(self, frame: FrameType) -> None:
        self.code = frame.f_code
        self.offset = frame.f_lasti
        self.file = files.executed(frame.f_globals)

    def position(self, keys: At = ()) -> Position:
        """The line of the call, or of the keyword, key or item inside it that `keys` lead to."""
        line, *end = _spans(_ByIdentity(self.code))[self.offset // 2]
        node: ast.AST | None = None
        if keys and self.code.co_filename == self.file.namespace.get("__file__"):
            node = _calls(self.file).get((end[0], end[2]))
        for key in keys:
            if node is None or (found := _child(node, key)) is None:
                break
            line, node = found
        return Position(self.code.co_filename, line or self.code.co_firstlineno)


def here() -> Location:
    """The call that entered Hyperchart."""
    return Location(next(frames()))


def frames() -> Iterator[FrameType]:
    """The stack outside Hyperchart, from the inside out."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not frame.f_globals.get("__name__", "").startswith(_PACKAGE) or frame.f_back is None:
            yield frame
        frame = frame.f_back


def is_library(frame: FrameType) -> bool:
    name = frame.f_code.co_filename
    return name.startswith("<frozen ") or files.is_installed(name)


def refuse(code: str, message: str, fix: str) -> NoReturn:
    """Stop the import at the author's line, even if a library such as `pathlib` made the call."""
    frame = next((frame for frame in frames() if not is_library(frame)), None) or next(frames())
    file, line = frame.f_code.co_filename, frame.f_lineno
    raise ChartError([Diagnostic(code=code, message=message, fix=fix, file=file, line=line)])


def syntax_tree(file: Executed) -> ast.Module:
    """Empty if the file was spoilt between its import and the first builder's call."""
    return parsing.tree_of(file.text or b"") or ast.Module([], [])


@functools.lru_cache(maxsize=32)
def _calls(file: Executed) -> dict[tuple[int | None, int | None], ast.Call]:
    """By where each ends, since calls in a chain begin at the same place."""
    nodes = ast.walk(syntax_tree(file))
    return {(node.end_lineno, node.end_col_offset): node for node in nodes if isinstance(node, ast.Call)}


def _child(node: ast.AST, key: str | int) -> tuple[int, ast.AST] | None:
    match node:
        case ast.Call(keywords=keywords):
            for keyword in keywords:
                if keyword.arg is not None and keyword.arg in (key, _KEYWORDS.get(str(key))):
                    return keyword.lineno, keyword.value
            # A function's arguments are the call's own keywords.
            return (node.lineno, node) if key == "args" else None
        case ast.Dict():
            return _entries(node).get(str(key))
        case ast.List(items) | ast.Tuple(items) if isinstance(key, int) and key < len(items):
            return items[key].lineno, items[key]
    return None


@functools.lru_cache(maxsize=32)
def _entries(node: ast.Dict) -> dict[str, tuple[int, ast.AST]]:
    pairs = zip(node.keys, node.values, strict=True)
    return {str(key.value): (key.lineno, value) for key, value in pairs if isinstance(key, ast.Constant)}


class _ByIdentity:
    """A cache key for a code object, whose own hash reads all of it."""

    def __init__(self, code: CodeType) -> None:
        self.code = code

    def __hash__(self) -> int:
        return id(self.code)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and self.code is other.code


@functools.lru_cache(maxsize=32)
def _spans(key: _ByIdentity) -> list[tuple[int | None, int | None, int | None, int | None]]:
    return list(key.code.co_positions())
