"""The `module` and `name` by which another process finds a function or a type again.

They depend only on where files lie, so they are the same whether a file is run or imported.
"""

import builtins
import os
import sys
import types
import typing
from pathlib import Path
from typing import Annotated, Any, get_args

from hyperchart._authoring.builders.callees import Callee
from hyperchart._authoring.builders.parts import Schema
from hyperchart._usercode import Declared, files, pytypes, source_of
from hyperchart._usercode.files import Executed, Namespace
from hyperchart._usercode.pytypes import Annotation, ContractName
from hyperchart._values import digest


def module_of(file: Executed, directory: Path) -> str:
    """An installed module by name, and any other by its path from the chart's folder."""
    if file.path is None or files.is_installed(file.path):
        return str(
            getattr(file.namespace.get("__spec__"), "name", file.namespace.get("__name__", "__main__"))
        )
    relative = os.path.relpath(file.path, directory)
    return relative if relative.startswith("../") else f"./{relative}"


def is_importable(callee: Callee) -> bool:
    found = _named(callee.file.namespace, callee.name)
    found = found.__wrapped__ if isinstance(found, Declared) else found
    # Each look at a class method makes a new object.
    return found is callee.function or (isinstance(found, types.MethodType) and found == callee.function)


def _named(namespace: Namespace, qualified: str) -> Any:
    first, *rest = qualified.split(".")
    found = namespace.get(first)
    for attribute in rest:
        found = getattr(found, attribute, None) if isinstance(found, type) else None
    return found


def contract_of(schema: Schema, directory: Path) -> dict[str, str] | None:
    """None if the type's JSON Schema says all that the type does."""
    annotation = schema.annotation()
    if not (validators := pytypes.validators(annotation)):
        return None
    marks = annotation.__metadata__ if pytypes.origin_of(annotation) is Annotated else ()
    mark = next((mark for mark in reversed(marks) if isinstance(mark, ContractName)), None)
    if mark is None:
        # An edit to a validator changes what a reply must be, as an edit to a field does.
        sources = [each if isinstance(each, ContractName) else source_of(each) for each in validators]
        mark = ContractName(pytypes.describe(annotation), digest(sources))
    elif len(marks) == 1:
        annotation = get_args(annotation)[0]
    file, name = _defined_in(annotation, schema)
    return {"id": mark.id, "version": mark.version, "module": module_of(file, directory), "name": name}


def origin_of(schema: Schema, directory: Path) -> dict[str, str]:
    """Where the type is that a schema was made from."""
    file, name = _defined_in(schema.annotation(), schema)
    return {"module": module_of(file, directory), "name": name}


def _defined_in(annotation: Annotation, schema: Schema) -> tuple[Executed, str]:
    """The file of a model is tried first, since importing it does less than importing the chart."""
    model = next(filter(pytypes.is_record, pytypes.walk(annotation)), None)
    origin = getattr(model, "__module__", "")
    # Runs store this name, so for Hyperchart's own types it is the public one.
    module = sys.modules.get("hyperchart" if origin.startswith("hyperchart.") else origin)
    for namespace in (*([vars(module)] if module else []), schema.site.file.namespace):
        if (name := _spelt(annotation, namespace)) is not None:
            return files.executed(namespace), name
    return schema.site.file, schema.key


def _spelt(annotation: Annotation, namespace: Namespace) -> str | None:
    """An expression that gives the type in that namespace."""
    if annotation is None or annotation is type(None) or annotation is ...:
        return "..." if annotation is ... else "None"
    if isinstance(annotation, type):
        name = annotation.__qualname__
        if _named(namespace if name.partition(".")[0] in namespace else vars(builtins), name) is annotation:
            return name
    if (variable := next((key for key, value in namespace.items() if value is annotation), None)) is not None:
        return variable
    origin = pytypes.origin_of(annotation)
    parts = [_spelt(argument, namespace) for argument in get_args(annotation)]
    if origin is Annotated or not parts or None in parts:
        return None
    if origin in (typing.Union, types.UnionType):
        return " | ".join(filter(None, parts))
    generic = _spelt(origin, namespace)
    return generic and f"{generic}[{', '.join(filter(None, parts))}]"
