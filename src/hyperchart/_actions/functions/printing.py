"""Masking what users' functions print, in a process whose output is stored."""

import atexit
import io
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Any, NoReturn

from hyperchart._actions.secrets import Secrets
from hyperchart._settings import Settings


class _MaskedFile(io.FileIO):
    def __init__(self, descriptor: int, settings: Settings) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._settings = settings
        self._turn = threading.RLock()
        self._environment = dict(os.environ)
        self._mask = Secrets(settings).stream()
        atexit.register(self.pass_on, b"", last=True)

    def write(self, data: Any, /) -> int:
        self.pass_on(content := bytes(data))
        return len(content)

    def pass_on(self, data: bytes, last: bool = False) -> None:
        with self._turn:
            if self._environment != (now := dict(os.environ)):  # A chart may load a `.env` file.
                data = self._mask.held + data
                self._environment, self._mask = now, Secrets(self._settings).stream()
            _, masked = self._mask.feed(data, last)
            while masked:
                masked = masked[super().write(masked) :]


def _copy_masked(source: int, sink: int, settings: Settings) -> NoReturn:
    """Until the last writer has gone, so that a crash is logged and no child meets a closed pipe."""
    try:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        os.dup2(source, 0)
        os.closerange(3, sink + 1)
        os.chdir("/")
        log = _MaskedFile(2, settings)
        while data := os.read(0, 65536):
            with suppress(OSError):  # A full disk loses the log, and must not stop the writers.
                log.write(data)
        log.pass_on(b"", last=True)
    finally:
        os._exit(0)


def mask_printing(settings: Settings) -> None:
    """Call it before any thread is started or store opened, since it forks.

    Child processes and C libraries write to the descriptors, so these become a pipe to a filter. That is a
    process: a thread would die with a crash, and could not read while a C library holds the GIL.
    """
    source, sink = os.pipe()
    if os.fork() == 0:
        _copy_masked(source, sink, settings)
    os.dup2(sink, 1)
    os.dup2(sink, 2)
    os.close(source)
    os.close(sink)
    # Only this process knows the variables that are set in it later.
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        file = _MaskedFile(descriptor, settings)
        setattr(sys, name, io.TextIOWrapper(file, "utf-8", "backslashreplace", write_through=True))
