"""Linux's locks on a range of a file, which belong to an open file (OFD locks).

POSIX's belong to a process: its tasks share them, and it loses them by closing any descriptor of the file.
"""

import fcntl
import os
import struct
import sys
from contextlib import suppress
from functools import cache


def set_lock(descriptor: int, kind: int, start: int, length: int) -> None:
    """`kind` is `F_RDLCK`, `F_WRLCK` or `F_UNLCK`. This never waits, and on other systems does nothing."""
    if sys.platform == "linux":
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _flock(kind, start, length))


@cache
def are_available() -> bool:
    if sys.platform == "linux":
        with suppress(OSError), open(os.devnull, "r+b") as file:
            return bool(fcntl.fcntl(file, fcntl.F_OFD_GETLK, _flock(fcntl.F_WRLCK, 0, 0)))
    return False


def _flock(kind: int, start: int, length: int) -> bytes:
    return struct.pack("hhqqi0q", kind, os.SEEK_SET, start, length, 0)
