"""A function's source in a form that changes only when its behaviour may have."""

import ast
import functools
import inspect
import sys
from types import CodeType
from typing import Any, TypeAlias

from hyperchart._usercode import files

_Definition: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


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
        return _bytecode(code) if found is None else ast.unparse(found)
    named = target if hasattr(target, "__qualname__") else type(target)
    if inspect.isclass(named) and (module := sys.modules.get(named.__module__)):
        found = _definitions(files.executed(vars(module)).text).get((named.__name__, 0))
        if found is not None:
            return ast.unparse(found)
    return f"{getattr(named, '__module__', '')}:{named.__qualname__}"


@functools.lru_cache(maxsize=256)
def _definitions(text: bytes | None) -> dict[tuple[str, int], _Definition]:
    """Each definition by name and first line. A class does not know its line, so it is under 0."""
    try:
        pending: list[ast.AST] = [ast.parse(text or b"")]
    except (SyntaxError, ValueError):
        return {}
    found: dict[tuple[str, int], _Definition] = {}
    while pending:
        node = pending.pop()
        pending.extend(child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
        if isinstance(node, _Definition):
            node.body = [part for part in node.body if not _is_docstring(part)] or [ast.Pass()]
            line = min(part.lineno for part in (node, *node.decorator_list))
            bare = type(node)(**{**vars(node), "decorator_list": []})
            found[node.name, 0 if isinstance(node, ast.ClassDef) else line] = bare
    return found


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
