"""State paths as people type them."""

import re
from collections.abc import Iterable

from hyperchart._errors import HyperchartError

_CONCRETE = re.compile(r"#[A-Za-z0-9_-]+|~\d+|\.\$worker(?:-\d+)?")


def static_path(path: str) -> str:
    """Without instance keys, generations and workers: the path of the state as it is written."""
    return _CONCRETE.sub("", path)


def unknown_path(path: str, known: Iterable[str], what: str = "state") -> HyperchartError:
    from difflib import get_close_matches

    known = list(known)
    same_state = [other for other in known if static_path(other) == static_path(path)]
    near = get_close_matches(path, (same_state or known)[:20_000], 5, 0.5) or known[:10]
    hint = f"the nearest are {', '.join(near)}" if near else "there is none"
    return HyperchartError("UNKNOWN_PATH", f"'{path}' names no {what}; {hint}")
