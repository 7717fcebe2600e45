"""Declared files in the working directory: making room for them, pinning them, and putting them back.

Everything here blocks.
"""

import fcntl
import hashlib
import os
import shutil
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hyperchart._actions.context import Files
from hyperchart._actions.faults import ActionFault, failing_as, reason_for
from hyperchart._machine.facts import ArtifactRef
from hyperchart._settings import HOME_NAME

_restoring = threading.Lock()
"""Map instances often need the same file at once; only the first may find it changed."""


def locate(path: str, workdir: Path, home: Path | None = None) -> Path:
    """Where an artifact's path leads once links are followed, which must be among the user's own files."""
    root = Path(os.path.realpath(workdir))
    try:
        target = Path(os.path.realpath(root / path))
    except ValueError as error:
        raise ActionFault("INVALID_ARTIFACT_PATH", f"{path!r} cannot be a file's name: {error}") from None
    if root not in target.parents:
        where = f"is not inside the working directory {root}"
    elif ".git" in (parts := [part.lower() for part in target.relative_to(root).parts]):
        where = "is among git's own files"
    # A worktree lies inside the home.
    elif HOME_NAME in parts or (home and target.is_relative_to(home) and home not in root.parents):
        where = "is inside Hyperchart's home"
    else:
        return target
    raise ActionFault("INVALID_ARTIFACT_PATH", f"the artifact path {path!r} leads to {target}, which {where}")


def make_room(paths: Iterable[str], workdir: Path) -> None:
    for path in paths:
        with failing_as("INVALID_ARTIFACT_PATH", f"cannot make the folder of the artifact {path!r}"):
            locate(path, workdir).parent.mkdir(parents=True, exist_ok=True)


def pin(name: str, path: str, workdir: Path, files: Files) -> ArtifactRef:
    """Copy the artifact into the store."""
    try:
        # Opening a named pipe would otherwise wait for a writer.
        descriptor = os.open(locate(path, workdir, files.home), os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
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
    return ArtifactRef(path=path, sha256=sha256, size=size, executable=bool(mode & stat.S_IXUSR))


def restore(
    pinned: ArtifactRef, workdir: Path, files: Files, label: str = "", *, save_any: bool = False
) -> str | None:
    """Give the file its pinned bytes. If that would lose anything, first save it, and say where.

    What is saved under a `label` can be found again with `Files.saved_under`.
    With `save_any`, a version that the run has a copy of is saved too.
    """
    target = locate(pinned.path, workdir, files.home)
    with failing_as("UNREADABLE_ARTIFACT", f"cannot restore the artifact {pinned.path}"):
        if os.path.lexists(_usual_draft(target.parent)):
            with suppress(OSError), _draft_in(target.parent):
                pass  # That removes the one that a kill left.
        if hash_of(target) == pinned.sha256:
            return None
        with _restoring:
            if (found := hash_of(target)) == pinned.sha256:
                return None
            blob = files.blob(pinned.sha256)
            saved = _save(target, None if save_any else found, workdir, files, label)
            _replace(target, blob, pinned.executable)
            return saved


def remove(path: str, workdir: Path, files: Files, label: str = "") -> str | None:
    """Take the file away, and save it as `restore` would. A folder in its place stays."""
    target = locate(path, workdir, files.home)
    with failing_as("UNREADABLE_ARTIFACT", f"cannot remove {path}"):
        if (found := hash_of(target)) is None:
            return None
        saved = _save(target, found, workdir, files, label)
        target.unlink()
    return saved


def save_unless_pinned(pinned: ArtifactRef, workdir: Path, files: Files) -> str | None:
    """Save the file as `restore` would, for a caller that stores its content in between."""
    target = locate(pinned.path, workdir, files.home)
    with failing_as("UNREADABLE_ARTIFACT", f"cannot save {pinned.path}"):
        found = hash_of(target)
        return None if found in (None, pinned.sha256) else _save(target, found, workdir, files, "")


def hash_of(file: Path) -> str | None:
    with suppress(FileNotFoundError):
        if file.is_file():
            with file.open("rb") as source:
                return hashlib.file_digest(source, "sha256").hexdigest()
    return None


def needs_saving(target: Path, sha256: str | None, files: Files) -> bool:
    """Whether something is there of which the run has no copy. `sha256` is None for all but plain files."""
    return not files.has(sha256) if sha256 else os.path.lexists(target)


def _save(target: Path, sha256: str | None, workdir: Path, files: Files, label: str) -> str | None:
    if not needs_saving(target, sha256, files):
        return None
    return str(files.save(target, target.relative_to(os.path.realpath(workdir)), label))


def _replace(target: Path, blob: Path, executable: bool) -> None:
    """The file keeps its permissions, so that a private one stays private."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with _draft_in(target.parent) as draft:
        draft.touch(0o777 if executable else 0o666, exist_ok=False)
        with suppress(FileNotFoundError):
            mode = stat.S_IMODE(target.stat().st_mode)
            if bool(mode & stat.S_IXUSR) != executable:
                mode = mode | (mode & 0o444) >> 2 if executable else mode & ~0o111
            draft.chmod(mode | stat.S_IWUSR)
        shutil.copyfile(blob, draft)
        draft.replace(target)


def _usual_draft(folder: Path) -> Path:
    """Each machine has its own, since a lock on a folder may not reach the others."""
    return folder / f".hyperchart-{hashlib.sha256(os.fsencode(os.uname().nodename)).hexdigest()[:12]}"


@contextmanager
def _draft_in(folder: Path) -> Iterator[Path]:
    """A free name. Whoever can lock the folder gets the usual one, so what a kill left there is removed."""
    with ExitStack() as stack:
        draft = folder / f".hyperchart-{os.urandom(6).hex()}"
        with suppress(OSError):
            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            (usual := _usual_draft(folder)).unlink(missing_ok=True)
            draft = usual
        stack.callback(draft.unlink, missing_ok=True)
        yield draft
