"""The items of a map: their type, and the `key` that tells them apart."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hyperchart._authoring.builders import calculations
from hyperchart._authoring.builders.locations import here
from hyperchart._authoring.builders.parts import ABSENT, Value, tree_of, wrong
from hyperchart._authoring.builders.proxies import Proxy, Read, Ref, Template
from hyperchart._authoring.emit import assignability
from hyperchart._usercode import pytypes
from hyperchart._usercode.pytypes import Annotation

_WANTED = "a ref to the item or a lambda that is given it, such as lambda file: file.path"


def item_type(over: object) -> Annotation:
    if isinstance(over, Read):
        return pytypes.item_of(assignability.type_of(over))
    if not isinstance(over, Mapping | list | tuple | range | set | frozenset):
        return Any
    items = over.values() if isinstance(over, Mapping) else over
    return pytypes.union(
        assignability.type_of(each._hyperchart) if isinstance(each, Ref | Template) else type(each)
        for each in items
    )


def map_key(key: object, over: object) -> Any:
    if key is None:
        return ABSENT
    if callable(key) and not isinstance(key, Proxy):
        try:
            with suppress(ValueError):  # Some built-in functions have no signature.
                inspect.signature(key).bind(None)
        except TypeError:
            wrong("'key'", key, _WANTED)
        items = over._hyperchart if isinstance(over, Ref) else over
        key = key(Ref(Read("item", here(), root=lambda: item_type(items))))
    tree = tree_of(key)
    if not isinstance(tree, Read):
        if isinstance(tree, str | int | float | list | dict | None):
            wrong("'key'", key, _WANTED)
        tree = tree_of(calculations.str(key))  # Text with refs in it.
    return Value(tree)
