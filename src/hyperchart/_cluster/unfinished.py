"""Carrying the declared files of an agent that has not finished from one job's folder to the next one's.

Its conversation goes on after a wait, a stop, a retry or its worker's death, and remembers having written
them. All here blocks.
"""

import json
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from hyperchart._actions.faults import ActionFault
from hyperchart._actions.files import artifacts
from hyperchart._errors import HyperchartError
from hyperchart._journal import RunFiles
from hyperchart._machine.facts import ArtifactRef
from hyperchart._values import encode

_FILE_NAME = "unfinished.json"


def keep(paths: Iterable[str], folder: Path, files: RunFiles, invocation: int) -> None:
    pins = []
    for path in paths:
        with suppress(ActionFault):  # It has not been written yet.
            pins.append(artifacts.pin(path, path, folder, files))
    if pins or kept(files, invocation):
        files.write(invocation, _FILE_NAME, encode(pins))


class PartialFiles:
    """Keeps the files whenever it is called and they have changed."""

    def __init__(self, paths: Iterable[str], folder: Path, files: RunFiles, invocation: int) -> None:
        self._paths, self._folder, self._files, self._invocation = list(paths), folder, files, invocation
        self._hashes: list[str | None] = []
        self._lock = threading.Lock()

    def __call__(self) -> None:
        # An outage must not fail the agent. The next call, or the job's end, stores them.
        with self._lock, suppress(ActionFault, HyperchartError, OSError):
            hashes = [artifacts.hash_of(artifacts.locate(path, self._folder)) for path in self._paths]
            if hashes != self._hashes:
                keep(self._paths, self._folder, self._files, self._invocation)
                self._hashes = hashes


def kept(files: RunFiles, invocation: int) -> list[ArtifactRef]:
    try:
        return msgspec.convert(
            json.loads((files.fetch(invocation) / _FILE_NAME).read_bytes()), list[ArtifactRef]
        )
    except FileNotFoundError:
        return []
