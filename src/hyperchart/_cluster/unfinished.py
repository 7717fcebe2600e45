"""Carrying the declared files of an agent that has not finished from one job's folder to the next one's.

Its conversation goes on after a wait, a stop or a retry, and remembers having written them. All here blocks.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from hyperchart._actions import artifacts
from hyperchart._actions.faults import ActionFault
from hyperchart._journal import RunFiles
from hyperchart._machine.facts import Pinned
from hyperchart._values import encode

_FILE_NAME = "unfinished.json"


def keep(paths: Iterable[str], folder: Path, files: RunFiles, invocation: int) -> None:
    pins = []
    for path in paths:
        with suppress(ActionFault):  # It has not been written yet.
            pins.append(artifacts.pin(path, path, folder, files))
    if pins or kept(files, invocation):
        files.write(invocation, _FILE_NAME, encode(pins))


def kept(files: RunFiles, invocation: int) -> list[Pinned]:
    try:
        return msgspec.convert(json.loads((files.fetch(invocation) / _FILE_NAME).read_bytes()), list[Pinned])
    except FileNotFoundError:
        return []
