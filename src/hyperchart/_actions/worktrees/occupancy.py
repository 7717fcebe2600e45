"""Who is at work in a worktree. What changes there while nobody of the run is, a person has changed."""

import subprocess
import time
from contextlib import suppress
from pathlib import Path

_DYING_NS = 100_000_000
"""How long after a driver's death its actions may still write."""


class Occupancy:
    def __init__(self, stamp: Path) -> None:
        self.users: set[object] = set()
        self._stamp = stamp
        self._watcher: subprocess.Popen[bytes] | None = None

    def watch(self) -> None:
        """Until `release`, a shell waits to note the moment at which this process dies."""
        self._stamp.unlink(missing_ok=True)
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", 'read x || : > "$0"', self._stamp],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={},
            start_new_session=True,
        )

    def release(self, *, in_order: bool) -> None:
        """Unless the worktree was left `in_order`, this moment is noted as a death would be."""
        if watcher := self._watcher:
            self._watcher = None
            watcher.communicate(b"\n" if in_order else b"")

    def abandoned_at(self, entered_ns: int) -> int | None:
        """When the work that began then had ended at the latest, in nanoseconds; None if nothing tells."""
        with suppress(FileNotFoundError):
            return self._stamp.stat().st_mtime_ns + _DYING_NS
        uptime = time.clock_gettime_ns(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
        return booted if (booted := time.time_ns() - uptime) > entered_ns else None
