"""Rules about the source itself: imports form no cycle, and every public name is explained."""

import ast
import graphlib
import itertools
import typing
from pathlib import Path

import hyperchart
import hyperchart.testing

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
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES) > 100


def test_every_public_type_alias_has_a_docstring():
    aliases = {name for name in hyperchart.__all__ if typing.get_origin(getattr(hyperchart, name))}
    explained = {
        statement.target.id
        for file in MODULES.values()
        for statement, after in itertools.pairwise(ast.parse(file.read_bytes()).body)
        if isinstance(statement, ast.AnnAssign) and isinstance(after, ast.Expr)
    }
    assert aliases and aliases - explained == set()
