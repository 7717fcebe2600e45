"""A map's items, by the ids that name them in paths.

1. An id depends on its own key alone, so no other item can change it. It is part of the stored format.
2. It is fit for a state's path, a file's name and a git branch: lower-case letters, digits, `_` and `-`.
3. A key that is fit already is its own id. Any other is made readable, and gets a digest of the whole key.
   A key that ends like such an id counts as unfit, so the two sorts never meet.
"""

import re
import unicodedata
from hashlib import sha256
from itertools import filterfalse

from hyperchart._chart import model
from hyperchart._chart.expressions import Expr
from hyperchart._errors import HyperchartError
from hyperchart._machine.evaluator import Evaluator
from hyperchart._machine.frames import Instance, ParallelFrame
from hyperchart._values import Json, clip, to_text

_FIT = r"[a-z0-9_][a-z0-9_-]{0,63}"
_TAKEN = r".*--[0-9a-f]{16}|con|prn|aux|nul|(com|lpt)[0-9]"
"""The ids of unfit keys, and the names of devices on Windows."""
_HEAD, _TAIL = 15, 30
"""What is kept of a long key. A path or URL says most at its end."""


def item_id(key: str) -> str:
    if re.fullmatch(_FIT, key) and not re.fullmatch(_TAKEN, key):
        return key
    ends = key if len(key) <= 1000 else f"{key[:500]} {key[-500:]}"
    letters = "".join(filterfalse(unicodedata.combining, unicodedata.normalize("NFKD", ends)))
    words = "-".join(re.findall(r"[A-Za-z0-9_]+", letters)).lower() or "item"
    if len(words) > _HEAD + 1 + _TAIL:
        words = f"{words[:_HEAD].rstrip('-')}-{words[-_TAIL:].lstrip('-')}"
    return f"{words}--{sha256(key.encode(errors='surrogatepass')).hexdigest()[:16]}"


def by_id(over: list[Json] | dict[str, Json], visits: dict[str, int], map: ParallelFrame) -> dict[str, Json]:
    """In the order of `over`."""
    items = {str(index): item for index, item in enumerate(over)} if isinstance(over, list) else over
    if (key := map.node.of(model.Map).state.key) is not None:
        return _keyed(items, key, visits, map, "{}" if isinstance(over, list) else "{!r:.80}")
    if isinstance(over, dict):
        for name in over:
            if not model.ID.fullmatch(name):
                raise _invalid(
                    f"the key {name[:80]!r} may hold only letters, digits, '_' and '-'; {model.KEY_ADVICE}"
                )
    return items


def _keyed(
    items: dict[str, Json], expr: Expr, visits: dict[str, int], map: ParallelFrame, naming: str
) -> dict[str, Json]:
    def named(place: str) -> str:
        return f"item {naming.format(place)} ({_short(items[place])})"

    places: dict[str, str] = {}
    for place, item in items.items():
        try:
            key = Evaluator(visits, Instance(map, place, item)).value(expr)
        except HyperchartError as error:
            raise HyperchartError(error.code, f"{named(place)} has no key: {error.message}") from None
        if isinstance(key, float) and key.is_integer():
            key = int(key)
        if type(key) not in (str, int):
            raise _invalid(f"the key of {named(place)} is {_short(key)}, not text or an integer")
        if (first := places.setdefault(item_id(str(key)), place)) != place:
            raise _invalid(
                f"{named(first)} and {named(place)} both have the key {_short(key)}; "
                "give the map a `key` that tells them apart"
            )
    return {id: items[place] for id, place in places.items()}


def _short(value: Json) -> str:
    return clip(repr(value) if isinstance(value, str) else to_text(value), 120)


def _invalid(message: str) -> HyperchartError:
    return HyperchartError("INVALID_MAP_ITEMS", message)
