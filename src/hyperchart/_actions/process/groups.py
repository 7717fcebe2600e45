"""Process groups that outlive neither their action nor the driver.

A group's first member is a watcher, which kills it if the driver dies. A child that calls `setsid` escapes.
"""

import asyncio
import fcntl
import os
import resource
import signal
import subprocess
import time
from asyncio.subprocess import DEVNULL, Process, SubprocessStreamProtocol
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import IO, Any, TypeAlias

from hyperchart import _limits
from hyperchart._actions.process import watchers
from hyperchart._actions.process.group_locks import GroupLock

Stream: TypeAlias = int | IO[Any]

_DYING_S = 10.0
"""How long a killed process may take to go. One that is stuck in the kernel runs none of its own code."""
_YOUNG_S = 1.0
"""In so short a time, a machine does not use up its process ids and begin again."""
_FEW_IDS = 2000
"""To ask about each of this many process ids costs about as much as to start a watcher."""
_STARTS_PER_TURN = 8
"""Between so many, the loop sees to those that have ended. So short scripts never pile up by the hundred."""


class _Shared:
    """Among the groups of one event loop."""

    def __init__(self) -> None:
        self.slots = asyncio.Semaphore(_capacity())
        self.starts = asyncio.Semaphore(_STARTS_PER_TURN)
        self.spares = watchers.Spares()


_shared: dict[asyncio.AbstractEventLoop, _Shared] = {}


class ProcessGroup:
    def __init__(self, watcher: watchers.Watcher) -> None:
        self._watcher = watcher
        self._children: list[asyncio.SubprocessTransport] = []
        self._plain: list[subprocess.Popen[bytes]] = []
        self._began, self._pid_before = time.monotonic(), _last_pid()
        self.pgid = watcher.process.pid

    async def spawn(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        stdin: Stream = DEVNULL,
        stdout: Stream = DEVNULL,
        stderr: Stream = DEVNULL,
    ) -> Process:
        """Start a child in the group."""
        loop = asyncio.get_running_loop()
        transport, protocol = await loop.subprocess_exec(
            lambda: SubprocessStreamProtocol(2 * _limits.REPLY_BYTES, loop),
            *argv,
            cwd=cwd,
            env=env,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            process_group=self.pgid,
        )
        self._children.append(transport)
        return Process(transport, protocol, loop)

    def start(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        stdin: Stream,
        stdout: Stream,
        stderr: Stream,
    ) -> subprocess.Popen[bytes]:
        """Like `spawn`, and cheaper, for a child whose streams are the caller's. See `exit_status`."""
        child = subprocess.Popen(
            argv, cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr, process_group=self.pgid
        )
        self._plain.append(child)
        return child

    def wanted_terminal(self) -> bool:
        """Whether the group was killed because a member tried to use the terminal."""
        return self._watcher.saw_terminal_use()

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pgid, number)

    def _reaped(self) -> bool:
        spawned = all(child.get_returncode() is not None for child in self._children)
        return spawned and all(child.poll() is not None for child in self._plain)

    def _only_watcher_left(self) -> bool:
        return self._reaped() and not _has_followers(self.pgid, _all_pids())

    def _is_surely_empty(self) -> bool:
        """Whether it is certain, and cheap to tell, that only the watcher is left.

        A young group's members have one of the few ids given since it began. Unlike a list of processes,
        these cannot miss one that forks and exits meanwhile: its child has a later id.
        """
        if not (self._pid_before and self._reaped() and time.monotonic() - self._began < _YOUNG_S):
            return False
        asked = self._pid_before
        while (last := _last_pid()) != asked:
            is_few = asked < last <= self._pid_before + _FEW_IDS
            if not is_few or _has_followers(self.pgid, range(asked + 1, last + 1)):
                return False
            asked = last
        return True

    def _gone(self) -> bool:
        return self._watcher.process.poll() is not None and self._reaped() and _is_gone(self.pgid)

    async def _end(self, spares: watchers.Spares | None) -> None:
        try:
            if spares and self._is_surely_empty():
                spares.keep(self._watcher)
            else:
                await self._kill()
        finally:
            for child in self._children:
                child.close()

    async def _kill(self) -> None:
        # The watcher is not reaped until after the last signal, so the id cannot be someone else's.
        try:
            if not self._only_watcher_left():
                self._signal(signal.SIGTERM)
                self._signal(signal.SIGCONT)
                await until(self._only_watcher_left, _limits.GRACE_S)
        finally:
            self._signal(signal.SIGKILL)
            self._watcher.close()
            await until(self._gone, _DYING_S)


@asynccontextmanager
async def process_group(file: Path, number: int | None = None) -> AsyncIterator[ProcessGroup]:
    """A group that starts once the last one with this lock is gone, and is itself empty after the block.

    The lock is the file, or one of many in it. It waits for its turn when many groups are open, so never
    open one inside another.
    """
    shared = _of_this_loop()
    async with shared.slots:
        async with shared.starts:
            await asyncio.sleep(0)
        with closing(GroupLock(file, number)) as lock:
            await until(lock.take, float("inf"))
            if earlier := lock.noted():
                await until(lambda: not watchers.is_running(*earlier), float("inf"))
                await until(lambda: _is_gone(earlier[0]), _DYING_S)
            watcher = shared.spares.take()
            if not (is_noted := lock.note(watcher)):
                # Without a note, the next holder still waits for a watcher that has the lock itself.
                watchers.dismiss(watcher)
                watcher = watchers.Watcher(holding=lock.file)
            group = ProcessGroup(watcher)
            try:
                yield group
            finally:
                # A loop that is ending has cancelled its tasks already, and would not end a new spare.
                is_cancelled = (task := asyncio.current_task()) and task.cancelling()
                await group._end(shared.spares if is_noted and not is_cancelled else None)
                lock.note(None)


async def exit_status(child: subprocess.Popen[bytes]) -> int:
    """Wait for a child to end. On Linux that needs no thread."""
    loop = asyncio.get_running_loop()
    try:
        handle = os.pidfd_open(child.pid)
    except (AttributeError, OSError):
        waiting = (thread := ThreadPoolExecutor(1)).submit(_reap, child)
        thread.shutdown(wait=False)
        return await asyncio.wrap_future(waiting)
    ended = asyncio.Event()
    loop.add_reader(handle, ended.set)
    try:
        await ended.wait()
    finally:
        loop.remove_reader(handle)
        os.close(handle)
    return _reap(child)


def _reap(child: subprocess.Popen[bytes]) -> int:
    try:
        status = os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1])
    except ChildProcessError:  # SIGCHLD is ignored, so the status is lost. `Popen` would call that success.
        status = 255
    child.returncode = status
    return status


async def take_lock(file: IO[bytes] | int) -> None:
    """Wait for the exclusive lock on an open file. It lasts until every copy of the descriptor is closed."""

    def taken() -> bool:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    await until(taken, float("inf"))


async def until(condition: Callable[[], bool], timeout_s: float) -> None:
    """Wait until the condition holds, or for that long."""
    deadline, pause = time.monotonic() + timeout_s, 0.0005
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(pause)
        pause = min(pause * 2, 0.05)


def _is_gone(pgid: int) -> bool:
    try:
        os.killpg(pgid, 0)
    except (ProcessLookupError, PermissionError):
        return True
    # A container's first process may never reap orphans, and their zombies still count as members.
    return not _has_followers(pgid, _all_pids())


def _last_pid() -> int:
    """The id that Linux gave to a process last, or 0 where that is not known."""
    return int(watchers.read_proc("sys/kernel/ns_last_pid") or 0)


def _all_pids() -> list[int]:
    import psutil

    return psutil.pids()


def _has_followers(pgid: int, among: Iterable[int]) -> bool:
    """Whether a member other than the leader is alive."""
    for pid in among:
        try:  # Not `suppress`, which would cost more than the question, for each process of the machine.
            if pid != pgid and os.getpgid(pid) == pgid and _is_alive(pid):
                return True
        except OSError:
            continue
    return False


def _is_alive(pid: int) -> bool:
    import psutil

    try:
        process = psutil.Process(pid)
        # A process whose first thread has ended counts as a zombie, though its other threads run.
        return process.status() not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD) or process.num_threads() > 1
    except psutil.Error:
        return False


def _of_this_loop() -> _Shared:
    loop = asyncio.get_running_loop()
    if loop not in _shared:
        for closed in [other for other in list(_shared) if other.is_closed()]:
            _shared.pop(closed, None)
        _shared[loop] = _Shared()
    return _shared[loop]


def _capacity() -> int:
    """How many groups may be open, allowing each a few descriptors and a few processes of its own."""
    files, processes = (
        resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC)
    )
    bounds = [_limits.PROCESS_GROUPS]
    if files != resource.RLIM_INFINITY:
        bounds.append((files - 64) // 6)
    if processes != resource.RLIM_INFINITY:
        bounds.append(processes // 10)
    with suppress(OSError, ValueError):
        bounds.append(int(Path("/sys/fs/cgroup/pids.max").read_text()) // 10)
    return max(2, min(bounds))
