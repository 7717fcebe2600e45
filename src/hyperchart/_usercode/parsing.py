"""The syntax trees of users' files. All who read a text share one tree, so none may change it."""

import ast
import functools
import warnings


@functools.lru_cache(maxsize=256)
def tree_of(text: str | bytes) -> ast.Module | None:
    """None if this Python cannot read the text."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
