"""Telling that a file has changed without reading it.

A file's *signature* is its inode, size and times. Two writes within one tick of the file system's clock get
the same times, so a signature proves nothing until that tick is over. A *stamp* allows for that.
"""

import os
import time
from pathlib import Path
from typing import TypeAlias

Stamp: TypeAlias = object

_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000
"""How long a file system's clock may stand still: most, and those that keep whole seconds."""


def signature(file: Path) -> str | None:
    found = status(file)
    return found and _signature(found)


def stable_signature(file: Path) -> str | None:
    """The signature, once the file system's clock has moved on, so that any write would change it."""
    time.sleep(_rest_of_tick_ns(file.stat()) / 1e9)
    return signature(file)


def stamp(file: Path | str) -> Stamp:
    """The signature. A file that was written just now has a stamp that equals no other, and is no `str`."""
    found = status(file)
    return found and stamp_of(found)


def stamp_of(status: os.stat_result) -> Stamp:
    return object() if _rest_of_tick_ns(status) else _signature(status)


def status(file: Path | str) -> os.stat_result | None:
    try:
        return os.stat(file)
    except (OSError, ValueError):
        return None


def _signature(status: os.stat_result) -> str:
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _rest_of_tick_ns(status: os.stat_result) -> int:
    tick = _TICK_NS if status.st_ctime_ns % 10**9 else _COARSE_TICK_NS
    age = time.time_ns() - status.st_ctime_ns
    return min(tick - age, tick) if abs(age) < tick else 0
