"""Telling an action's own faults, which fail it, from the machine's, which only stop the run."""

import errno
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from hyperchart._machine.effects import Failure

_EXHAUSTED = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN, errno.EIO)
_TRACEBACK_CHARS = 16_000


class ActionFault(Exception):
    """The action, or what it was given, is at fault. Executors turn this into a `Failure`."""

    def __init__(self, code: str, message: str, sort: Literal["error", "permanent"] = "permanent") -> None:
        super().__init__(message)
        self.failure = Failure(code, message, sort)


def reason_for(error: OSError | ValueError) -> str:
    """Why a user's path or command was unusable. If the machine ran out of something, raises it again."""
    if isinstance(error, OSError):
        if error.errno in _EXHAUSTED:
            raise error
        return error.strerror or str(error)
    return str(error)


@contextmanager
def failing_as(code: str, problem: str) -> Iterator[None]:
    """For a block that uses a user's path. An `OSError` becomes this fault, with its reason added."""
    try:
        yield
    except OSError as error:
        raise ActionFault(code, f"{problem}: {reason_for(error)}") from None


def describe(error: BaseException) -> str:
    """An exception of user code as text: its type and message, then its traceback from the user's frames."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("hyperchart."):
        frames = frames.tb_next
    report = traceback.TracebackException(type(error), error, frames)
    headline = shorten(f"{type(error).__qualname__}: {report}".removesuffix(": "), 2_000)
    return f"{headline}\n{shorten(''.join(report.format()), _TRACEBACK_CHARS)}".rstrip()


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]} … {text[-limit // 2 :]}"
