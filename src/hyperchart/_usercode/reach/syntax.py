"""A hash of Python syntax that ignores layout and docstrings, and that no version of Python changes."""

import ast
from collections.abc import Iterable

from hyperchart._values import digest

_IGNORED = frozenset(("ctx", "kind", "type_comment", "type_ignores", "simple"))


def does_nothing(node: object) -> bool:
    """Whether it is `pass`, `...` or a docstring."""
    return type(node) is ast.Pass or (type(node) is ast.Expr and type(node.value) is ast.Constant)


def hash_of(nodes: Iterable[object]) -> str:
    """Empty fields are left out, since that is how the fields that a later Python adds appear in old code."""
    words: list[str] = []
    pending: list[object] = [list(nodes)]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            items = [item for item in node if not does_nothing(item)]
            words.append(f"[{len(items)}")
            pending += items
        elif isinstance(node, ast.Constant):
            words.append(hex(node.value) if type(node.value) is int else ascii(node.value))
        elif isinstance(node, ast.JoinedStr):
            words.append("JoinedStr")
            pending.append(_pieces(node))
        elif isinstance(node, ast.AST):
            names = [name for name in node._fields if name not in _IGNORED and getattr(node, name, None)]
            words.append(f"{type(node).__name__}({','.join(names)})")
            pending += [getattr(node, name) for name in names]
        else:
            words.append(ascii(node))
    return digest(words)


def _pieces(text: ast.JoinedStr) -> list[object]:
    """Versions of Python cut the literal parts of an f-string at different places."""
    pieces: list[object] = []
    for part in text.values:
        if not isinstance(part, ast.Constant):
            pieces.append(part)
        elif pieces and isinstance(pieces[-1], str):
            pieces[-1] += str(part.value)
        elif part.value:
            pieces.append(part.value)
    return pieces
