"""A quick end for a process that is only the command.

A model's libraries leave about 200,000 objects, and Python takes half a second to collect them at exit.
That is skipped only if nothing would be lost by it.
"""

import gc
import io
import sys
from contextlib import suppress

from hyperchart._cli import console

_CLOSED_BY_THE_SYSTEM = ("socket", "asyncio")


def skip_last_collections() -> None:
    """Unless a chart's code has left something that needs its finalizer, such as an open file."""
    alive = gc.get_objects()
    kinds = {
        kind
        for kind in set(map(type, alive))
        if hasattr(kind, "__del__") and str(kind.__module__).partition(".")[0] not in _CLOSED_BY_THE_SYSTEM
    }
    if all(_is_settled(each) for each in alive if type(each) in kinds):
        # Python empties each module that outlives `sys.modules`, so what only a global holds is still freed.
        modules: list[object] = [*sys.modules.values()]
        modules.append(modules)
        gc.freeze()


def _is_settled(value: object) -> bool:
    """Whether it is a closed file, or a standard stream with nothing left to write."""
    if not isinstance(value, io.TextIOWrapper | io.BufferedReader | io.BufferedWriter | io.FileIO):
        return False
    with suppress(OSError, ValueError):
        if value.closed:
            return True
        for stream in (
            console.stdout(),
            sys.stdout,
            sys.stderr,
            sys.__stdin__,
            sys.__stdout__,
            sys.__stderr__,
        ):
            buffer = getattr(stream, "buffer", None)
            if any(value is each for each in (stream, buffer, getattr(buffer, "raw", None))):
                value.flush()
                return True
    return False
