"""Masking what users' functions print, in a process whose output is stored."""

import atexit
import io
import os
import sys
import threading
from typing import Any

from hyperchart._actions.secrets import Secrets
from hyperchart._settings import Settings


class _MaskedFile(io.FileIO):
    def __init__(self, descriptor: int, settings: Settings) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._settings = settings
        self._turn = threading.RLock()
        self._environment = dict(os.environ)
        self._mask = Secrets(settings).stream()
        atexit.register(self._pass_on, b"", last=True)

    def write(self, data: Any, /) -> int:
        self._pass_on(content := bytes(data))
        return len(content)

    def _pass_on(self, data: bytes, last: bool = False) -> None:
        with self._turn:
            if self._environment != (now := dict(os.environ)):  # A chart may load a `.env` file.
                data = self._mask.held + data
                self._environment, self._mask = now, Secrets(self._settings).stream()
            _, masked = self._mask.feed(data, last)
            while masked:
                masked = masked[super().write(masked) :]


def mask_printing(settings: Settings) -> None:
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        file = _MaskedFile(descriptor, settings)
        setattr(sys, name, io.TextIOWrapper(file, "utf-8", "backslashreplace", write_through=True))
