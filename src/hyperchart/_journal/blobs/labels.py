"""The label in a run's folder, which says whose the folder is and where it was made."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from hyperchart import _values
from hyperchart._journal import disk

NAME = f".label{disk.LOCAL_ONLY}"
OWNER_LOCK = f".owner{disk.LOCAL_ONLY}"
SCRIPTS_LOCK = f"scripts{disk.LOCAL_ONLY}"
_CONTENTS = (
    "invocations/[1-9]*/",
    "blobs/" + "[0-9a-f]" * 64,
    "worktrees/lock",
    "driver.log",
    SCRIPTS_LOCK,
    OWNER_LOCK,
)


class Label(Struct, frozen=True, kw_only=True, omit_defaults=True):
    store: str
    """The identity of the store that has the run."""
    home: str = ""
    project: str = ""
    """With `home`: where they were when the run came into this home. Empty if that is not known."""
    seq: int = 0
    """How many facts the run came with. A move among them was of another home."""
    disposable: bool = False
    """The run is being added or deleted. So if the store does not have it, nobody wants these files."""
    blobs: str | None = None
    key: str | None = None
    """With `blobs`: where the run's files are in that blob store, if not under its id."""


def encode(label: Label) -> bytes:
    return _values.encode(label)


def decode(text: bytes) -> Label | None:
    try:
        return msgspec.convert(_values.decode(text), Label)
    except (ValueError, msgspec.ValidationError):
        return None


def read(folder: Path) -> Label | None:
    try:
        return decode((folder / NAME).read_bytes())
    except OSError:
        return None


def is_run_folder(folder: Path) -> bool:
    """Whether Hyperchart made it. Release 0.1.0 wrote no labels, so what is inside counts too."""
    return os.path.exists(folder / NAME) or any(next(folder.glob(pattern), None) for pattern in _CONTENTS)


def stored_run(area: Path) -> str | None:
    """The id of some run whose files are there, and are still wanted."""
    for folder in area.glob("*/"):
        if os.access(folder, os.R_OK | os.X_OK) and is_run_folder(folder):
            label = read(folder)
            if label is None or not label.disposable:
                return folder.name
    return None
