"""A module's text, cut into the statements of its top level."""

import ast
import functools
from collections.abc import Iterator

from hyperchart._usercode.parsing import tree_of
from hyperchart._usercode.reach import syntax
from hyperchart._usercode.reach.uses import Function, Import, Uses, bound_in


class Statement:
    """`conditions` is the syntax around it that decides whether it runs."""

    def __init__(self, node: ast.AST, conditions: tuple[ast.AST, ...] = ()) -> None:
        self.node = node
        self.conditions = conditions
        self.binds: dict[str, list[Import]] = bound_in([node])[0]
        self.defines = node.name if isinstance(node, Function | ast.ClassDef) else None
        self.is_import = isinstance(node, ast.Import | ast.ImportFrom)

    @functools.cached_property
    def uses(self) -> Uses:
        return Uses([self.node, *self.conditions])

    @functools.cached_property
    def at_import(self) -> Uses:
        return Uses([self.node], bodies=False)

    @functools.cached_property
    def hash(self) -> str:
        """An import has no hash of its own: each name that it binds counts alone."""
        return syntax.hash_of([*self.conditions] if self.is_import else [*self.conditions, self.node])


class Source:
    def __init__(self, text: bytes) -> None:
        self.text = text
        self.tree = tree_of(text)
        self.statements: list[Statement] = []
        self.main: list[Statement] = []
        """Those under `if __name__ == "__main__"`, which a process that imports the file never runs."""
        self.statements += self._cut(self.tree.body if self.tree else [], ())
        self.binders = _by_name(self.main) | _by_name(self.statements)

    def _cut(self, body: list[ast.stmt], conditions: tuple[ast.AST, ...]) -> Iterator[Statement]:
        for node in body:
            match node:
                case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")])):
                    self.main += self._cut(node.body, conditions)
                    yield from self._cut(node.orelse, conditions)
                case ast.If(test):
                    if bound_in([test])[0]:
                        yield Statement(test, conditions)
                    yield from self._cut(node.body, (*conditions, test))
                    yield from self._cut(node.orelse, (*conditions, ast.UnaryOp(ast.Not(), test)))
                case _ if not syntax.does_nothing(node):
                    yield Statement(node, conditions)

    @functools.cached_property
    def everything(self) -> Uses:
        return Uses(self.tree.body if self.tree else [])

    @functools.cached_property
    def search_path(self) -> list[str]:
        """The folders that the text spells out in what it adds to `sys.path`."""
        found = []
        for node in ast.walk(self.tree) if self.tree and b"sys.path" in self.text else ():
            match node:
                case ast.Call(ast.Attribute(ast.Attribute(ast.Name("sys"), "path")), [*_, added]):
                    parts = [each for each in ast.walk(added) if isinstance(each, ast.Constant)]
                    parts.sort(key=lambda each: (each.lineno, each.col_offset))
                    found.append("/".join(each.value for each in parts if isinstance(each.value, str)))
        return found


def _by_name(statements: list[Statement]) -> dict[str, list[Statement]]:
    found: dict[str, list[Statement]] = {}
    for statement in statements:
        for name in statement.binds:
            found.setdefault(name, []).append(statement)
    return found


@functools.lru_cache(maxsize=2048)
def source_from(text: bytes) -> Source:
    return Source(text)
