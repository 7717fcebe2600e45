"""This process's environment, for code that reads all of it for each action.

To go through `os.environ` itself raises `KeyError` if a function on another thread removes a variable.
"""

import os
from collections.abc import Mapping

_last: tuple[object, Mapping[str, str]] = None, {}


def process_variables() -> Mapping[str, str]:
    """What `os.environ` holds now. That decodes each entry on every read, and this only after a change."""
    global _last
    encoded = getattr(os.environ, "_data", None)
    if encoded is None:
        return dict(os.environ)
    known, variables = _last
    if known != encoded:
        known = encoded.copy()
        variables = {os.fsdecode(name): os.fsdecode(value) for name, value in known.items()}
        _last = known, variables
    return variables
