"""Runs a client, and ends everything that it started: `reaper.py DRIVER_PID LOCK COMMAND...`.

Agent clients put each shell command in a session of its own, where killing a process group cannot reach it.
So this program walks the tree: when the client exits, when it is told to stop, and when the driver dies.
It holds the lock until the tree is gone. It is run by its path, and imports nothing of Hyperchart.
"""

import ctypes
import fcntl
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36
_POLL_S = 0.05
_DYING_S = 10.0


def main(driver: int, lock: str, command: list[str]) -> int:
    with suppress(PermissionError):  # It leads a session already.
        os.setsid()
    stops: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, frame: stops.append(received))
    if sys.platform == "linux":
        # Orphans then become this process's children, and stay in its tree.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with open(lock, "ab") as held:
        fcntl.flock(held, fcntl.LOCK_SH)
        if os.getppid() != driver:
            return 1
        try:
            client = subprocess.Popen(command, process_group=0)
        except OSError as error:
            print(f"cannot start {command[0]}: {error.strerror}", file=sys.stderr)
            return 127
        while client.poll() is None and not stops and os.getppid() == driver:
            time.sleep(_POLL_S)
        _kill_tree(client.pid)
        status = client.wait()
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    return 0 if stops else status if status >= 0 else 128 - status


def _kill_tree(group: int) -> None:
    # Stopped first, so that the client starts nothing and answers nothing while its commands die.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGSTOP)
    import psutil

    deadline, found = time.monotonic() + _DYING_S, True
    while found and time.monotonic() < deadline:
        found = False
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE:
                    process.kill()
                    found = True
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)
        time.sleep(0.005 * found)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
