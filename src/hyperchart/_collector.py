"""Keeping Python's garbage collector from work that would find nothing."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def paused() -> Iterator[None]:
    """For short work, such as an import, that makes many objects and next to no garbage."""
    was_enabled, modules = gc.isenabled(), len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if len(sys.modules) > modules:
                _promote()
            gc.enable()


def _promote() -> None:
    """Move all objects to the oldest generation, where modules would get to only by being walked twice.

    Only full collections find garbage there, and this brings none nearer. So it must be done seldom.
    """
    if not gc.get_freeze_count():  # What the program itself has frozen must stay so.
        gc.freeze()
        gc.unfreeze()
