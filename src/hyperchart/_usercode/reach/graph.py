"""From names to the statements that give them their values, across the project's modules."""

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hyperchart._usercode.reach.aliases import Aliases
from hyperchart._usercode.reach.project import Module, Project
from hyperchart._usercode.reach.sources import Statement
from hyperchart._usercode.reach.uses import Function, Use, Uses


class Variable(NamedTuple):
    """A name at the top of a module. The name `*` stands for all of them."""

    module: Module
    name: str

    @property
    def binders(self) -> list[Statement]:
        return self.module.source.binders.get(self.name, [])


class Graph:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.changers: dict[Variable, dict[Statement, Module]] = {}
        """The statements that may change a variable's value while the modules are imported."""
        self.loaded: set[Module] = set()
        self._aliases = Aliases(project)
        self._resolved: dict[tuple[Module, Use], list[Variable]] = {}
        self._effects: dict[tuple[Variable, int], tuple[list[Variable], list[tuple[Variable, int]]]] = {}

    def resolve(self, module: Module, use: Use) -> list[Variable]:
        """Each variable on the way from a use, through imports, to a definition."""
        if (module, use) in self._resolved:
            return self._resolved[module, use]
        found = self._resolved[module, use] = []
        pending, seen = [(module, use, False)], set()
        while pending:
            if (step := pending.pop()) in seen:
                continue
            seen.add(step)
            module, (dotted, origin), from_outside = step
            if origin is not None:
                # Two modules that import a name from each other could make it grow without end.
                if (target := self.project.find(module, origin)) and len(dotted) < 32:
                    pending.append((target, Use((origin.name, *dotted) if origin.name else dotted), True))
                continue
            if not dotted or dotted[0] == "__dict__":
                found.append(Variable(module, "*"))
                continue
            found.append(variable := Variable(module, dotted[0]))
            for statement in variable.binders:
                pending += [(module, Use(dotted[1:], each), False) for each in statement.binds[dotted[0]]]
            if from_outside and (child := self.project.child(module.folder, dotted[0])):
                pending.append((child, Use(dotted[1:]), True))
            elif from_outside and not variable.binders and "__getattr__" in module.source.binders:
                found.append(Variable(module, "*"))
            for starred in self._starred(module):
                if self._offers(starred, dotted[0], set()):
                    found.append(Variable(starred, "*"))
                    pending.append((starred, Use(dotted), True))
        return found

    def _starred(self, module: Module) -> list[Module]:
        origins = (origin for each in module.source.binders.get("*", ()) for origin in each.binds["*"])
        return [found for origin in origins if (found := self.project.find(module, origin))]

    def _offers(self, module: Module, name: str, seen: set[Module]) -> bool:
        seen.add(module)
        if name in module.source.binders or self.project.child(module.folder, name):
            return True
        return any(self._offers(each, name, seen) for each in self._starred(module) if each not in seen)

    def load(self, modules: Iterable[Module]) -> None:
        """Note what importing these modules changes."""
        pending, new = list(modules), []
        while pending:
            if (module := pending.pop()) in self.loaded:
                continue
            self.loaded.add(module)
            new.append(module)
            pending += self.project.packages_around(module)
            for statement in module.source.statements:
                for imported in self.imported(module, statement.at_import):
                    self.project.note_import(module, imported)
                    pending.append(imported)
                for variable in self._changed_by(module, statement):
                    self.changers.setdefault(variable, {})[statement] = module
        for module in new:
            for statement in module.source.statements:
                if not self._only_binds(module, statement):
                    for owner, name in self._aliases.changed_by(module, statement):
                        self.changers.setdefault(Variable(owner, name), {})[statement] = module

    def _only_binds(self, module: Module, statement: Statement) -> bool:
        """Whether it runs none of the project's code and stores into nothing, like most of a chart."""
        effects = statement.at_import.effects
        if not (statement.defines or statement.is_import):
            plain = isinstance(statement.node, ast.Assign | ast.AnnAssign)
            if (
                not plain
                or "map" in statement.at_import.called
                or not all(effect.calls for effect in effects)
            ):
                return False
        bases = Uses(getattr(statement.node, "bases", ())).read
        uses = (*bases, *(effect.use for effect in effects))
        used = (variable for use in uses for variable in self.resolve(module, use))
        return all(by.is_import or is_action(each.module, by) for each in used for by in each.binders)

    def imported(self, module: Module, uses: Uses) -> Iterator[Module]:
        for origin in uses.imports:
            yield from self.project.loaded(module, origin)
        for start, complete in uses.computed_imports:
            yield from self.project.computed(module, start, complete)

    def _changed_by(self, module: Module, statement: Statement) -> Iterator[Variable]:
        changed, pending = self._direct(module, statement.at_import, 0)
        yield from changed
        yield from self._wholes(module, statement.at_import.written, set())
        if isinstance(statement.node, ast.ClassDef):
            for base in self._watching_bases(module, statement.node, set()):
                yield base
                pending.append((base, 1))
        seen = set()
        while pending:
            if (call := pending.pop()) not in seen:
                seen.add(call)
                changed, called = self._when_called(*call)
                yield from changed
                pending += called

    def _wholes(self, module: Module, parts: Iterable[Use], seen: set[Statement]) -> Iterator[Variable]:
        """What these are a part of, or another name for, as after `db = CONFIG["db"]`."""
        for part in [variable for use in parts for variable in self.resolve(module, use)]:
            for binder in set(part.binders) - seen:
                seen.add(binder)
                for use in _taken_from(binder.node):
                    wholes = self.resolve(part.module, use)
                    yield from (whole for whole in wholes if _can_change(whole, use, rebinds=False))
                    yield from self._wholes(part.module, [use], seen)

    def _direct(
        self, module: Module, uses: Uses, depth: int
    ) -> tuple[list[Variable], list[tuple[Variable, int]]]:
        """What the code changes and what it calls, leaving out functions that lie deeper than `depth`."""
        changed, called = [], []
        for effect in uses.effects:
            for variable in self.resolve(module, effect.use) if effect.depth <= depth else ():
                if effect.calls:
                    called.append((variable, effect.calls))
                elif _can_change(variable, effect.use, effect.rebinds):
                    changed.append(variable)
        return changed, called

    def _when_called(self, callee: Variable, calls: int) -> tuple[list[Variable], list[tuple[Variable, int]]]:
        if (callee, calls) not in self._effects:
            changed, called = self._effects[callee, calls] = [], []
            for statement in callee.binders:
                if not statement.is_import and not is_action(callee.module, statement):
                    more = self._direct(callee.module, statement.uses, calls)
                    changed += more[0]
                    called += more[1]
        return self._effects[callee, calls]

    def _watching_bases(self, module: Module, node: ast.ClassDef, seen: set[Variable]) -> Iterator[Variable]:
        """The bases and metaclasses that learn of a new class."""
        for use in Uses([*node.bases, *node.keywords]).read:
            for base in self.resolve(module, use):
                for statement in base.binders if base not in seen else ():
                    seen.add(base)
                    if isinstance(found := statement.node, ast.ClassDef):
                        hooked = any(getattr(each, "name", "") == "__init_subclass__" for each in found.body)
                        meta = any(getattr(each, "id", "") == "type" for each in found.bases)
                        if hooked or meta:
                            yield base
                        yield from self._watching_bases(base.module, found, seen)

    def subclasses(self, base: Variable) -> Iterator[Variable]:
        for module in sorted(self.loaded, key=lambda each: each.path):
            for statement in module.source.statements:
                if isinstance(node := statement.node, ast.ClassDef) and any(
                    base in self.resolve(module, use) for use in Uses(node.bases).read
                ):
                    yield Variable(module, node.name)


def _taken_from(binder: ast.AST) -> Iterable[Use]:
    """The name that an assignment or a loop takes its value from, unless that is a new object."""
    value = binder.iter if isinstance(binder, ast.For) else getattr(binder, "value", None)
    while True:
        match value:
            case ast.Subscript(inner, index) if not isinstance(index, ast.Slice):
                value = inner
            case ast.Call(ast.Attribute(inner, "values" | "items" | "get" | "setdefault")):
                value = inner
            case _:
                return Uses([value]).read if isinstance(value, ast.Name | ast.Attribute) else ()


def _can_change(variable: Variable, use: Use, rebinds: bool) -> bool:
    """To hand a number or a function to other code, or to call into a library, changes no value."""
    if variable.name == "*":
        return rebinds
    if rebinds and use.dotted[-1:] == (variable.name,):
        return True
    for statement in variable.binders:
        match statement.node:
            case ast.Assign(value=ast.Constant()) | ast.AnnAssign(value=ast.Constant()):
                pass
            case _ if statement.is_import:
                pass
            case node if rebinds or not isinstance(node, Function) or node.decorator_list:
                return not is_action(variable.module, statement)
    return False


def is_action(module: Module, statement: Statement) -> bool:
    """Whether Hyperchart decorates it. A chart that calls such a function runs nothing."""
    decorators = Uses(getattr(statement.node, "decorator_list", ()))
    names = [effect.use.dotted[0] for effect in decorators.effects if effect.calls and effect.use.dotted]
    names += [use.dotted[0] for use in decorators.read if use.dotted and not names]
    return any(
        origin.module == "hyperchart"
        for name in names
        for binder in module.source.binders.get(name, ())
        for origin in binder.binds[name]
    )
