"""The values that a statement changes at import without naming them, as through an object that holds one.

The statements are gone through in the order of import, with stand-ins for objects, and into the project's
functions that they call. Every branch is taken, and each loop once.
"""

import ast
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from hyperchart._usercode.reach.heap import Key, Kind, Scope, Thing, Value, items_of, union
from hyperchart._usercode.reach.project import Module, Project
from hyperchart._usercode.reach.sources import Statement
from hyperchart._usercode.reach.uses import CHANGING, Function, Import, bindings, loaded_by

_COPY = frozenset((
    "OrderedDict", "chain", "copy", "defaultdict", "deque", "dict", "filter", "frozenset", "iter", "list",
    "reversed", "set", "sorted", "tuple", "values",
))  # fmt: skip
"""Functions and methods that give a new container of the same items."""
_PAIR = frozenset(("enumerate", "items", "zip"))
_PICK = frozenset(("choice", "get", "getattr", "max", "min", "next", "pop", "setdefault"))
_CHANGE_FIRST = frozenset(
    ("delattr", "delitem", "heappop", "heappush", "insort", "setattr", "setitem", "shuffle")
)
_NESTING = 80
"""How deep syntax and calls are followed. Python's own limit would differ from process to process."""
_WIDTH = 64
"""How many objects one store may add. Stores never replace, so `a.b = a.b.copy()` would double them."""
_STEPS = 10_000
"""After this much work for one statement, no more of its calls are followed."""


class Aliases:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._modules: dict[Module, Thing] = {}
        self._changed: dict[tuple[Module, Statement], dict[tuple[Module, str], None]] = {}
        self._statement: Statement | None = None
        self._found: dict[tuple[Module, str], None] = {}
        self._running: list[ast.AST] = []
        self._nesting = self._steps = 0

    def changed_by(self, module: Module, statement: Statement) -> list[tuple[Module, str]]:
        self._import(module)
        return list(self._changed.get((module, statement), ()))

    def _import(self, module: Module) -> Thing:
        if module not in self._modules:
            before = self._statement, self._found, self._steps
            pending = [self._top_level(module)]
            while pending:
                if (imported := next(pending[-1], None)) is None:
                    pending.pop()
                elif imported not in self._modules:
                    pending.append(self._top_level(imported))
            self._statement, self._found, self._steps = before
        return self._modules[module]

    def _top_level(self, module: Module) -> Iterator[Module]:
        """Go through it, and pause at each module that must be imported first."""
        self._modules[module] = Thing("module", module=module)
        scope = Scope(module, self._modules[module].parts)
        for statement in module.source.statements:
            for origin in statement.at_import.imports:
                yield from self._project.loaded(module, origin)
            self._statement, self._steps = statement, 0
            self._found = self._changed[module, statement] = {}
            match statement.node:
                case ast.Assign(targets, ast.Dict() | ast.List() | ast.Set() | ast.Tuple()) if (
                    not statement.at_import.read and not statement.conditions
                ):  # A table may be long, and this one holds nothing that has a name.
                    table = self._new("container")
                    self._put(table[0], None, self._new("opaque"))
                    for target in targets:
                        self._assign(target, table, scope)
                case node if statement.conditions:
                    self._maybe([node], scope)
                case node:
                    self._value(node, scope)

    def _new(self, kind: Kind, *parts: tuple[Key, Value]) -> Value:
        thing = Thing(kind, self._statement)
        for key, value in parts:
            self._put(thing, key, value)
        return (thing,)

    def _copy(self, value: Value) -> Value:
        return self._new("container", (None, items_of(value)))

    def _put(self, holder: Thing, key: Key, value: Value) -> None:
        if value or key is not None:
            holder.parts[key] = union((holder.parts.get(key, ()), value))
        for thing in value:
            if thing.maker is self._statement and thing.kind not in ("function", "class"):
                thing.inside += (holder,)

    def _change(self, value: Value, key: Key = None, stored: Value = (), *, through: bool = False) -> None:
        for thing in value:
            for each in (thing, *thing.wraps) if through else (thing,):
                if each.maker is not self._statement:
                    self._found.update(dict.fromkeys(each.variables()))
            if thing.module and key:
                self._found[thing.module, key] = None
                self._bind(key, stored, Scope(thing.module, thing.parts))
            elif thing.kind not in ("library", "module"):
                self._put(thing, key, stored[:_WIDTH])

    def _bind(self, name: str, value: Value, scope: Scope) -> None:
        if name in scope.shared:
            self._found[scope.module, name] = None
            scope = list(scope.around())[-1]
        elif name in scope.enclosed:
            scope = next((each for each in scope.around() if name in each.names), scope)
        scope.names[name] = value
        for thing in value:
            if thing.maker is self._statement and scope.of_class:
                thing.inside += (scope.of_class,)
            elif thing.maker is self._statement and not scope.outer:
                thing.names += ((scope.module, name),)

    def _assign(self, target: ast.AST, value: Value, scope: Scope) -> None:
        match target:
            case ast.Name(name):
                self._bind(name, value, scope)
            case ast.Attribute(holder, name):
                self._change(self._value(holder, scope), name, value)
            case ast.Subscript(holder, index):
                holders = self._value(holder, scope)
                self._special(
                    holders, "__delitem__" if type(target.ctx) is ast.Del else "__setitem__", (), value
                )
                self._change(holders, _key(index), value, through=True)
            case ast.Tuple(targets) | ast.List(targets):
                exact = not any(isinstance(each, ast.Starred) for each in targets)
                for at, each in enumerate(targets):
                    self._assign(each, items_of(value, str(at) if exact else None), scope)
            case ast.Starred(inner):
                self._assign(inner, self._new("container", (None, value)), scope)

    def _maybe(self, body: Sequence[ast.AST], scope: Scope) -> None:
        """Statements that may not run, so that a name may keep what it had."""
        before = dict(scope.names)
        for node in body:
            self._value(node, scope)
        for name, value in before.items():
            if scope.names[name] is not value:
                scope.names[name] = union((value, scope.names[name]))

    def _value(self, node: ast.AST | None, scope: Scope) -> Value:
        if node is None or type(node) is ast.Constant or self._nesting > _NESTING:
            return ()
        self._nesting += 1
        value = self._evaluate(node, scope) if isinstance(node, ast.expr) else self._execute(node, scope)
        self._nesting -= 1
        self._steps += 1 + len(value)
        return value

    def _execute(self, node: ast.AST, scope: Scope) -> Value:
        match node:
            case ast.Expr(ast.Call(ast.Attribute(ast.Attribute() | ast.Subscript())) as call) if (
                not scope.outer
            ):
                self._call(call, scope, commands=True)
            case ast.Assign(targets, value):
                found = self._value(value, scope)
                for target in targets:
                    self._assign(target, found, scope)
            case ast.AnnAssign(target, value) if value:
                self._assign(target, self._value(value, scope), scope)
            case ast.AugAssign(target, operator, value):
                old, added = self._value(target, scope), items_of(self._value(value, scope))
                grows = isinstance(value, ast.List | ast.Dict | ast.Set) or isinstance(operator, ast.BitOr)
                self._change(tuple(each for each in old if grows or each.kind == "container"), None, added)
                self._assign(target, old, scope)
            case ast.Delete(targets):
                for target in targets:
                    self._assign(target, (), scope)
            case ast.Return(value):
                scope.result += self._value(value, scope)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._bind(node.name, self._decorated(node, self._function(node, scope), scope), scope)
            case ast.ClassDef():
                self._bind(node.name, self._decorated(node, self._class(node, scope), scope), scope)
            case ast.Import() | ast.ImportFrom():
                self._bind_imports(node, scope)
            case ast.Global(names):
                scope.shared |= frozenset(names)
            case ast.Nonlocal(names):
                scope.enclosed |= frozenset(names)
            case ast.Match(subject, cases):
                found = self._value(subject, scope)
                for case in cases:
                    for each in ast.walk(case.pattern):
                        if isinstance(each, ast.MatchAs) and each.name:
                            self._bind(each.name, found if each is case.pattern else items_of(found), scope)
                    self._maybe(case.body, scope)
            case ast.For(target, over, body, otherwise):
                self._assign(target, self._iterated(over, scope), scope)
                self._maybe([*body, *otherwise], scope)
            case ast.withitem(manager, target):
                found = self._value(manager, scope)
                entered = self._special(found, "__enter__")
                entered += items_of(tuple(each for each in found if each.kind == "container"))
                if target:
                    self._assign(target, entered or found, scope)
            case ast.AnnAssign():
                pass
            case _:
                for name, child in ast.iter_fields(node):
                    if isinstance(child, ast.AST):
                        self._value(child, scope)
                    elif isinstance(child, list) and name in ("body", "orelse", "finalbody"):
                        self._maybe(child, scope)
                    elif name in ("items", "handlers"):
                        for each in child:
                            self._value(each, scope)
        return ()

    def _evaluate(self, node: ast.expr, scope: Scope) -> Value:
        match node:
            case ast.Name(name):
                found = scope.get(name)
                return (Thing("library", library=name),) if found is None else found
            case ast.Attribute(holder, name):
                return self._attribute(self._value(holder, scope), name)
            case ast.Call():
                return self._call(node, scope)
            case ast.Subscript(holder, ast.Slice()):
                return self._copy(self._value(holder, scope))
            case ast.Subscript(holder, index):
                found = self._value(holder, scope)
                generic = tuple(each for each in found if each.kind == "class")
                return generic or self._special(found, "__getitem__") or items_of(found, _key(index))
            case ast.Starred(inner):
                return self._iterated(inner, scope)
            case ast.Tuple(items) if not any(isinstance(each, ast.Starred) for each in items):
                parts = ((str(at), self._value(each, scope)) for at, each in enumerate(items))
                return self._new("container", *parts)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return self._new("container", (None, union(self._value(each, scope) for each in items)))
            case ast.Dict(keys, values):
                pairs = ((key, self._value(each, scope)) for key, each in zip(keys, values, strict=True))
                return self._new("container", *((_key(k), v if k else items_of(v)) for k, v in pairs))
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                inner_scope = Scope(scope.module, {}, scope)
                for loop in node.generators:
                    self._assign(loop.target, self._iterated(loop.iter, inner_scope), inner_scope)
                item = node.value if isinstance(node, ast.DictComp) else node.elt
                return self._new("container", (None, self._value(item, inner_scope)))
            case ast.BinOp(left, operator, right):
                found = self._value(left, scope) + self._value(right, scope)
                joins = isinstance(operator, ast.Add | ast.BitOr | ast.Mult)
                return self._copy(found) if joins and found else self._new("opaque")
            case ast.BoolOp(_, choices):
                return union(self._value(each, scope) for each in choices)
            case ast.IfExp(test, one, other):
                self._value(test, scope)
                return union((self._value(one, scope), self._value(other, scope)))
            case ast.NamedExpr(target, value):
                self._assign(target, found := self._value(value, scope), scope)
                return found
            case ast.Lambda():
                return self._function(node, scope)
            case ast.Yield(value):
                scope.result += self._new("container", (None, self._value(value, scope)))
            case _:
                for child in ast.iter_child_nodes(node):
                    self._value(child, scope)
        return ()

    def _iterated(self, node: ast.expr, scope: Scope) -> Value:
        found = self._value(node, scope)
        return items_of(self._special(found, "__iter__") or found)

    def _bind_imports(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        for origin in loaded_by(node) if scope.outer else ():
            for module in self._project.loaded(scope.module, origin):
                self._import(module)
        for name, origin in bindings(node):
            if name != "*":
                self._bind(name, self._imported(origin, scope), scope)
            elif found := self._project.find(scope.module, origin):
                scope.names.update(self._import(found).parts)

    def _imported(self, origin: Import, scope: Scope) -> Value:
        found = self._project.find(scope.module, origin)
        module = (self._import(found) if found else Thing("library", library=origin.module),)
        return self._attribute(module, origin.name) if origin.name else module

    def _attribute(self, value: Value, name: str) -> Value:
        found: list[Value] = []
        for thing in value:
            if thing.kind == "library":
                found.append((Thing("library", library=f"{thing.library}.{name}"),))
            elif name == "__dict__":
                found.append((thing,))
            elif thing.module and name not in thing.parts:
                child = self._project.child(thing.module.folder, name)
                found.append((self._modules[child],) if child in self._modules else ())
            elif name in CHANGING and not thing.defines(name) and thing.kind != "class":
                found += [thing.parts.get(name, ()), (Thing("function", bound=(thing,), method=name),)]
            elif thing.kind == "class":
                found.append(self._members(thing, thing.parts.get(name) or thing.inherited(name)))
            else:
                members = () if thing.parts.get(name) else thing.inherited(name)
                is_code = any(each.code for each in members)
                found += [
                    () if is_code else thing.parts.get(name) or thing.part(name),
                    self._members(thing, members),
                ]
        return union(found)

    def _members(self, owner: Thing, members: Value) -> Value:
        """What a class has, as seen from `owner`."""
        found: list[Value] = []
        for each in members:
            listed = getattr(each.code[0], "decorator_list", ()) if each.code else ()
            marks = {getattr(mark, "id", getattr(mark, "attr", "")) for mark in listed}
            if "classmethod" in marks:
                found.append((replace(each, bound=(owner,) if owner.kind == "class" else owner.classes),))
            elif not each.code or owner.kind == "class" or "staticmethod" in marks:
                found.append((each,))
            elif marks & {"property", "cached_property", "setter"}:
                found.append(self._run(each, [(owner,)], {}))
            else:
                found.append((replace(each, bound=(owner,)),))
        return union(found)

    def _special(self, value: Value, name: str, *given: Value) -> Value:
        """Call a method such as `__setitem__`, where the project defines it."""
        methods = (
            (thing, each) for thing in value if thing.kind == "instance" for each in thing.inherited(name)
        )
        return union(self._run(each, [(thing,), *given], {}) for thing, each in methods)

    def _function(self, node: Function | ast.Lambda, scope: Scope) -> Value:
        takes = node.args
        pairs: list[tuple[ast.arg, ast.expr | None]] = [
            *zip(takes.kwonlyargs, takes.kw_defaults, strict=True)
        ]
        pairs += zip(reversed([*takes.posonlyargs, *takes.args]), reversed(takes.defaults), strict=False)
        (function,) = self._new("function", *((each.arg, self._value(given, scope)) for each, given in pairs))
        function.code, function.parts = (node, scope, function.parts), {}
        return (function,)

    def _class(self, node: ast.ClassDef, scope: Scope) -> Value:
        (made,) = self._new("class")
        made.classes = union(self._value(each, scope) for each in node.bases)
        body = Scope(scope.module, made.parts, scope, made)
        for each in node.body:
            self._value(each, body)
        for hook in made.inherited("__init_subclass__"):
            self._run(hook, [(made,)], {})
        return (made,)

    def _decorated(self, node: Function | ast.ClassDef, value: Value, scope: Scope) -> Value:
        """A library's decorator is taken to leave it as it is. To call one of Hyperchart's runs nothing."""
        for decorator in reversed(node.decorator_list):
            named = decorator.func if isinstance(decorator, ast.Call) else decorator
            if isinstance(named, ast.Name | ast.Attribute) and _is_ours(self._value(named, scope)):
                return ()
            callees = self._value(decorator, scope)
            ours = tuple(each for each in callees if each.kind in ("function", "class", "instance"))
            value = self._apply(ours, [value], {}) or value
        return value

    def _call(self, node: ast.Call, scope: Scope, *, commands: bool = False) -> Value:
        """With `commands`, a library's method is taken to change its object whatever its name."""
        given = [self._value(each, scope) for each in node.args]
        named: dict[Key, Value] = {}
        for each in node.keywords:
            value = self._value(each.value, scope)
            named[each.arg] = named.get(each.arg, ()) + (value if each.arg else items_of(value))
        if starred := [at for at, each in enumerate(node.args) if isinstance(each, ast.Starred)]:
            named[None] = union((named.get(None, ()), *given[starred[0] :]))
        match node.func:
            case ast.Attribute(ast.Call(ast.Name("super")), name):
                cls = next((each.of_class for each in scope.around() if each.of_class), None)
                first = next(iter(scope.names.values()), ())
                return self._apply(cls.inherited(name) if cls else (), [first, *given], named)
            case ast.Attribute(holder, name):
                holders = self._value(holder, scope)
                methods = self._attribute(tuple(each for each in holders if each.defines(name)), name)
                found = self._apply(methods, given, named, node)
                if others := tuple(each for each in holders if not each.defines(name)):
                    self._change(others if commands else ())
                    found += self._method(others, name, given, named, node)
                return found or self._new("opaque")
            case callee:
                return self._apply(self._value(callee, scope), given, named, node) or self._new("opaque")

    def _apply(
        self, callees: Value, given: list[Value], named: dict[Key, Value], call: ast.Call | None = None
    ) -> Value:
        found: list[Value] = []
        for callee in callees:
            if callee.kind == "class":
                found.append(self._instance(callee, given, named))
            elif callee.method:
                self._change(callee.bound, None, union(given), through=True)
            elif callee.partial:
                function, first, keywords = callee.partial
                found.append(self._apply(function, first + given, keywords | named))
            elif callee.kind == "library" and call and not _is_ours((callee,)):
                found.append(self._library_call(callee.library.rpartition(".")[2], given, named, call))
            else:
                found += [self._run(callee, given, named), self._special((callee,), "__call__", *given)]
        return union(found)

    def _instance(self, cls: Thing, given: list[Value], named: dict[Key, Value]) -> Value:
        (made,) = instance = self._new("instance")
        made.classes = (cls,)
        for each in made.inherited("__init__"):
            self._run(each, [instance, *given], named)
        if not made.inherited("__init__"):  # As with a dataclass.
            for key, value in (*named.items(), (None, union(given))):
                self._put(made, key, value)
            self._special(instance, "__post_init__")
        return instance

    def _run(self, function: Thing, given: list[Value], named: dict[Key, Value]) -> Value:
        if not function.code or function.code[0] in self._running or self._steps > _STEPS:
            return ()
        node, outer, defaults = function.code
        takes, given = node.args, [function.bound, *given] if function.bound else given
        in_order = [each.arg for each in (*takes.posonlyargs, *takes.args)]
        scope = Scope(outer.module, dict(zip(in_order, given, strict=False)), outer)
        for name in (*in_order[len(given) :], *(each.arg for each in takes.kwonlyargs)):
            scope.names[name] = named[name] if name in named else defaults.get(name, ()) + named.get(None, ())
        if takes.vararg:
            rest = union((*given[len(in_order) :], named.get(None, ())))
            scope.names[takes.vararg.arg] = self._new("container", (None, rest))
        if takes.kwarg:
            others = [(key, value) for key, value in named.items() if key not in scope.names]
            scope.names[takes.kwarg.arg] = self._new("container", *others)
        self._running.append(node)
        for each in [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body:
            self._value(each, scope)
        self._running.pop()
        return union([scope.result])

    def _method(
        self, value: Value, name: str, given: list[Value], named: dict[Key, Value], call: ast.Call
    ) -> Value:
        """One that the project does not define."""
        key = _key(call.args[0]) if call.args else None
        if name.partition("_")[0] in CHANGING or name.strip("_") in _CHANGE_FIRST:
            stored = items_of(union(given)) if name in ("update", "extend") else union(given)
            stored += union(named.values())
            self._change(value, key if name == "setdefault" else None, stored, through=name in CHANGING)
        if name in _PICK:
            return union((items_of(value, key), *given[1:]))
        return self._gathered(name, value)

    def _library_call(self, name: str, given: list[Value], named: dict[Key, Value], call: ast.Call) -> Value:
        first, key = given[0] if given else (), _key(call.args[1]) if given[1:] else None
        if name in _CHANGE_FIRST:
            self._change(first, key, union(given[1:]))
        elif name == "map":
            return self._new("container", (None, self._apply(first, list(map(items_of, given[1:])), {})))
        elif name == "partial":
            (made,) = self._new("function")
            made.partial = first, given[1:], named
            return (made,)
        elif name in ("namedtuple", "NamedTuple", "make_dataclass"):
            return self._new("class")
        elif name in ("cast", "vars"):
            return union(given[-1:])
        elif name == "getattr" and key:
            return union((self._attribute(first, key), *given[2:]))
        elif name in _PICK:
            return items_of(first)
        elif name in _COPY | _PAIR:
            (made,) = self._gathered(name, union(given))
            for key, value in named.items():
                self._put(made, key, value)
            return (made,)
        elif name[:1].isupper() and name != "Counter":
            (made,) = self._new("opaque", *((key, value) for key, value in named.items() if value))
            made.wraps = tuple(each for each in union(given) if each.kind in ("container", "instance"))
            return (made,)
        return ()

    def _gathered(self, name: str, value: Value) -> Value:
        if name in _PAIR:
            return self._new("container", (None, self._copy(value)))
        return self._copy(value) if name in _COPY else ()


def _key(index: ast.AST | None) -> Key:
    return index.value if isinstance(index, ast.Constant) and isinstance(index.value, str) else None


def _is_ours(value: Value) -> bool:
    return any(each.library.partition(".")[0] == "hyperchart" for each in value)
