"""How each declared file stood when its action began.

That tells the action's work from what it only found, and gives the bytes to go back to. The record lies among
the invocation's files and is durable before the action starts, so it is there for work that fails or is
killed too. Everything here blocks.
"""

import os
import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from hyperchart._actions.context import ActionContext, Files
from hyperchart._actions.faults import ActionFault
from hyperchart._actions.files import artifacts
from hyperchart._machine.effects import Validate, Work
from hyperchart._machine.facts import ArtifactRef
from hyperchart._stamps import signature, stable_signature
from hyperchart._values import decode, encode

_OF_ACTION, _OF_GUARD = "baselines.json", "guard.baselines.json"
_OF_DELIVERY = "delivery.baselines.json"
_START = 1
"""The fact that starts a run is no invocation, so its folder is free."""


class Baseline(Struct, frozen=True, kw_only=True, omit_defaults=True):
    found: ArtifactRef | None = None
    """None if there was no file."""
    modified_ns: int = 0
    """That of the file that was found. With a new one, `make` would take old bytes for up to date."""
    taken_ns: int = 0
    """Actions that share a path need not get it in the order in which they were invoked."""
    foreign: bool = False
    """Whether another run made that file. Its bytes then stay out of this run's archive."""
    untouched: str | None = None
    """The file's signature for as long as nothing writes it; None if it is this run's, or absent."""
    partial: ArtifactRef | None = None
    """What the action had made of the file when it was interrupted."""


def take(path: str, context: ActionContext, *, own: Collection[str], foreign: bool) -> Baseline:
    """`own` are the hashes that show a file there to be this run's."""
    target = artifacts.locate(path, context.workdir)
    if not target.is_file():
        return Baseline(taken_ns=time.time_ns())
    modified_ns = target.stat().st_mtime_ns
    found = artifacts.pin(path, path, context.workdir, context.files)
    baseline = Baseline(found=found, modified_ns=modified_ns, taken_ns=time.time_ns())
    if found.sha256 in own:
        return baseline
    return structs.replace(baseline, foreign=foreign, untouched=stable_signature(target))


def put_back(path: str, baseline: Baseline, workdir: Path, files: Files, label: str = "") -> str | None:
    """Make the file what it was. Says where something was saved first."""
    found = baseline.found
    if found is None or (baseline.foreign and not files.has(found.sha256)):
        return artifacts.remove(path, workdir, files, label)
    saved = artifacts.restore(found, workdir, files, label)
    target = artifacts.locate(path, workdir)
    if (status := target.stat()).st_uid == os.geteuid():
        os.utime(target, ns=(status.st_atime_ns, baseline.modified_ns))
    return saved


def require_written(
    name: str, path: str, baseline: Baseline | None, context: ActionContext, *, may_stay: bool
) -> None:
    """Refuse a file that the action only found."""
    target = artifacts.locate(path, context.workdir)
    if baseline is None or baseline.untouched is None or baseline.untouched != signature(target):
        return
    if baseline.partial:  # Running again, it found nothing left to do.
        artifacts.restore(baseline.partial, context.workdir, context.files)
    elif not may_stay:
        raise ActionFault(
            "MISSING_ARTIFACT",
            f"the artifact '{name}' was not written to {path}: the file there is from before this action "
            "began. If it may stay as it is, declare the artifact with `unchanged: true`",
        )


def of_work(work: Work, files: Files) -> dict[str, Baseline]:
    return _read(files.fetch(work.invocation) / _name(work))


def of_invocation(
    invocation: int, files: Files, pinned: Collection[str] | None = None
) -> dict[str, Baseline]:
    """By path, for its action and its guard, or for the delivery of their files.

    A reused result is delivered before it is journaled, so after a kill its number may go to another
    invocation. With `pinned`, the paths in this one's results, such a delivery is left out.
    """
    folder = files.fetch(invocation)
    delivered = _read(folder / _OF_DELIVERY)
    own = {path: each for path, each in delivered.items() if pinned is None or path in pinned}
    return own | _read(folder / _OF_GUARD) | _read(folder / _OF_ACTION)


def record_delivery(invocation: int, path: str, workdir: Path, files: Files, *, foreign: bool) -> None:
    """Note the file that a reused result, or one from another machine, will replace, unless it is noted."""
    if path in (known := _read(files.fetch(invocation) / _OF_DELIVERY)):
        return
    baseline, target = Baseline(taken_ns=time.time_ns()), artifacts.locate(path, workdir)
    if target.is_file():
        found, modified_ns = artifacts.pin(path, path, workdir, files), target.stat().st_mtime_ns
        baseline = structs.replace(baseline, found=found, modified_ns=modified_ns, foreign=foreign)
    files.write(invocation, _OF_DELIVERY, encode({**known, path: baseline}))


def record(work: Work, files: Files, baselines: Mapping[str, Baseline]) -> None:
    files.write(work.invocation, _name(work), encode(baselines))


def of_fork(files: Files) -> dict[str, Baseline]:
    """By normalised path, the files as they were before the work that a fork's parent has and it has not."""
    return of_invocation(_START, files)


def record_fork(files: Files, baselines: Mapping[str, Baseline]) -> None:
    files.write(_START, _OF_ACTION, encode({**baselines, **of_fork(files)}))


def foreign_blobs(invocations: Iterable[int], files: Files) -> set[str]:
    """The hashes of the files that the run only found, and that other runs had made."""
    ours, theirs = set[str](), set[str]()
    for invocation in invocations:
        for baseline in of_invocation(invocation, files).values():
            if baseline.found:
                (theirs if baseline.foreign else ours).add(baseline.found.sha256)
    return theirs - ours


def with_partial(path: str, baseline: Baseline, context: ActionContext) -> Baseline:
    """With the file as it is now for the interrupted work, if the action had written it."""
    target = artifacts.locate(path, context.workdir)
    if not target.is_file() or baseline.untouched == signature(target):
        return baseline
    return structs.replace(baseline, partial=artifacts.pin(path, path, context.workdir, context.files))


def _name(work: Work) -> str:
    return _OF_GUARD if isinstance(work, Validate) else _OF_ACTION


def _read(file: Path) -> dict[str, Baseline]:
    try:
        return msgspec.convert(decode(file.read_bytes()), dict[str, Baseline])
    except FileNotFoundError:
        return {}
