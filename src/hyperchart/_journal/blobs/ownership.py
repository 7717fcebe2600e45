"""Adding and removing a run together with its folders, without touching a folder that is not its own.

A run's id names a folder in the home and one in the blob store. Either may be there already: a user's,
another store's, or what is left of an import or a delete that was killed. Only the last is ever cleared.
"""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from msgspec import structs

from hyperchart._errors import HyperchartError, ignoring
from hyperchart._journal import disk
from hyperchart._journal.blobs import labels
from hyperchart._journal.blobs.labels import Label
from hyperchart._journal.blobs.run_files import RunFiles, locked
from hyperchart._journal.store import Lease, Store
from hyperchart._machine.facts import Fact, Moved, RunStarted
from hyperchart._settings import HOME_NAME


def create_run(store: Store, files: RunFiles, chart: str, facts: Iterable[Fact]) -> Lease:
    """`Store.create`, for a run that gets folders of its own. `FOLDER_TAKEN`.

    A generator of facts may put files in them, which are removed again if it raises.
    """
    run_id = files.local.name
    if isinstance(facts, Sequence) and files.remote is None and not os.path.lexists(files.local):
        # Nothing is in the way, so the usual start needs no draft and only one transaction.
        lease = store.create(run_id, chart, facts)
        with disk.reporting(files.local):
            (files.make_local() / labels.NAME).write_bytes(labels.encode(_new_label(store)))
        return lease
    lease = store.create(run_id, chart, _with_folders(store, files, facts))
    _relabel(store, files, disposable=False)
    return lease


def create_parked_run(store: Store, files: RunFiles, chart: str, facts: Iterable[Fact]) -> None:
    store.create_parked(files.local.name, chart, _with_folders(store, files, facts))
    _relabel(store, files, disposable=False)


def delete_run(store: Store, files: RunFiles, length: int | None = None) -> None:
    """Remove a run from the store. Its folders are marked first, in case `remove_files` is never reached."""
    store.record(files.local.name)
    if _is_anothers(store, files):
        store.delete(files.local.name, length=length)
        if files.remote and _owns_remote(store, files, Label(store=store.identity())):
            with disk.reporting(files.key):
                files.remote.clear(files.key, last=labels.NAME)
        return
    _relabel(store, files, disposable=True)
    try:
        store.delete(files.local.name, length=length)
    except HyperchartError as error:
        if error.code == "RUN_BUSY":
            _relabel(store, files, disposable=False)
        raise


def remove_files(store: Store, files: RunFiles) -> None:
    """Finish `delete_run`, unless a new run has taken the id and the folders since."""
    with disk.reporting(files.local), _one_at_a_time(files):
        if (label := labels.read(files.local)) and label.disposable and _is_mine(store, label):
            files.remove(remote_too=_owns_remote(store, files, label))


def finish_deleting(store: Store, files: RunFiles, before: Callable[[], None]) -> bool:
    """Remove the folders that a killed delete, fork or import left. Says whether there were any.

    `before` is called once it is certain that they belong to no run.
    """
    label = labels.read(files.local)
    if not (label and label.disposable and _is_mine(store, label)):
        return False
    # A fork or import that is under way has such a label too, but it also has the id.
    with ignoring("RUN_EXISTS"), store.reserving(files.local.name):
        before()
        remove_files(store, files)
        return True
    return False


def leave_original(store: Store, files: RunFiles) -> None:
    """Give a run in a copied home its own place in the blob store, since the original keeps theirs."""
    label = _label_of(store, files)
    if files.remote and _is_copy(store, files, label):
        key = f"runs/{files.local.name}~{os.urandom(6).hex()}"
        files.upload_under(key, upto=store.length(files.local.name))
        _write(files, structs.replace(label, store=store.identity(), key=key), remote_too=True)


def _with_folders(store: Store, files: RunFiles, facts: Iterable[Fact]) -> Iterator[Fact]:
    # The store has reserved the id by now, and shows the run only after this has ended.
    label = structs.replace(_new_label(store), disposable=True)
    with disk.reporting(files.local), _one_at_a_time(files):
        _take_folders(store, files, label)
    try:
        seq = 0
        for fact in facts:
            seq = fact.seq
            yield fact
        if seq > 1:
            _write(files, structs.replace(label, seq=seq), remote_too=False)
    except BaseException:
        with suppress(HyperchartError):
            files.remove()
        raise


def _take_folders(store: Store, files: RunFiles, label: Label) -> None:
    run_id, local = files.local.name, labels.read(files.local)
    mine = local is not None and _is_mine(store, local)
    if local and mine and local.disposable:
        files.remove(remote_too=_owns_remote(store, files, local))
        files.key = files.local.relative_to(files.home).as_posix()
    elif _holds_something(files.local):
        copies = local is None and files.remote is not None and labels.is_run_folder(files.local)
        if store.settings.store is None or not (mine or copies):
            raise _taken(run_id, str(files.local))
        # The run was deleted from another machine. Or the database lost it, so the files are kept.
        files.local.rename(f"{files.local}~{os.urandom(4).hex()}")
    if remote := files.remote:
        uploaded = _remote_label(files)
        if uploaded and uploaded.disposable and uploaded.store == label.store:
            files.remove()
        if not remote.reserve(files.key, labels.NAME, labels.encode(_for_remote(label))):
            raise _taken(run_id, f"{store.settings.blobs}/{files.key}")
    _write(files, label, remote_too=False)


def _holds_something(folder: Path) -> bool:
    """A kill while the first label is written leaves only a scratch file."""
    if not folder.is_dir():
        return os.path.lexists(folder)
    return not all(name.endswith(disk.SCRATCH) for name in os.listdir(folder))


def _is_mine(store: Store, label: Label) -> bool:
    """Of a label in the home, which has one SQLite store wherever it is, but may serve many databases."""
    return store.settings.store is None or label.store == store.identity()


def _is_anothers(store: Store, files: RunFiles) -> bool:
    """A run that has put nothing in this home may share its name with a folder that is there."""
    if label := labels.read(files.local):
        return not _is_mine(store, label)
    with disk.reporting(files.local):
        holds_files = os.path.isfile(files.local) or any(disk.walk(files.local))
        return holds_files and not labels.is_run_folder(files.local)


def _new_label(store: Store) -> Label:
    settings = store.settings
    return Label(
        store=store.identity(), home=str(settings.home), project=str(settings.project), blobs=settings.blobs
    )


def _label_of(store: Store, files: RunFiles) -> Label:
    """Release 0.1.0 wrote none. Its run is another home's if one around its folders still has it."""
    if label := labels.read(files.local):
        return label
    settings = store.settings
    if settings.store is None and files.remote and files.local.is_dir():
        for home in _former_homes(store, files.local.name):
            if os.path.isdir(home / "runs" / files.local.name):
                if home.samefile(settings.home):
                    break
                return Label(store=f"{os.uname().nodename}:{home}", blobs=settings.blobs)
    return Label(store=store.identity())


def _former_homes(store: Store, run_id: str) -> list[Path]:
    """Where the run's home may have been, the likeliest first. A damaged journal names none."""
    home, project = store.settings.home, store.settings.project
    inside = home.relative_to(project) if home.is_relative_to(project) else HOME_NAME
    homes: list[Path] = []
    with suppress(HyperchartError):
        for fact in store.read(run_id, kinds=(RunStarted, Moved)):
            if isinstance(fact, Moved) and fact.folders:
                homes = [Path(fact.home)]
            elif isinstance(fact, RunStarted):
                places = Path(fact.workdir), Path(fact.pin.directory)
                homes = [folder / inside for place in places for folder in (place, *place.parents)]
    return homes


def _for_remote(label: Label) -> Label:
    return Label(store=label.store, disposable=label.disposable)


def _relabel(store: Store, files: RunFiles, *, disposable: bool) -> None:
    label = structs.replace(_label_of(store, files), disposable=disposable)
    _write(files, label, remote_too=_owns_remote(store, files, label))


def _write(files: RunFiles, label: Label, *, remote_too: bool) -> None:
    with disk.reporting(files.local):
        folder = files.make_local()
        if remote_too and files.remote:
            with disk.scratch(folder) as (file, path):
                file.write(labels.encode(_for_remote(label)))
                file.flush()
                files.remote.put(f"{files.key}/{labels.NAME}", path)
        disk.write_file(io.BytesIO(labels.encode(label)), folder / labels.NAME)
        disk.sync_folder(folder.parent)


def _remote_label(files: RunFiles) -> Label | None:
    text = io.BytesIO()
    with disk.reporting(files.key):
        found = files.remote is not None and files.remote.get(f"{files.key}/{labels.NAME}", text)
    return labels.decode(text.getvalue()) if found else None


def _owns_remote(store: Store, files: RunFiles, label: Label) -> bool:
    if files.remote is None or _is_copy(store, files, label):
        return False
    if uploaded := _remote_label(files):
        return uploaded.store == label.store
    # A run that began without this blob store has no claim to a folder there that it has put nothing in.
    return not label.home or label.blobs == store.settings.blobs or files.has_uploads()


def _is_copy(store: Store, files: RunFiles, label: Label) -> bool:
    """Whether the home was copied from one that still has this run, in the same blob store."""
    settings = store.settings
    if settings.store is not None or label.blobs != settings.blobs or label.store == store.identity():
        return False
    original = Path(label.store.partition(":")[2], "runs", files.local.name)
    return os.path.isdir(original) and not original.samefile(files.local)


def _one_at_a_time(files: RunFiles) -> AbstractContextManager[Path]:
    disk.make_home(files.home)
    return locked(files.home / f"runs{disk.LOCAL_ONLY}")


def _taken(run_id: str, folder: str) -> HyperchartError:
    return HyperchartError(
        "FOLDER_TAKEN",
        f"A run '{run_id}' would keep its files in {folder}, which holds something that belongs to no run "
        "of this store. Choose another id, or move that folder away.",
    )
