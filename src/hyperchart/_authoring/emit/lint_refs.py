"""Finding `is`, `isinstance` and `match` applied to a ref: the three tests that Python lets no object refuse.

This reads syntax, so it sees only names that are plainly bound to a ref. It stays silent about a name
that is ever bound to anything else in its scope. The parameter of a function that is given to `hc.select`
is such a name.
"""

import ast
import functools
import inspect
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import TypeAlias

from hyperchart._authoring.builders import calculations, selectors, templates
from hyperchart._authoring.builders.locations import Location, syntax_tree
from hyperchart._authoring.builders.proxies import Proxy
from hyperchart._chart.source import Diagnostic
from hyperchart._usercode import files
from hyperchart._usercode.files import Executed

_WORDS = re.compile(rb"\b(?:is|isinstance|match)\b")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SCOPES = (*_FUNCTIONS, ast.Lambda, ast.ClassDef, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

_Names: TypeAlias = ChainMap[str, bool]
"""Whether each visible name is bound to a ref."""


def ref_tests(sites: Iterable[Location]) -> Iterator[Diagnostic]:
    """In the files that built a chart. Of their functions' own variables, only its builders' are judged."""
    builders: dict[Executed, set[str]] = {}
    for site in sites:
        builders.setdefault(site.file, set()).add(site.code.co_qualname)
    for file, qualified in builders.items():
        if file.path and not files.is_installed(file.path) and _WORDS.search(file.text or b""):
            names = frozenset(name for each in qualified for name in each.split("."))
            yield from _search(file, names, len(file.namespace))


@functools.lru_cache(maxsize=64)
def _search(file: Executed, builders: frozenset[str], progress: int) -> tuple[Diagnostic, ...]:
    """`progress` keeps an answer from outliving the variables that it was based on."""
    return tuple(_Search(file, builders).scope(syntax_tree(file), ChainMap(), judged=True))


class _Search:
    def __init__(self, file: Executed, builders: frozenset[str]) -> None:
        self.file = file
        self.builders = builders
        self.callbacks = set(self._callbacks())
        """The lambdas that `hc.select` is given, and the names of the functions."""

    def _callbacks(self) -> Iterator[ast.AST | str]:
        selects = (calculations.select, calculations.select_dict)
        for node in ast.walk(syntax_tree(self.file)):
            if isinstance(node, ast.Call) and any(self.named(node.func) is each for each in selects):
                for given in (*node.args[1:], *(keyword.value for keyword in node.keywords)):
                    yield given.id if isinstance(given, ast.Name) else given

    def scope(self, scope: ast.AST, outer: _Names, *, judged: bool) -> Iterator[Diagnostic]:
        nodes = list(_own_nodes(scope))
        bindings = _bindings(nodes)
        names = outer.new_child(dict.fromkeys(bindings, False))
        element = None
        if isinstance(scope, (*_FUNCTIONS, ast.Lambda)) and getattr(scope, "name", scope) in self.callbacks:
            element = next((each.arg for each in (*scope.args.posonlyargs, *scope.args.args)), None)
            judged = True
        for name, values in bindings.items() if judged else ():
            if name == element and len(values) == 1:
                names[name] = True
                continue
            held = isinstance(scope, ast.Module) and isinstance(self.file.namespace.get(name), Proxy)
            names[name] = (held and len(values) == 1) or all(
                self.is_ref(value, names, judged) for value in values
            )
        for node in nodes:
            for test, subject in _tests(node):
                if self.is_ref(subject, names, judged):
                    yield self.diagnostic(test, subject)
            if isinstance(node, _SCOPES):
                inside = node.name in self.builders if isinstance(node, _FUNCTIONS) else judged
                yield from self.scope(
                    node, outer if isinstance(scope, ast.ClassDef) else names, judged=inside
                )

    def is_ref(self, node: ast.expr | None, names: _Names, judged: bool) -> bool:
        match node:
            case ast.Name(name):
                return names.get(name, False)
            case ast.Attribute(value) | ast.Subscript(value) | ast.NamedExpr(_, value):
                return self.is_ref(value, names, judged)
            case ast.BinOp(left, _, right) | ast.Compare(left, [ast.cmpop()], [right]):
                is_answered = isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot)
                return not is_answered and any(self.is_ref(side, names, judged) for side in (left, right))
            case ast.UnaryOp(_, value):
                return self.is_ref(value, names, judged)
            case ast.Call(callee) if judged:
                found = self.named(callee)
                module = getattr(found, "__module__", None) if inspect.isfunction(found) else None
                is_builder = module in (selectors.__name__, calculations.__name__) or found is templates.bind
                return is_builder or self.is_ref(callee, names, judged)
        return False

    def named(self, node: ast.expr) -> object:
        match node:
            case ast.Name(name):
                return self.file.namespace.get(name)
            case ast.Attribute(value, name) if isinstance(module := self.named(value), ModuleType):
                return vars(module).get(name)
        return None

    def diagnostic(self, test: str, subject: ast.expr) -> Diagnostic:
        return Diagnostic(
            code="REF_TESTED",
            message=f"{ast.unparse(subject)} is a ref, so `{test}` tests the ref and never its value",
            fix="write hc.is_none(ref) or ref == value, in hc.when() or hc.if_else(), or use a function",
            file=str(self.file.namespace["__file__"]),
            line=subject.lineno,
        )


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """In the order of the source. An inner scope is given, but not entered."""
    pending = list(ast.iter_child_nodes(scope))[::-1]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, _SCOPES):
            pending.extend(list(ast.iter_child_nodes(node))[::-1])


def _bindings(nodes: list[ast.AST]) -> dict[str, list[ast.expr | None]]:
    """What each name is assigned; None where that is no single expression."""
    values: dict[ast.expr, ast.expr | None] = {}
    found: dict[str, list[ast.expr | None]] = {}
    for node in nodes:
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(items)) if len(targets) == len(items):
                values.update(zip(targets, items, strict=True))
            case ast.Assign(targets, value):
                values.update(dict.fromkeys(targets, value))
            case ast.AnnAssign(target, _, value) | ast.NamedExpr(target, value):
                values[target] = value
            case ast.Name(name, ast.Store()):
                found.setdefault(name, []).append(values.get(node))
            case ast.alias(name, alias):
                found.setdefault(alias or name, []).append(None)
            case ast.arg(name) | ast.MatchAs(_, str(name)) | ast.ExceptHandler(_, str(name)):
                found.setdefault(name, []).append(None)
    return found


def _tests(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    match node:
        case ast.Compare(left, operators, others):
            for operator, *pair in zip(operators, (left, *others), others, strict=False):
                if isinstance(operator, ast.Is | ast.IsNot):
                    yield from (("is", side) for side in pair)
        case ast.Call(ast.Name("isinstance"), [subject, *_]):
            yield "isinstance", subject
        case ast.Match(subject):
            yield from (("match", each) for each in getattr(subject, "elts", [subject]))
