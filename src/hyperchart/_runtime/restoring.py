"""Making the files in a working directory follow a revised history, or a run that has moved."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from hyperchart._actions import artifacts
from hyperchart._actions.faults import ActionFault
from hyperchart._errors import HyperchartError
from hyperchart._journal import RunFiles
from hyperchart._machine import facts
from hyperchart._machine.history import History
from hyperchart._runtime.engine import absolute, now, this_host
from hyperchart._runtime.plans import SavedFile

Pins = Mapping[str, facts.Pinned]


def restore(files: RunFiles, history: History, kept: Pins, voided: Pins) -> tuple[SavedFile, ...]:
    """Put back the `kept` pins. A file that only voided work wrote stays, for that work to replace.

    It may have been there before the run, so it is not removed; but a change made to it by hand is saved.
    Files are saved before the journal can say so. If the same command was killed in between, the journal
    ends where it did then, and the files that it saved are found by that and reported now.
    """
    label = f"{history.salt[:6]}-{history.seq}"
    earlier = [SavedFile(*found) for found in artifacts.saved_under(label, Path(history.workdir))]
    return (*earlier, *_restore(files, history, kept, voided, label))


def _restore(
    files: RunFiles, history: History, kept: Pins, voided: Pins, label: str = ""
) -> tuple[SavedFile, ...]:
    workdir = Path(history.workdir)
    if not workdir.is_dir() or history.started.commit is not None:
        return ()
    present = {path: pinned for path, pinned in voided.items() if os.path.lexists(workdir / path)}
    saved = []
    for pinned in {**present, **kept}.values():
        try:
            if saved_as := artifacts.restore(pinned, workdir, files, label):
                saved.append(SavedFile(pinned.path, saved_as))
        except ActionFault as fault:
            raise HyperchartError(fault.failure.code, fault.failure.message) from None
        except HyperchartError as error:
            # Redoing a state is the way to mend its lost artifact, so that loss must not stand in the way.
            if error.code not in ("BLOB_MISSING", "BLOB_DAMAGED") or pinned.path not in voided:
                raise
    return tuple(saved)


def restore_reused(files: RunFiles, history: History, reused: Pins) -> Iterator[SavedFile]:
    """Write what hermetic actions would have. A pin that cannot be restored is for its reader to report."""
    for path, pinned in reused.items():
        with suppress(HyperchartError):
            yield from _restore(files, history, {path: pinned}, {})


def move(
    files: RunFiles,
    parent: str,
    history: History,
    kept: Pins,
    workdir: Path | None,
    generated_id: str | None = None,
) -> tuple[list[facts.Fact], tuple[SavedFile, ...]]:
    """The facts that give a run its own place and keys. A new folder gets the run's artifacts."""
    saved: tuple[SavedFile, ...] = ()
    repinned: list[facts.Fact] = []
    if workdir is not None:
        former, history.workdir, history.host = history.workdir, str(absolute(workdir)), this_host()
        try:
            os.makedirs(history.workdir, exist_ok=True)
        except OSError as error:
            raise HyperchartError("WORKDIR_MISSING", f"cannot make {workdir}: {error.strerror}") from None
        saved = restore(files, history, kept, {})
        if pin := _moved_along(history.pin, former, history.workdir):
            repinned.append(facts.Revised(seq=0, at=0, operation="edit", pin=pin))
    salt = os.urandom(12).hex()
    forked = facts.Forked(
        seq=0,
        at=0,
        parent=parent,
        workdir=history.workdir,
        host=history.host,
        salt=salt,
        generated_id=generated_id,
    )
    return [forked, *saved_facts(saved), *repinned], saved


def _moved_along(pin: facts.Pin, former: str, workdir: str) -> facts.Pin | None:
    """If the chart is no longer where it was, but at the same place from the new folder: its pin there."""

    def there(path: str) -> str:
        return os.path.normpath(os.path.join(workdir, os.path.relpath(path, former)))

    place = pin.file or pin.directory
    if os.path.exists(place) or not os.path.exists(there(place)):
        return None
    return structs.replace(pin, directory=there(pin.directory), file=pin.file and there(pin.file))


def saved_facts(saved: Sequence[SavedFile]) -> list[facts.Fact]:
    return [facts.FileSaved(seq=0, at=0, file=each.file, saved_as=each.saved_as) for each in saved]


def numbered(last: int, new: Sequence[facts.Fact]) -> list[facts.Fact]:
    """Facts that were made with no place, put after the fact `last`."""
    return [structs.replace(fact, seq=seq, at=now()) for seq, fact in enumerate(new, last + 1)]
