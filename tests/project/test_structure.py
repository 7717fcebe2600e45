"""Rules about the source itself: imports form no cycle, and every public name is explained."""

import ast
import functools
import graphlib
import inspect
import itertools
import typing
from pathlib import Path

import hyperchart
import hyperchart.testing

METHODS = (property, functools.cached_property, classmethod, staticmethod)
SOURCE = Path(hyperchart.__file__).parent
MODULES = {
    ".".join(file.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in SOURCE.rglob("*.py")
}


def imported_by(file):
    """Also inside functions, and for type checkers alone."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield whole if (whole := f"{node.module}.{alias.name}") in MODULES else node.module


def test_no_modules_import_each_other():
    graph = {name: MODULES.keys() & imported_by(file) for name, file in MODULES.items()}
    graph["hyperchart"] = MODULES.keys() & imported_by(SOURCE / "__init__.pyi")
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES) > 100


def public():
    """Each public function and class, and the methods and properties that Hyperchart gives the classes."""
    for module in (hyperchart, hyperchart.testing):
        for name in module.__all__:
            found = getattr(module, name)
            if inspect.isclass(found) or inspect.isfunction(found):
                yield name, found
            for base in found.__mro__ if inspect.isclass(found) else ():
                for member, value in vars(base).items() if base.__module__.startswith("hyperchart") else ():
                    is_code = inspect.isfunction(value) or isinstance(value, METHODS)
                    if is_code and not member.startswith("_"):
                        yield f"{name}.{member}", value


def test_every_public_name_has_a_docstring():
    names = dict(public())
    assert {"chart", "Chart.data", "Context.workdir", "simulate"} <= names.keys()
    # A dataclass with no docstring is given its signature as one.
    assert [
        name for name, found in names.items() if (found.__doc__ or f"{name}(").startswith(f"{name}(")
    ] == []


def test_every_public_type_alias_has_a_docstring():
    aliases = {name for name in hyperchart.__all__ if typing.get_origin(getattr(hyperchart, name))}
    explained = {
        statement.target.id
        for file in MODULES.values()
        for statement, after in itertools.pairwise(ast.parse(file.read_bytes()).body)
        if isinstance(statement, ast.AnnAssign) and isinstance(after, ast.Expr)
    }
    assert aliases and aliases - explained == set()
