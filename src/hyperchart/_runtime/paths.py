"""State paths as people type them."""

from collections.abc import Iterable

from hyperchart._errors import HyperchartError
from hyperchart._program import StatePath


def unknown_path(path: str, known: Iterable[str], what: str = "state") -> HyperchartError:
    from difflib import get_close_matches

    known = list(filter(None, known))
    same_state = [other for other in known if StatePath(other).static == StatePath(path).static]
    near = get_close_matches(path, (same_state or known)[:20_000], 5, 0.5) or known[:10]
    hint = f"the nearest are {', '.join(near)}" if near else "there is none"
    return HyperchartError("UNKNOWN_PATH", f"'{path}' names no {what}; {hint}")
