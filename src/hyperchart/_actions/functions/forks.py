"""Keeping the signals of a process that a function forks apart from the driver's.

A fork inherits asyncio's handlers, which only pass a signal on to the parent's loop. So a
`multiprocessing.Pool` that ended its workers would stop the run, and leave the workers alive. An
application's own forks are left as they are.
"""

import os
import signal
import threading

from hyperchart import _usercode

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_forking = threading.local()
every_fork = threading.Event()
"""Set in a process that exists for a run, where any thread that forks was started by a function."""


def _hold() -> None:
    """A signal may reach the child before it has run at all."""
    ours = every_fork.is_set() or _usercode.current.get(None) is not None
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS) if ours else None


def _release() -> None:
    if _forking.mask is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _reset() -> None:
    for number in () if _forking.mask is None else _STOPS:
        if getattr(signal.getsignal(number), "__module__", None) == "asyncio.unix_events":
            signal.set_wakeup_fd(-1)
            signal.signal(number, signal.SIG_DFL)
    _release()


def keep_signals_apart() -> None:
    os.register_at_fork(before=_hold, after_in_parent=_release, after_in_child=_reset)
