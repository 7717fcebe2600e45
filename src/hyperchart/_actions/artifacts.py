"""Declared files in the working directory: making room for them, pinning them, and putting them back.

Everything here blocks.
"""

import hashlib
import os
import shutil
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from hyperchart._actions.faults import ActionFault, reason_for
from hyperchart._actions.workplace import Files
from hyperchart._machine.facts import Pinned

SAVED = Path(".hyperchart", "saved")
"""Under the working directory: where a changed file goes before its pinned bytes replace it."""

_restoring = threading.Lock()
"""Map instances often need the same file at once; only the first may find it changed."""


def locate(path: str, workdir: Path) -> Path:
    """Where an artifact's path leads once links are followed, which must be inside the working directory."""
    root = Path(os.path.realpath(workdir))
    try:
        target = Path(os.path.realpath(root / path))
    except ValueError as error:
        raise ActionFault("INVALID_ARTIFACT_PATH", f"{path!r} cannot be a file's name: {error}") from None
    if root not in target.parents:
        raise ActionFault(
            "INVALID_ARTIFACT_PATH",
            f"the artifact path {path!r} leads to {target}, which is not inside the working directory {root}",
        )
    return target


def make_room(paths: Iterable[str], workdir: Path) -> None:
    for path in paths:
        try:
            locate(path, workdir).parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ActionFault(
                "INVALID_ARTIFACT_PATH",
                f"cannot make the folder of the artifact {path!r}: {reason_for(error)}",
            ) from None


def pin(name: str, path: str, workdir: Path, files: Files) -> Pinned:
    """Copy the artifact into the store."""
    try:
        # Opening a named pipe would otherwise wait for a writer.
        descriptor = os.open(locate(path, workdir), os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except FileNotFoundError:
        raise ActionFault("MISSING_ARTIFACT", f"the artifact '{name}' was not written to {path}") from None
    except OSError as error:
        message = f"cannot read the artifact '{name}' at {path}: {reason_for(error)}"
        raise ActionFault("INVALID_ARTIFACT", message) from None
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISREG(mode):
        os.close(descriptor)
        raise ActionFault("INVALID_ARTIFACT", f"the artifact '{name}' at {path} is not a regular file")
    with open(descriptor, "rb") as source:
        sha256, size = files.put(source)
    return Pinned(path=path, sha256=sha256, size=size, executable=bool(mode & stat.S_IXUSR))


def restore(pinned: Pinned, workdir: Path, files: Files, label: str = "") -> str | None:
    """Give the file its pinned bytes. If that would lose anything, first save it, and say where.

    What is saved under a `label` can be found again with `saved_under`.
    """
    target = locate(pinned.path, workdir)
    try:
        if _hash_of(target) == pinned.sha256:
            return None
        with _restoring:
            if (found := _hash_of(target)) == pinned.sha256:
                return None
            blob = files.blob(pinned.sha256)
            unique = not files.has(found) if found else os.path.lexists(target)
            saved = _save(target, workdir, label) if unique else None
            _replace(target, blob, pinned.executable)
            return saved
    except OSError as error:
        message = f"cannot restore the artifact {pinned.path}: {reason_for(error)}"
        raise ActionFault("UNREADABLE_ARTIFACT", message) from None


def _hash_of(file: Path) -> str | None:
    with suppress(FileNotFoundError):
        if file.is_file():
            with file.open("rb") as source:
                return hashlib.file_digest(source, "sha256").hexdigest()
    return None


def saved_under(label: str, workdir: Path) -> Iterator[tuple[str, str]]:
    """The path of each file that was saved under this label, and where it is now."""
    for folder in sorted((workdir / SAVED).glob(f"*-{label}")):
        copy = folder
        # A folder holds one saved file. Whatever stood in that file's place is somewhere down this line.
        while copy.is_dir() and not copy.is_symlink() and len(inside := os.listdir(copy)) == 1:
            copy /= inside[0]
        if copy != folder and not (copy.is_dir() and not os.listdir(copy)):
            yield copy.relative_to(folder).as_posix(), str(copy)


def _save(target: Path, workdir: Path, label: str) -> str:
    shelf = workdir / SAVED
    shelf.mkdir(parents=True, exist_ok=True)
    (shelf / ".gitignore").write_text("*\n")
    number = len(os.listdir(shelf))
    while (folder := shelf / (f"{number}-{label}" if label else str(number))).exists():
        number += 1
    copy = folder / target.relative_to(os.path.realpath(workdir))
    copy.parent.mkdir(parents=True)
    shutil.move(target, copy)
    return str(copy)


def _replace(target: Path, blob: Path, executable: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".hyperchart-{os.urandom(6).hex()}")
    try:
        draft.touch(0o777 if executable else 0o666, exist_ok=False)
        shutil.copyfile(blob, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
