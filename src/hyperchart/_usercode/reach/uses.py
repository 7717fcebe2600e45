"""What a piece of syntax does with the names of its module, by Python's rules of scope."""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from hyperchart._usercode.parsing import tree_of

Dotted: TypeAlias = tuple[str, ...]
Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef
_Comprehension: TypeAlias = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

CHANGING = frozenset((
    "add", "append", "appendleft", "clear", "discard", "extend", "insert", "pop", "popitem", "register",
    "remove", "reverse", "set", "setdefault", "sort", "update",
))  # fmt: skip
"""The first words of methods that are taken to change their object even when their result is used."""
_ONLY_LOOK = frozenset(("print", "len", "isinstance", "repr", "str"))
_TAKE_HELP = frozenset(("ArgumentParser", "OptionParser", "add_argument", "add_argument_group", "add_parser"))
_HELP = ("description", "epilog", "help", "usage")
_SEE_EVERYTHING = frozenset(("globals", "eval", "exec"))
_IMPORTERS = frozenset(("import_module", "__import__", "run_module", "run_path", "spec_from_file_location"))


class Import(NamedTuple):
    """What an import binds to a name. `level` counts the leading dots."""

    level: int
    module: str
    name: str = ""


class Use(NamedTuple):
    """A dotted name of the module's own, or the attributes of what a function imports for itself."""

    dotted: Dotted
    origin: Import | None = None


class Effect(NamedTuple):
    use: Use
    depth: int
    """How many functions lie around it."""
    calls: int = 0
    """How often in a row it is called: twice in `@register("a")`. With none, it is changed."""
    rebinds: bool = False
    """Whether it is assigned to, and not just handed to code that may change it."""


class _Scope(NamedTuple):
    names: dict[str, list[Import]]
    """The local names, each with the imports that bind it."""
    depth: int = 0
    outer: dict[str, list[Import]] | None = None
    """In a class: what its methods see."""
    shared: frozenset[str] = frozenset()
    """The names that are declared `global`."""


def bindings(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Import]]:
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            yield alias.asname or alias.name, Import(node.level, node.module or "", alias.name)
        else:
            top = alias.name.partition(".")[0]
            yield alias.asname or top, Import(0, alias.name if alias.asname else top)


def loaded_by(node: ast.Import | ast.ImportFrom) -> list[Import]:
    if isinstance(node, ast.ImportFrom):
        return [origin for _, origin in bindings(node)]
    return [Import(0, alias.name) for alias in node.names]


def bound_in(nodes: Iterable[ast.AST]) -> tuple[dict[str, list[Import]], frozenset[str]]:
    """The names that the statements of one scope bind, and those that they declare `global`."""
    names: dict[str, list[Import]] = {}
    shared: set[str] = set()
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                names.setdefault(node.id, [])
        elif isinstance(node, Function | ast.ClassDef):
            names.setdefault(node.name, [])
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for name, origin in bindings(node):
                names.setdefault(name, []).append(origin)
        elif isinstance(node, ast.Global):
            shared.update(node.names)
        elif isinstance(node, ast.comprehension):
            pending += node.ifs
        elif not isinstance(node, ast.Lambda | ast.Constant):
            if isinstance(node, ast.ExceptHandler | ast.MatchAs | ast.MatchStar) and node.name:
                names.setdefault(node.name, [])
            pending += ast.iter_child_nodes(node)
    return names, frozenset(shared)


class Uses:
    """Without `bodies`, only what runs when the module is imported."""

    def __init__(self, nodes: Iterable[ast.AST], *, bodies: bool = True) -> None:
        self.read: dict[Use, None] = {}
        self.written: dict[Use, None] = {}
        """Names that are only stored into, so that what else they hold does not matter."""
        self.docstrings: dict[Use, None] = {}
        """The reads of a docstring, but for those that only give a command line its help."""
        self.effects: list[Effect] = []
        self.commanded: list[Use] = []
        """Names that are stored into, or called for no result."""
        self.called: set[str] = set()
        """The last name of each function or method that is called."""
        self.texts: set[str] = set()
        self.templates: set[str] = set()
        """The f-strings, with `*` for each field."""
        self.joined: set[str] = set()
        """Likewise, the strings that are put together with `+`, `%` or `format`."""
        self.imports: list[Import] = []
        self.computed_imports: list[tuple[str, bool]] = []
        """For each call such as `import_module`: how the name starts, and whether that is all of it."""
        self.sees_everything = False
        self.lists_subclasses = False
        self._bodies = bodies
        self._in_help: set[ast.AST] = set()
        self._pending = [(node, _Scope({})) for node in nodes]
        while self._pending:
            self._visit(*self._pending.pop())

    def _later(self, nodes: Iterable[ast.AST | None], scope: _Scope) -> None:
        self._pending += [(node, scope) for node in nodes if node is not None]

    def _visit(self, node: ast.AST, scope: _Scope) -> None:
        match node:
            case ast.Constant(str(text)):
                self.texts.add(text)
            case ast.Constant() | ast.Expr(ast.Constant()):
                pass
            case ast.JoinedStr(parts):
                self.templates.add(_template(parts))
                self._later(parts, scope)
            case ast.BinOp(_, ast.Add()):
                terms = _terms(node)
                self.joined.add(_template(terms))
                self._later(terms, scope)
            case ast.BinOp(ast.Constant(str(text)) as left, ast.Mod(), right):
                self.joined.add(_template([ast.Constant(re.sub(r"%(\(\w*\))?\d*[sd]", "*", text))]))
                self._later([left, right], scope)
            case ast.Name(name, ast.Store() | ast.Del()):
                if name in scope.shared:
                    self.effects.append(Effect(Use((name,)), scope.depth, rebinds=True))
            case ast.Attribute(value, _, ast.Store() | ast.Del()):
                self.commanded += self._change(node, scope, rebinds=True)
                self._write(value, scope)
            case ast.Subscript(value, index, ast.Store() | ast.Del()):
                self.commanded += self._change(value, scope)
                self._write(value, scope)
                self._later([index], scope)
            case ast.Name() | ast.Attribute():
                self._read(node, scope)
            case ast.Call():
                self._call(node, scope, discarded=False)
            case ast.Expr(ast.Call() as call):
                self._call(call, scope, discarded=True)
            case ast.AugAssign(target, _, value):
                self._read(target, scope)
                self._later([target, value], scope)
            case ast.AnnAssign(target, annotation, value):
                self._later([target, value, *_with_quoted(annotation)], scope)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
                self._function(node, scope)
            case ast.ClassDef():
                self._class(node, scope)
            case ast.Import() | ast.ImportFrom():
                self.imports += loaded_by(node)
                for name, origin in bindings(node):
                    if name in scope.shared:
                        self.read[Use((), origin)] = None
                        self.effects.append(Effect(Use((name,)), scope.depth, rebinds=True))
            case _ if isinstance(node, _Comprehension):
                names, _ = bound_in(each.target for each in node.generators)
                self._later([node.generators[0].iter], scope)
                self._later(ast.iter_child_nodes(node), scope._replace(names=scope.names | names))
            case _:
                self._later(ast.iter_child_nodes(node), scope)

    def _uses(self, node: ast.AST, scope: _Scope) -> list[Use]:
        if not (dotted := _dotted(node)):
            return []
        if dotted[0] not in scope.names:
            return [Use(dotted)]
        return [Use(dotted[1:], origin) for origin in scope.names[dotted[0]]]

    def _read(self, node: ast.AST, scope: _Scope) -> None:
        if not (dotted := _dotted(node)):
            self._later(ast.iter_child_nodes(node), scope)
        self.read.update(found := dict.fromkeys(self._uses(node, scope)))
        if "__doc__" in dotted and node not in self._in_help:
            self.docstrings.update(found)
        self.sees_everything |= dotted[:2] == ("sys", "modules")

    def _write(self, node: ast.AST, scope: _Scope) -> None:
        if not _dotted(node):
            self._later([node], scope)
        self.written.update(dict.fromkeys(self._uses(node, scope)))

    def _change(self, node: ast.AST, scope: _Scope, *, rebinds: bool = False) -> list[Use]:
        inner = node
        while isinstance(inner, ast.Attribute | ast.Subscript | ast.Call):
            below = inner.func if isinstance(inner, ast.Call) else inner.value
            node, inner = node if isinstance(inner, ast.Attribute) else below, below
        changed = self._uses(node, scope)
        if changed == [Use(("globals",))]:
            self._rebind_any(Use(()), scope)
        self.effects += [Effect(use, scope.depth, rebinds=rebinds) for use in changed]
        return changed

    def _rebind_any(self, module: Use, scope: _Scope) -> None:
        self.effects.append(
            Effect(module._replace(dotted=(*module.dotted, "__dict__")), scope.depth, 0, True)
        )

    def _run(self, node: ast.AST, scope: _Scope) -> None:
        calls = 1
        while isinstance(node, ast.Call):
            node, calls = node.func, calls + 1
        self.effects += [Effect(use, scope.depth, calls) for use in self._uses(node, scope)]

    def _call(self, node: ast.Call, scope: _Scope, *, discarded: bool) -> None:
        callee, given = node.func, [*node.args, *(each.value for each in node.keywords)]
        name = callee.attr if isinstance(callee, ast.Attribute) else getattr(callee, "id", "")
        self.called.add(name)
        self._run(callee, scope)
        self._later(given, scope)
        changing = name.partition("_")[0] in CHANGING
        if isinstance(callee, ast.Attribute) and (discarded or changing):
            changed = self._change(callee.value, scope)
            self.commanded += changed if discarded else ()
        elif discarded:
            self.commanded += self._uses(callee, scope)
        if discarded and name in CHANGING and isinstance(callee, ast.Attribute):
            self._write(callee, scope)
        else:
            self._later([callee], scope)
        if discarded and not changing and name not in _ONLY_LOOK:
            for argument in given:
                self._change(argument, scope)
        if isinstance(callee, ast.Name) and name not in scope.names:
            self.sees_everything |= name in _SEE_EVERYTHING
            self.sees_everything |= name in ("vars", "locals") and not given and not scope.depth
            if name == "exec" and (len(given) == 1 or "globals()" in map(ast.unparse, given)):
                self._rebind_any(Use(()), scope)
            for use in self._uses(given[0], scope) if name == "setattr" and given else ():
                self._rebind_any(use, scope)
        for keyword in node.keywords if name in _TAKE_HELP else ():
            self._in_help.update(ast.walk(keyword) if keyword.arg in _HELP else ())
        if name == "getdoc" and given and node not in self._in_help:
            self._read(ast.Attribute(given[0], "__doc__"), scope)
        match callee:
            case ast.Attribute(ast.Constant(str(text)), "format"):
                self.joined.add(_template([ast.Constant(re.sub(r"\{[^{}]*\}", "*", text))]))
        self.lists_subclasses |= name == "__subclasses__"
        if name in _IMPORTERS:
            self.sees_everything = True
            by_name = given and name not in ("run_path", "spec_from_file_location")
            self.computed_imports.append(_start_of(given[0]) if by_name else ("", False))

    def _decorate(self, node: Function | ast.ClassDef, scope: _Scope) -> None:
        for decorator in node.decorator_list:
            self._run(decorator, scope)
            callee = decorator.func if isinstance(decorator, ast.Call) else decorator
            if isinstance(decorator, ast.Call):
                self._later([*decorator.args, *decorator.keywords], scope)
            if isinstance(callee, ast.Attribute):
                self._change(callee.value, scope)
                self._write(callee, scope)
            else:
                self._later([callee], scope)
        self._later(getattr(node, "type_params", ()), scope)

    def _function(self, node: Function | ast.Lambda, scope: _Scope) -> None:
        takes = node.args
        parameters = [*takes.posonlyargs, *takes.args, *takes.kwonlyargs]
        parameters += filter(None, (takes.vararg, takes.kwarg))
        self._later([*takes.defaults, *takes.kw_defaults], scope)
        if not isinstance(node, ast.Lambda):
            self._decorate(node, scope)
            for annotation in filter(None, (node.returns, *(each.annotation for each in parameters))):
                self._later(_with_quoted(annotation), scope)
        if self._bodies:
            body: list[ast.AST] = [node.body] if isinstance(node, ast.Lambda) else [*node.body]
            own, shared = bound_in(body)
            around = scope.names if scope.outer is None else scope.outer
            own = {each.arg: [] for each in parameters} | own
            names = {name: origins for name, origins in (around | own).items() if name not in shared}
            self._later(body, _Scope(names, scope.depth + 1, None, shared))

    def _class(self, node: ast.ClassDef, scope: _Scope) -> None:
        self._decorate(node, scope)
        self._later([*node.bases, *node.keywords], scope)
        own, shared = bound_in(node.body)
        around = scope.names if scope.outer is None else scope.outer
        # Until its own line has run, as in `limit = limit`, a class's name means the module's.
        imported = {name: origins for name, origins in own.items() if origins}
        self._later(node.body, _Scope(around | imported, scope.depth, around, shared))


def _dotted(node: ast.AST) -> Dotted:
    """Empty unless it is a name with nothing but attributes after it."""
    attributes = []
    while isinstance(node, ast.Attribute):
        attributes.append(node.attr)
        node = node.value
    return (node.id, *reversed(attributes)) if isinstance(node, ast.Name) else ()


def _template(parts: Iterable[ast.AST]) -> str:
    pieces = (str(each.value) if isinstance(each, ast.Constant) else "*" for each in parts)
    return re.sub(r"\*+", "*", "".join(pieces)).removeprefix("*/")


def _terms(node: ast.AST) -> list[ast.AST]:
    """Those of a sum, from the left."""
    terms: list[ast.AST] = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        terms.append(node.right)
        node = node.left
    return [node, *reversed(terms)]


def _with_quoted(annotation: ast.AST) -> Iterator[ast.AST]:
    """An annotation, and the forward references in it."""
    yield annotation
    pending = [annotation]
    while pending:
        match node := pending.pop():
            case ast.Constant(str(text)):
                yield from getattr(tree_of(text.strip()), "body", ())
            case ast.Subscript(generic) if _dotted(generic)[-1:] == ("Literal",):
                pass
            case ast.Subscript() | ast.Tuple() | ast.List() | ast.BinOp():
                pending += ast.iter_child_nodes(node)


def _start_of(text: ast.AST) -> tuple[str, bool]:
    match text:
        case ast.Constant(str(start)):
            return start, True
        case ast.JoinedStr([ast.Constant(str(start)), *_]) | ast.BinOp(ast.Constant(str(start)), ast.Add()):
            return start, False
    return "", False
