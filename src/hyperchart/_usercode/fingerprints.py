"""A function's source in a form that changes only when its behaviour may have."""

import ast
import copy
import functools
import inspect
import sys
from types import CodeType
from typing import Any, TypeAlias, TypeVar

from hyperchart._usercode import files, parsing

_Definition: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
N = TypeVar("N", bound=ast.AST)

_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
"""The fields of a statement that hold others, in the order in which they are written."""


def innermost(function: Any) -> Any:
    """The function under all decorators and partials."""
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    return function


def source_of(function: object) -> str:
    """The source that was loaded, without comments, docstrings, decorators or layout."""
    target = innermost(function)
    target = getattr(target, "__func__", target)
    if isinstance(code := getattr(target, "__code__", None), CodeType):
        file = files.executed(target.__globals__)
        found = _definitions(file.text).get((code.co_name, code.co_firstlineno))
        return _bytecode(code) if found is None else _text_of(found)
    named = target if hasattr(target, "__qualname__") else type(target)
    if inspect.isclass(named) and (module := sys.modules.get(named.__module__)):
        found = _definitions(files.executed(vars(module)).text).get((named.__name__, 0))
        if found is not None:
            return _text_of(found)
    return f"{getattr(named, '__module__', '')}:{named.__qualname__}"


@functools.lru_cache(maxsize=256)
def _definitions(text: bytes | None) -> dict[tuple[str, int], _Definition]:
    """Each definition by name and first line. A class does not know its line, so it is under 0."""
    pending: list[ast.AST] = list(filter(None, [parsing.tree_of(text or b"")]))
    found: dict[tuple[str, int], _Definition] = {}
    while pending:
        node = pending.pop()
        for name in _BLOCKS:
            pending += getattr(node, name, ())
        if isinstance(node, _Definition):
            line = min(part.lineno for part in (node, *node.decorator_list))
            found[node.name, 0 if isinstance(node, ast.ClassDef) else line] = node
    return found


def _text_of(definition: _Definition) -> str:
    bare = _without_docstrings(definition)
    bare.decorator_list = []
    return ast.unparse(bare)


def _without_docstrings(original: N) -> N:
    node = copy.copy(original)
    for name in filter(node._fields.__contains__, _BLOCKS):
        setattr(node, name, list(map(_without_docstrings, getattr(node, name))))
    if isinstance(node, _Definition):
        node.body = [part for part in node.body if not _is_docstring(part)] or [ast.Pass()]
    return node


def _is_docstring(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Constant(str())):
            return True
    return False


def _bytecode(code: CodeType) -> str:
    """What stands in for the source of a lambda, or of a function typed at a prompt."""
    constants = [
        _bytecode(item)
        if isinstance(item, CodeType)
        else repr(sorted(map(repr, item)) if isinstance(item, frozenset) else item)
        for item in code.co_consts
    ]
    return f"{code.co_name} {code.co_code.hex()} {code.co_names} {constants}"
