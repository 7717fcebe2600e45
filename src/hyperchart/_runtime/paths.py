"""State paths as people type them."""

from collections.abc import Iterable

from hyperchart._errors import HyperchartError
from hyperchart._machine.items import item_id
from hyperchart._program import StatePath


def unknown_path(path: str, known: Iterable[str], what: str = "state") -> HyperchartError:
    from difflib import get_close_matches

    known = list(filter(None, known))
    if meant := _with_id(path, known):
        return HyperchartError(
            "UNKNOWN_PATH", f"'{path}' has an item's key in place of its id; write {meant}"
        )
    same_state = [other for other in known if StatePath(other).static == StatePath(path).static]
    near = get_close_matches(path, (same_state or known)[:20_000], 5, 0.5) or known[:10]
    hint = f"the nearest are {', '.join(near)}" if near else "there is none"
    return HyperchartError("UNKNOWN_PATH", f"'{path}' names no {what}; {hint}")


def _with_id(path: str, known: list[str]) -> str | None:
    """The path that was meant, if it has a key such as `docs/a.md`, whose dots may not be the path's."""
    map, _, rest = path.partition("#")
    parts = rest.split(".")
    for end in range(min(len(parts), 32) if rest else 0, 0, -1):
        meant = ".".join((f"{map}#{item_id('.'.join(parts[:end]))}", *parts[end:]))
        if meant != path and meant in known:
            return meant
    return None
