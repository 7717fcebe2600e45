"""Making the files in a working directory follow a revised history, or a run that has moved."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from msgspec import structs

from hyperchart._actions.faults import ActionFault
from hyperchart._actions.files import artifacts, baselines, locking
from hyperchart._actions.files.baselines import Baseline
from hyperchart._errors import HyperchartError, ignoring
from hyperchart._holders import LastUse
from hyperchart._journal import RunFiles
from hyperchart._machine import facts
from hyperchart._machine.history import History
from hyperchart._runtime.engine import Engine, absolute, now, this_host
from hyperchart._runtime.revise.earlier_files import Content, Leftover
from hyperchart._runtime.revise.plans import SavedFile

_TIMEOUT_S = 60
"""How long a command waits for another run's action to be done with a file."""
_LOST = ("BLOB_MISSING", "BLOB_DAMAGED")
"""Redoing a state or a gate mends its lost artifact, so that loss must not stand in the way."""


class Restorer:
    """The working directory of one run."""

    def __init__(self, engine: Engine, run_id: str, history: History) -> None:
        self._engine, self._run_id, self._history = engine, run_id, history
        self._files = engine.files(run_id)

    def restore(
        self,
        contents: Mapping[str, Content],
        *,
        redone: Collection[str] = (),
        edits: Iterable[facts.ArtifactRef] = (),
    ) -> tuple[SavedFile, ...]:
        """Give each path that content. Work that writes the `redone` paths is about to run again.

        `edits` are versions that people kept at gates, and that no longer count. They get them back as files.
        Files are saved before the journal can say so. If the same command was killed in between, the journal
        ends where it did then, and the files that it saved are found by that and reported now.
        """
        workdir, files = Path(self._history.workdir), self._files
        if self._history.started.commit is not None:
            return ()
        if not workdir.is_dir():
            elsewhere = self._engine.settings.store is not None and self._history.host != this_host()
            if elsewhere and any(isinstance(content, Baseline) for content in contents.values()):
                raise HyperchartError(
                    "WORKDIR_MISSING",
                    f"going back changes files in {workdir}, which is on {self._history.host}; "
                    "give the command there, or move the run with: "
                    f"hyperchart fork {self._run_id} --workdir DIR",
                )
            return ()
        label = f"{self._history.salt[:6]}-{self._history.seq}"
        saved = dict.fromkeys(SavedFile(*found) for found in files.saved_under(label))
        with self.locked(workdir, contents, _TIMEOUT_S):
            saved |= dict.fromkeys(_save_edits(edits, files, label, tuple(saved)))
            for path, content in contents.items():
                with ignoring(*_LOST) if path in redone else nullcontext():
                    if saved_as := _put(path, content, workdir, files, label):
                        saved[SavedFile(path, saved_as)] = None
        return tuple(saved)

    def would_save(
        self, contents: Mapping[str, Content], edits: Iterable[facts.ArtifactRef]
    ) -> tuple[SavedFile, ...]:
        """The files that `restore` would save as things stand, each with the folder of all that are saved."""
        workdir, files = Path(self._history.workdir), self._files
        if self._history.started.commit is not None or not workdir.is_dir():
            return ()
        paths = [os.path.normpath(pinned.path) for pinned in edits]
        for path in contents:
            with suppress(ActionFault, OSError):  # Restoring reports it.
                target = artifacts.locate(path, workdir, files.home)
                if artifacts.needs_saving(target, artifacts.hash_of(target), files):
                    paths.append(path)
        return tuple(SavedFile(path, str(files.saved_folder)) for path in dict.fromkeys(paths))

    @contextmanager
    def locked(
        self, workdir: Path, paths: Iterable[str], timeout_s: float
    ) -> Iterator[Mapping[str, LastUse]]:
        """Keep all actions away from files that the block makes this run's, and give who last had each.

        `ARTIFACT_BUSY` after that time.
        """
        holder, locks = locking.new_holder(self._run_id, ""), self._engine.locks
        try:
            wanted = {
                str(artifacts.locate(path, workdir, self._engine.settings.home)): holder.id for path in paths
            }
            if not wanted:
                yield {}
                return
            with locking.held_by_command(locks, holder, wanted, timeout_s) as uses:
                made = {
                    path: uses[path].made if path in uses else not os.path.lexists(path) for path in wanted
                }
                yield uses
                locks.note({path: LastUse(self._history.salt, "", made[path]) for path in wanted})
        except ActionFault as fault:
            raise HyperchartError(fault.failure.code, fault.failure.message) from None

    def deliver(self, pins: Collection[facts.ArtifactRef], writers: Mapping[str, int]) -> Iterator[SavedFile]:
        """Write what hermetic actions made elsewhere, or what actions would have made but for being reused.

        This never waits. A path that is in use stays as it is: whatever reads the pin gets it back then.
        `writers` has the first invocation that wrote each path. Setting that aside brings the present
        file back.
        """
        workdir, files = Path(self._history.workdir), self._files
        try:
            with self.locked(workdir, (pinned.path for pinned in pins), 0) as uses:
                for pinned in pins:
                    if first := writers.get(pinned.path):
                        if saved_as := artifacts.save_unless_pinned(pinned, workdir, files):
                            yield SavedFile(pinned.path, saved_as)
                        use = uses.get(str(artifacts.locate(pinned.path, workdir)))
                        foreign = use is not None and use.made and use.salt != self._history.salt
                        baselines.record_delivery(first, pinned.path, workdir, files, foreign=foreign)
                    if saved_as := artifacts.restore(pinned, workdir, files):
                        yield SavedFile(pinned.path, saved_as)
        except HyperchartError as error:
            if error.code != "ARTIFACT_BUSY":
                raise
            for pinned in pins if len(pins) > 1 else ():
                yield from self.deliver([pinned], writers)

    def restore_reused(self, reused: Iterable[tuple[int, facts.ArtifactRef]]) -> Iterator[SavedFile]:
        """Each pin comes with its invocation. One that cannot be restored is for its reader to report."""
        if os.path.isdir(self._history.workdir) and self._history.started.commit is None:
            for invocation, pinned in reused:
                with suppress(HyperchartError):
                    yield from self.deliver([pinned], {pinned.path: invocation})

    def move(
        self,
        parent: str,
        contents: Mapping[str, Content],
        workdir: Path | None,
        generated_id: str | None = None,
    ) -> tuple[list[facts.Fact], tuple[SavedFile, ...]]:
        """The facts that give a run its own place and keys. A new folder gets the run's artifacts."""
        saved: tuple[SavedFile, ...] = ()
        repinned: list[facts.Fact] = []
        self._history.salt = os.urandom(12).hex()
        if workdir is not None:
            former, saved = self._history.workdir, self.into(contents, workdir)
            if pin := moved_along(self._history.pin, former, self._history.workdir):
                repinned.append(facts.Revised(seq=0, at=0, operation="edit", pin=pin))
        forked = facts.Forked(
            seq=0,
            at=0,
            parent=parent,
            workdir=self._history.workdir,
            host=self._history.host,
            salt=self._history.salt,
            generated_id=generated_id,
        )
        return [forked, *saved_facts(saved), *repinned], saved

    def into(self, contents: Mapping[str, Content], workdir: Path) -> tuple[SavedFile, ...]:
        """Make a folder the one of `history`, with those contents."""
        self._history.workdir, self._history.host = str(absolute(workdir)), this_host()
        try:
            os.makedirs(self._history.workdir, exist_ok=True)
        except OSError as error:
            raise HyperchartError("WORKDIR_MISSING", f"cannot make {workdir}: {error.strerror}") from None
        return self.restore(contents)


def _save_edits(
    edits: Iterable[facts.ArtifactRef], files: RunFiles, label: str, earlier: Collection[SavedFile]
) -> Iterator[SavedFile]:
    done = {(each.file, artifacts.hash_of(Path(each.saved_as))) for each in earlier}
    for pinned in edits:
        path = os.path.normpath(pinned.path)
        if (path, pinned.sha256) in done:
            continue
        done.add((path, pinned.sha256))
        name = Path(path).name if os.path.isabs(path) or path.startswith("..") else path
        with ignoring(*_LOST):
            copy = files.save(files.blob(pinned.sha256), Path(name), label)
            copy.chmod(0o700 if pinned.executable else 0o600)
            yield SavedFile(path, str(copy))


def _put(path: str, content: Content, workdir: Path, files: RunFiles, label: str) -> str | None:
    if isinstance(content, Baseline):
        return baselines.put_back(path, content, workdir, files, label)
    if isinstance(content, Leftover):
        if not os.path.lexists(workdir / path):
            return None
        content = content.pinned
    return artifacts.restore(content, workdir, files, label)


def moved_along(pin: facts.ChartVersion, former: str, workdir: str) -> facts.ChartVersion | None:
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
