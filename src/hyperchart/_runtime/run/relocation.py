"""Following a project that was copied or moved with its home.

A journal holds absolute paths. A reader maps them to the new place, and the first process to take the run
there writes the same mapping down as a `Moved` fact.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from hyperchart._journal import Store
from hyperchart._journal.blobs import labels
from hyperchart._journal.opening import run_folder
from hyperchart._machine import facts
from hyperchart._machine.history import History
from hyperchart._runtime.engine import this_host
from hyperchart._settings import HOME_NAME, Settings


def unrecorded_move(
    store: Store, run_id: str, history: History, moves: Sequence[facts.Moved]
) -> facts.Moved | None:
    """How the run's folders have moved since `history`, which is the whole of it, with these `moves`."""
    settings = store.settings
    folder = run_folder(settings, run_id)
    label = labels.read(folder)
    if label and label.home:
        known = moves[-1] if moves and moves[-1].seq > label.seq else label
        folders = _followed(Path(known.home), Path(known.project), settings, history)
    elif settings.store and not _began_here(settings, folder, history):
        return None  # Another checkout that shares the store is no copy of the run's project.
    elif moves:
        folders = _followed(Path(moves[-1].home), Path(moves[-1].project), settings, history)
    else:
        folders = _inferred(settings, folder, history)
    if not folders or _is_on_another_host_of_a_cluster(store, run_id, history):
        return None
    follows = any(Path(history.workdir).is_relative_to(old) for old in folders)
    return facts.Moved(
        seq=0,
        at=0,
        folders={str(old): str(new) for old, new in folders.items()},
        home=str(settings.home),
        project=str(settings.project),
        host=this_host() if follows else history.host,
    )


def may_have_moved(settings: Settings, run_id: str, workdir: str) -> bool:
    """A quick test, for listings, of a run whose last driver had this working directory and another home."""
    folder = run_folder(settings, run_id)
    if settings.store and not os.path.isdir(folder):
        return False
    root, label = _holder(settings.home, settings.project), labels.read(folder)
    if label and label.home and label.home != str(settings.home):
        return True
    return root is not None and not Path(workdir).is_relative_to(root)


def _holder(home: Path, project: Path) -> Path | None:
    """The project that has the home in it."""
    if home.name == HOME_NAME:
        return home.parent
    return project if home.is_relative_to(project) else None


def _followed(home: Path, project: Path, settings: Settings, history: History) -> dict[Path, Path]:
    """The old and new place of each folder that came along with the home."""
    if home == settings.home:
        return {}
    folders: dict[Path, Path] = {}
    chart = Path(history.pin.file or history.pin.directory)
    if old := _holder(home, project):
        inside = home.relative_to(old).parts
        same_layout = settings.home.parts[len(settings.home.parts) - len(inside) :] == inside
        new = _above(settings.home, len(inside)) if same_layout else _holder(settings.home, settings.project)
        if new and new != old:
            has_chart = bool(history.pin.file) and _is_there(chart, old, new)
            only_the_home_left = os.path.exists(chart) and os.path.isdir(old) and not os.path.isdir(home)
            if has_chart or (same_layout and not only_the_home_left):
                folders[old] = new
    # More than the project may have moved, such as a repository with the charts in another of its folders.
    outer, now = home, settings.home
    while outer.name and outer.name == now.name:
        outer, now = outer.parent, now.parent
    for place, sign in ((Path(history.workdir),) * 2, (Path(history.pin.directory), chart)):
        if not (old and place.is_relative_to(old)) and _is_there(sign, outer, now):
            folders[place] = now / place.relative_to(outer)
    return folders


def _inferred(settings: Settings, folder: Path, history: History) -> dict[Path, Path]:
    """Release 0.1.0 did not note where the home was, so look for the folder that the project came from."""
    new = _holder(settings.home, settings.project)
    workdir, chart = Path(history.workdir), Path(history.pin.file or history.pin.directory)
    if new is None or workdir.is_relative_to(new) or chart.is_relative_to(new):
        return {}
    evidence = folder if folder.is_dir() else settings.home / "journal.db"
    candidates = dict.fromkeys((workdir, *workdir.parents, *chart.parents))
    copied = (old for old in candidates if os.path.exists(old / evidence.relative_to(new)))
    gone = bool(history.pin.file) and not os.path.exists(chart)
    moved = (old for old in candidates if gone and _is_there(chart, old, new))
    if old := next(copied, None) or next(moved, None):
        return _followed(old / settings.home.relative_to(new), old, settings, history)
    return {}


def _began_here(settings: Settings, folder: Path, history: History) -> bool:
    """For a run in Postgres with no label here: whether this home can be the one that it began in."""
    if history.started.generated_id is not None or history.host != this_host():
        return False  # A release that notes the first also labels the folder.
    return folder.is_dir() and (settings.blobs is None or not os.path.isdir(history.workdir))


def _is_on_another_host_of_a_cluster(store: Store, run_id: str, history: History) -> bool:
    """A worker that was given a copy of the project, home and all, must not take the run's folders over."""
    if store.settings.store is None or history.host == this_host():
        return False
    from hyperchart._journal.postgres.cluster import ClusterStore

    return ClusterStore(store).placement(run_id) is not None


def _is_there(path: Path, old: Path, new: Path) -> bool:
    return path.is_relative_to(old) and os.path.exists(new / path.relative_to(old))


def _above(path: Path, levels: int) -> Path:
    return path.parents[levels - 1] if levels else path
