"""The project's files that a statement reads while its module is imported, as far as the text names them.

No path is worked out exactly. If the statement, or code that it leads to, opens a file, then every string
there is tried as a part of a path, and the files that exist count.
"""

import ast
import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hyperchart._usercode.reach.graph import Graph, is_action
from hyperchart._usercode.reach.project import Module
from hyperchart._usercode.reach.scripts import file_hash
from hyperchart._usercode.reach.sources import Statement
from hyperchart._usercode.reach.uses import Function, Use, Uses

_READS = ("open", "read", "load", "parse", "from_file", "get_template", "genfromtxt")
"""How the names start of the functions that are taken to read a file."""
_LISTS = frozenset(("iterdir", "listdir", "scandir", "walk"))
_GLOBS = frozenset(("glob", "iglob", "rglob"))
_PATTERN = r"[\w*./-]*\.\w+|\w[\w./-]*/\*"
"""A template that is taken for a path has a suffix, or a folder."""
_DEPTH = 4
"""How many strings may name the folders on the way to a file."""


class Search(NamedTuple):
    folders: tuple[Path, ...]
    """Where a relative path may start, the likeliest first."""
    names: frozenset[str]
    patterns: frozenset[str]
    lists_folders: bool
    runs_text: bool
    """Whether a Python file may be read as data, for `exec`."""

    def hashes(self) -> dict[Path, str]:
        """The hash of each file that is there now."""
        found: dict[Path, str] = {}
        matched: set[str] = set()
        for start in self.folders:
            matches = [(name, path) for name, path in self._matches(start) if name not in matched]
            for name, path in matches:
                if (self.runs_text or path.suffix not in (".py", ".pyc")) and os.path.isfile(path):
                    with suppress(OSError):
                        found[path] = file_hash(path)
                        matched.add(name)
        return found

    def _matches(self, start: Path) -> Iterator[tuple[str, Path]]:
        named: set[Path] = set()
        for _ in range(_DEPTH):
            paths = (folder / name for folder in (start, *named) for name in self.names)
            named |= {path for path in paths if os.path.isdir(path)}
        for folder in (start, *named):
            yield from ((name, (folder / name).resolve()) for name in self.names)
        for pattern in self.patterns:
            matches = self._glob(pattern, named) or self._glob(pattern, [start])
            yield from ((pattern, path) for path in matches)
        yield from (("*", path) for path in self._glob("*", named if self.lists_folders else ()))

    def _glob(self, pattern: str, folders: Iterable[Path]) -> list[Path]:
        """If some of the strings fill the pattern, as the argument of a call does, just those are meant."""
        found = [(up, name) for up in folders for name in glob.iglob(pattern, root_dir=up, recursive=True)]
        filled = {pattern.replace("*", name) for name in self.names if not glob.has_magic(name)}
        meant = [each for each in found if each[1] in filled and pattern not in self.names and pattern != "*"]
        return [(up / name).resolve() for up, name in meant or found]


def search_for(graph: Graph, module: Module, statement: Statement) -> Search | None:
    """None if the statement reads no file."""
    if statement.is_import or not (statement.at_import.called and _reads(graph, module, statement)):
        return None
    parts = list(_led_to(graph, module, statement, calls_only=False))
    called = {name for _, uses in parts for name in uses.called}
    texts = {text for _, uses in parts for text in uses.texts if _may_be_path(text)}
    patterns = {text for _, uses in parts for text in uses.templates if re.fullmatch(_PATTERN, text)}
    joined = {text for _, uses in parts for text in uses.joined if re.fullmatch(_PATTERN, text)}
    filled = {template.replace("*", text) for template in joined for text in texts}
    if called & _GLOBS:
        patterns |= {f"**/{text}" if "rglob" in called else text for text in texts if glob.has_magic(text)}
    project = graph.project
    anchors = [each for each, uses in parts if any(use.dotted == ("__file__",) for use in uses.read)]
    if "with_suffix" in called:
        texts |= {each.path.stem + text for each in anchors for text in texts if text.startswith(".")}
    beside = [up for each in anchors for up in each.path.parents]
    folders = dict.fromkeys((*beside, Path.cwd(), *project.roots, module.path.parent))
    return Search(
        tuple(folder for folder in folders if project.owns(folder / "_")),
        frozenset(texts | filled),
        frozenset(patterns),
        bool(called & _LISTS),
        "exec" in called,
    )


def _may_be_path(text: str) -> bool:
    return bool(text.strip("./")) and len(text) < 256 and text.isprintable()


def _reads(graph: Graph, module: Module, statement: Statement) -> bool:
    """`load_dotenv` fills the environment, which is not code."""
    parts = list(_led_to(graph, module, statement, calls_only=True))
    called = {name for _, uses in parts for name in uses.called}
    for each, uses in parts:
        for effect in uses.effects:
            if effect.calls and effect.use.dotted:
                called |= _called_by_method(graph, each, effect.use)
    return any(name == "get_data" or (name.startswith(_READS) and name != "load_dotenv") for name in called)


def _called_by_method(graph: Graph, module: Module, method: Use) -> set[str]:
    """What `Prompts()` calls, or then `prompts.get()`, also through other and inherited methods."""
    pending, names = [(module, method)], {method.dotted[-1]}
    for variable in graph.resolve(module, method):
        for node in (binder.node for binder in variable.binders):
            if isinstance(value := getattr(node, "value", None), ast.Call):
                pending += [(variable.module, use) for use in Uses([value.func]).read]
            elif isinstance(node, ast.ClassDef) and variable.name == method.dotted[-1]:
                names.add("__init__")
    methods: dict[ast.AST, str] = {}
    for step in pending:
        for variable in graph.resolve(*step):
            for node in (binder.node for binder in variable.binders):
                if isinstance(node, ast.ClassDef) and node not in methods:
                    methods |= {node: ""} | {
                        each: each.name for each in node.body if isinstance(each, Function)
                    }
                    pending += [(variable.module, base) for base in Uses(node.bases).read]
    called: set[str] = set()
    while names:
        names = Uses(node for node, name in methods.items() if name and name in names).called - called
        called |= names
    return called


def _led_to(
    graph: Graph, module: Module, statement: Statement, *, calls_only: bool
) -> Iterator[tuple[Module, Uses]]:
    """What the statement runs at import, the code that it calls, and else the values that they use too."""
    pending, seen = [(module, statement.at_import, Uses(()))], {statement}
    while pending:
        module, uses, bases = pending.pop()
        yield module, uses
        calls = dict.fromkeys(effect.use for effect in uses.effects if effect.calls) | bases.read
        for use in calls if calls_only else calls | uses.read:
            for variable in graph.resolve(module, use):
                for binder in variable.binders:
                    is_code = binder.defines or isinstance(getattr(binder.node, "value", None), ast.Lambda)
                    runs = use in calls and not is_action(variable.module, binder)
                    if binder not in seen and (runs if is_code else not calls_only):
                        seen.add(binder)
                        inherited = () if calls_only else getattr(binder.node, "bases", ())
                        pending.append((variable.module, binder.uses, Uses(inherited)))
