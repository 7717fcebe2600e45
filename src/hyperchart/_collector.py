"""Sparing Python's garbage collector work. In an application it is only ever paused for a moment."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from stat import S_ISFIFO, S_ISREG

_MANY_MODULES = 50
_owns_the_process = False


@contextmanager
def paused() -> Iterator[None]:
    """For short work, such as an import, that makes many objects and next to no garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def importing() -> Iterator[None]:
    """For work that may import a big library, which the command line then never searches for garbage."""
    before = len(sys.modules)
    with paused():
        yield
        if _owns_the_process and len(sys.modules) - before > _MANY_MODULES:
            gc.freeze()


@contextmanager
def owning_the_process() -> Iterator[None]:
    """An exit is to follow. It frees no objects one by one, unless a file that was left open needs that."""
    global _owns_the_process
    _owns_the_process, inherited = True, _open_files()
    try:
        yield
    finally:
        if inherited and _open_files() <= inherited:
            gc.freeze()
        else:
            gc.unfreeze()


def _open_files() -> set[tuple[int, int]]:
    """The standard streams, and those for which an object may hold unwritten data. Empty if unknown."""
    found = set()
    with suppress(OSError):
        for name in os.listdir("/dev/fd"):
            with suppress(OSError):
                file = os.fstat(int(name))
                if S_ISREG(file.st_mode) or S_ISFIFO(file.st_mode) or int(name) <= 2:
                    found.add((file.st_dev, file.st_ino))
    return found
