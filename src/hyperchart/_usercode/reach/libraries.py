"""Statements that change the state of a library while a module is imported, such as `random.seed(1)`."""

import ast
from collections.abc import Iterator

from hyperchart._usercode.reach.graph import Graph, is_action
from hyperchart._usercode.reach.project import Module
from hyperchart._usercode.reach.sources import Statement
from hyperchart._usercode.reach.uses import Use, Uses

_NO_BEARING = frozenset((
    "atexit", "faulthandler", "hyperchart", "logging", "loguru", "pprint", "structlog", "time", "warnings",
))  # fmt: skip
"""Libraries whose state has no bearing on a result."""
_SYS_NO_BEARING = frozenset(("path", "stdout", "stderr", "exit"))
"""What `sys.path` finds counts by itself."""


def changed_by(graph: Graph, module: Module, statement: Statement) -> set[str]:
    """The top-level names of the libraries. A statement that binds nothing counts with all that it calls."""
    found: set[str] = set()
    pending, seen = [(module, statement.at_import)], {statement}
    while pending and not statement.defines:
        module, uses = pending.pop()
        for use in uses.commanded:
            found.update(behind(graph, module, use), _behind_alias(graph, module, use))
        for effect in () if statement.binds else uses.effects:
            for callee in graph.resolve(module, effect.use) if effect.calls else ():
                for binder in callee.binders:
                    if binder.defines and binder not in seen and not is_action(callee.module, binder):
                        seen.add(binder)
                        pending.append((callee.module, binder.uses))
    return found


def behind(graph: Graph, module: Module, use: Use) -> Iterator[str]:
    """The libraries that a name is imported from."""
    origins = [(module, use.origin)] if use.origin else []
    for variable in graph.resolve(module, use):
        origins += [(variable.module, each) for by in variable.binders for each in by.binds[variable.name]]
    for importer, origin in origins:
        top = origin.module.partition(".")[0]
        if top == "sys" and not _SYS_NO_BEARING.isdisjoint((origin.name, *use.dotted)):
            continue
        if not origin.level and top not in _NO_BEARING and not graph.project.find(importer, origin):
            yield top


def _behind_alias(graph: Graph, module: Module, use: Use) -> Iterator[str]:
    """As after `env = os.environ` or `context = decimal.getcontext()`."""
    for variable in graph.resolve(module, use):
        for binder in variable.binders:
            value = getattr(binder.node, "value", None)
            if isinstance(value, ast.Call) and ast.unparse(value.func).rpartition(".")[2].startswith("get"):
                value = value.func
            for each in Uses([value]).read if isinstance(value, ast.Name | ast.Attribute) else ():
                yield from behind(graph, variable.module, each)
