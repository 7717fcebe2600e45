"""Writing to local disks so that neither a kill nor a power cut leaves half a file."""

import errno
import fcntl
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hyperchart._errors import HyperchartError
from hyperchart._settings import HOME_NAME

CHUNK = 1024 * 1024
LOCAL_ONLY = ".lock"
"""A file whose name ends this way is never published, copied or exported."""
SCRATCH = f".partial{LOCAL_ONLY}"
"""Ends the name of a file that is still being written, or whose writer was killed."""


def make_home(home: Path) -> None:
    """Make the home private and hide it from git.

    A folder that also has the user's things stays as it is. What is put there is private by itself.
    """
    make_folder(home.parent, 0o777)
    make_folder(home)
    ignore = home / ".gitignore"
    hidden = os.path.exists(ignore) and os.path.getsize(ignore) > 0
    ours = home.name == HOME_NAME or (hidden and ignore.read_bytes() == b"*\n")
    if ours or set(os.listdir(home)) <= {ignore.name}:
        make_private(home)
        if not hidden:
            ignore.write_text("*\n", encoding="utf-8")


def make_private(path: Path) -> None:
    """Take away the access of others, which a copy, an unpacked archive or a checkout may have given."""
    # A mounted volume may belong to someone else.
    with suppress(FileNotFoundError, PermissionError):
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o7700)


def make_folder(folder: Path, mode: int = 0o700) -> None:
    """Make a folder and its parents, durably."""
    if not folder.is_dir():
        make_folder(folder.parent, mode)
        folder.mkdir(mode, exist_ok=True)
        sync_folder(folder.parent)


def sync(fd: int) -> None:
    if sys.platform == "darwin":
        # There, fsync stops at the drive's cache. Network file systems refuse the stronger call.
        with suppress(OSError):
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
    os.fsync(fd)


def sync_folder(folder: Path) -> None:
    fd = os.open(folder, os.O_RDONLY)
    try:
        sync(fd)
    finally:
        os.close(fd)


@contextmanager
def scratch(folder: Path) -> Iterator[tuple[BinaryIO, Path]]:
    """A new, private file for `atomic_replace` to move into place. If it is not moved, it is removed."""
    path = folder / f".{os.urandom(8).hex()}{SCRATCH}"
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file, path
    finally:
        path.unlink(missing_ok=True)


def atomic_replace(file: BinaryIO, path: Path, target: Path) -> None:
    file.flush()
    sync(file.fileno())
    path.replace(target)
    sync_folder(target.parent)


def write_file(source: BinaryIO, target: Path) -> None:
    make_folder(target.parent)
    with scratch(target.parent) as (file, path):
        shutil.copyfileobj(source, file)
        atomic_replace(file, path, target)


def share_file(source: Path, target: Path) -> None:
    """Give a file that never changes a second name; or copy it, where links cannot be made."""
    make_folder(target.parent)
    try:
        os.link(source, target)
    except OSError:
        with source.open("rb") as file:
            write_file(file, target)
        target.chmod(0o400)
    else:
        sync_folder(target.parent)


def remove_folder(folder: Path, *, last: str | None = None) -> None:
    """A removal that is cut short leaves the entry `last`."""
    if os.path.lexists(folder):
        for entry in list(folder.iterdir()) if last and not folder.is_symlink() else ():
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            elif entry.name != last:
                entry.unlink(missing_ok=True)
        shutil.rmtree(folder)


def walk(folder: Path, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """The plain files below a folder, by relative name. Links and local-only files are left out."""
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except FileNotFoundError:
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from walk(folder / entry.name, f"{prefix}{entry.name}/")
        elif entry.is_file(follow_symlinks=False) and not entry.name.endswith(LOCAL_ONLY):
            try:
                status = entry.stat()
            except FileNotFoundError:
                continue
            yield prefix + entry.name, status


def stays_inside(name: str) -> bool:
    """Whether a name from elsewhere is one that `walk` could have given."""
    parts = name.split("/")
    return "\0" not in name and not name.endswith(LOCAL_ONLY) and not {"", ".", ".."}.intersection(parts)


def version(status: os.stat_result) -> str:
    """Text that changes when a file does."""
    return f"{status.st_size}-{status.st_mtime_ns}"


def failure(place: object, error: OSError) -> HyperchartError:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    remedy = "Free some disk space" if full else "Check that the folder is there and yours to write"
    return HyperchartError(
        "STORE_FAILED",
        f"Cannot use {error.filename or place}: {error.strerror or error}. {remedy}, then try again.",
    )


@contextmanager
def reporting(place: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise failure(place, error) from None
