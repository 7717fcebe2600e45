"""Everything that some variables lead to, and the names and hashes that stand for it."""

import ast

from hyperchart._usercode.reach import data_files, libraries
from hyperchart._usercode.reach.graph import Graph, Variable
from hyperchart._usercode.reach.project import Module, Project
from hyperchart._usercode.reach.sources import Statement
from hyperchart._usercode.reach.uses import Function, Use, Uses
from hyperchart._values import digest

ALL_VALUES = "a value that "
"""How the name starts of the entry that hashes everything together."""


class Walk:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.code: dict[str, list[object]] = {}
        self.values: dict[str, list[object]] = {}
        self._graph = Graph(project)
        self._reached: dict[Variable, bool] = {}
        """True for those that are read, and not only stored into."""
        self._visited: set[tuple[Module, Statement]] = set()
        self._pending: list[tuple[Module, Statement]] = []
        self._lists_subclasses = False
        self._libraries: set[str] = set()
        """Those that the reached code uses."""
        self._settings: dict[Module, dict[Statement, set[str]]] = {}
        """The statements that change libraries, each with the names of those."""

    def load(self, module: Module) -> None:
        """Count the module as imported."""
        self._graph.load([module])

    def is_changed_by(self, module: Module) -> bool:
        """Count the module as imported, and say whether that makes more modules count."""
        if module in self._graph.loaded:
            return False
        alone = self._modules()
        self.load(module)
        return self._modules() != alone

    def follow(self, module: Module, uses: Uses) -> None:
        self._graph.load([module, *self._graph.imported(module, uses)])
        for group, read in ((uses.read, True), (uses.written, False)):
            for use in group:
                self.use(module, use, read=read)
                self._libraries.update(libraries.behind(self._graph, module, use))
        for use in uses.docstrings:
            for variable in self._graph.resolve(module, use):
                self._add_docstrings(variable)
        if uses.sees_everything:
            self.use(module, Use(()))
        for start, complete in uses.computed_imports:
            for found in self.project.computed(module, start, complete):
                self.use(found, Use(()))
        self._lists_subclasses |= uses.lists_subclasses

    def _add_docstrings(self, variable: Variable) -> None:
        """Those that code reads by name, as a prompt for example."""
        tree = variable.module.source.tree
        owners = [tree] if variable.name == "__doc__" else [each.node for each in variable.binders]
        for owner in owners:
            if isinstance(owner, Function | ast.ClassDef | ast.Module):
                inside = [owner] if owner is tree else ast.walk(owner)
                texts = [
                    ast.get_docstring(each) for each in inside if isinstance(each, Function | type(owner))
                ]
                name = getattr(owner, "name", "the top level")
                self.code[f"the docstring of {name} in {self.project.name_of(variable.module.path)}"] = [
                    texts
                ]

    def use(self, module: Module, use: Use, *, read: bool = True) -> None:
        for variable in self._graph.resolve(module, use):
            if read or variable.name != "*":
                self._reach(variable, read)

    def _reach(self, variable: Variable, read: bool) -> None:
        known = self._reached.get(variable)
        self._reached[variable] = read or bool(known)
        if known is None:
            module = variable.module
            statements = module.source.statements if variable.name == "*" else variable.binders
            self._pending += [(module, statement) for statement in statements]

    def _finish(self) -> None:
        """A module that is reached late may change a value that was reached early, so this goes in rounds."""
        opened: set[Variable] = set()
        while True:
            while self._pending:
                if (step := self._pending.pop()) not in self._visited:
                    self._visited.add(step)
                    self.follow(step[0], step[1].uses)
            before = len(self._reached), sum(self._reached.values())
            for variable, read in list(self._reached.items()):
                if variable.name == "*" and variable not in opened:
                    opened.add(variable)
                    self._open(variable.module)
                if (whole := Variable(variable.module, "*")) in self._graph.changers:
                    self._reach(whole, True)
                for statement, module in self._changers(variable, read).items():
                    self.project.note_import(variable.module, module)
                    if statement.defines:
                        self._reach(Variable(module, statement.defines), True)
                    if (module, statement) not in self._visited:
                        self._pending.append((module, statement))
                if self._lists_subclasses and _label(variable).startswith("class "):
                    for subclass in self._graph.subclasses(variable):
                        self._reach(subclass, True)
            self._pending += [step for step in self._library_settings() if step not in self._visited]
            if not self._pending and before == (len(self._reached), sum(self._reached.values())):
                return

    def _library_settings(self) -> list[tuple[Module, Statement]]:
        """All those of a reached module. Of one that is just imported, those for a library in use."""
        for module in self._graph.loaded - self._settings.keys():
            changed = ((s, libraries.changed_by(self._graph, module, s)) for s in module.source.statements)
            self._settings[module] = {statement: names for statement, names in changed if names}
        reached = {variable.module for variable in self._reached}
        return [
            (module, statement)
            for module, settings in self._settings.items()
            for statement, names in settings.items()
            if module in reached or names & self._libraries
        ]

    def _modules(self) -> set[Module]:
        """Those with a statement that counts."""
        self._finish()
        return {module for module, _ in self._visited}

    def _add_surroundings(self) -> None:
        """What the values depend on besides the project's variables: libraries' state, and files."""
        settings: dict[str, list[str]] = {}
        for module, statement in self._library_settings():
            for library in self._settings[module][statement]:
                name = f"the setup of {library} in {self.project.name_of(module.path)}"
                settings.setdefault(name, []).append(statement.hash)
        self.values |= {name: [digest(hashes)] for name, hashes in settings.items()}
        for module, statement in self._visited:
            if search := data_files.search_for(self._graph, module, statement):
                for path, hashed in self.project.read_by(module, statement.hash, search.hashes).items():
                    self.values[self.project.name_of(path)] = [hashed]

    def _changers(self, variable: Variable, read: bool) -> dict[Statement, Module]:
        """A function that only registers itself does not depend on the others that do."""
        changers = self._graph.changers.get(variable, {})
        return {each: module for each, module in changers.items() if read or not each.defines}

    def _open(self, module: Module) -> None:
        """Reach all of a module. The attributes of a package include its modules."""
        for statement in module.source.statements:
            for name, origins in statement.binds.items():
                for use in [Use((), origin) for origin in origins] if name == "*" else [Use((name,))]:
                    self.use(module, use)
        for child in self.project.children(module.folder):
            if child in self._graph.loaded:
                self.use(child, Use(()))

    def hashes(self, subject: str) -> dict[str, str]:
        self._finish()
        self._add_surroundings()
        for variable, read in self._reached.items():
            if parts := self._parts(variable, read):
                plain = any(each.defines or each.is_import for each in variable.binders)
                table = self.code if plain and variable.name != "*" else self.values
                name = f"{_label(variable)} in {self.project.name_of(variable.module.path)}"
                table.setdefault(name, []).append(digest(parts))
        code, values = (
            {name: digest(sorted(map(str, parts))) for name, parts in table.items()}
            for table in (self.code, self.values)
        )
        code |= self.project.unknown({variable.module for variable in self._reached})
        found = code | {name: full[-2:] for name, full in values.items()}
        if values:
            found[f"{ALL_VALUES}{subject} reads"] = digest([code, values])
        return dict(sorted(found.items()))

    def _parts(self, variable: Variable, read: bool) -> list[object]:
        source = variable.module.source
        if source.tree is None:
            return [digest(source.text.hex())]
        changers = self._changers(variable, read)
        if variable.name == "*":
            foreign = sorted(each.hash for each, module in changers.items() if module != variable.module)
            return [*(each.hash for each in source.statements if not each.binds), *foreign]
        # Of a function that registers itself, only its name and its turn matter here.
        own = {*variable.binders, *(each for each, module in changers.items() if module == variable.module)}
        parts: list[object] = [
            (each.hash, each.binds[variable.name])
            if variable.name in each.binds
            else each.defines or each.hash
            for each in sorted(own, key=_position)
        ]
        others = sorted(
            (self.project.name_of(module.path), _position(each), each.defines or each.hash)
            for each, module in changers.items()
            if module != variable.module
        )
        parts += [(file, what) for file, _, what in others]
        # `import a.b` beside `import a.c` binds one name twice, and to one thing.
        return parts[:1] if all(each.is_import for each in own) and len(set(map(str, parts))) == 1 else parts


def _position(statement: Statement) -> tuple[int, int]:
    return getattr(statement.node, "lineno", 0), getattr(statement.node, "col_offset", 0)


def _label(variable: Variable) -> str:
    if variable.name == "*":
        return "the top level"
    match variable.binders[-1].node if variable.binders else None:
        case ast.ClassDef():
            return f"class {variable.name}"
        case ast.Import() | ast.ImportFrom():
            return f"the import of {variable.name}"
        case node:
            return f"{variable.name}()" if isinstance(node, Function) else variable.name
