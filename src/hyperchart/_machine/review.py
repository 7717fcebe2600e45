"""The artifacts that a gate follows, and putting a person's version in the place of one."""

import re
from collections.abc import Iterable, Iterator
from operator import attrgetter
from posixpath import normpath
from typing import NamedTuple

from msgspec import structs

from hyperchart._chart import model
from hyperchart._machine import facts
from hyperchart._machine.frames import ActionFrame, ParallelFrame, Scope
from hyperchart._program import Node


class Held(NamedTuple):
    """An artifact of a result that can still be read."""

    home: Scope
    node: Node
    name: str
    pinned: facts.ArtifactRef
    seq: int
    """The fact that pinned it."""

    @property
    def shape(self) -> model.Schema:
        declared = self.node.artifacts
        return declared[self.name].shape if self.name in declared else None


def held(act: ActionFrame) -> Iterator[Held]:
    """Those of the gate's own scope, of that scope's finished maps, and of the scopes around it.

    Of the maps that those have finished, only what the prompt names: each item of a second map would
    otherwise follow every file of the first.
    """
    prompt = (act.invoked.text if act.invoked else None) or ""
    for home in act.home.outward():
        for fork in () if home is act.home else _maps_with_artifacts(home):
            yield from _named_in(fork, prompt)
        yield from _held_in(home, deep=home is act.home)


def _maps_with_artifacts(home: Scope) -> Iterator[ParallelFrame]:
    return (fork for fork in home.spawns.values() if fork.has_artifacts and not fork.unfinished)


def _named_in(fork: ParallelFrame, prompt: str) -> Iterator[Held]:
    if fork.files is None:
        fork.files = {}
        for instance in fork.instances():
            for each in _held_in(instance, deep=True):
                fork.files.setdefault(normpath(each.pinned.path), []).append(each.home)
    for path in filter(prompt.__contains__, fork.files):
        if re.search(rf"(?<![\w-]){re.escape(path)}(?![\w-])", prompt):
            for home in dict.fromkeys(fork.files[path]):
                yield from (each for each in _held_in(home, deep=False) if normpath(each.pinned.path) == path)


def _held_in(home: Scope, *, deep: bool) -> Iterator[Held]:
    for fork in _maps_with_artifacts(home) if deep else ():
        for instance in fork.instances():
            yield from _held_in(instance, deep=True)
    for node, result in home.results.items():
        for name, pinned in result.artifacts.items():
            yield Held(home, node, name, pinned, result.edited.get(name, result.seq))


def latest(act: ActionFrame) -> dict[str, Held]:
    """By path, what the gate follows: of several pins, the one that was accepted last."""
    by_file = {normpath(each.pinned.path): each for each in sorted(held(act), key=attrgetter("seq"))}
    return {each.pinned.path: each for each in by_file.values()}


def version(path: str, sha256: str) -> tuple[str, str]:
    """Equal for two pins of the same bytes in the same file, however each spells its path."""
    return normpath(path), sha256


def keep_edits(act: ActionFrame, answer: facts.ActionCompleted) -> None:
    """Let every result that holds the bytes which the person changed hold theirs. Older versions stay."""
    assert answer.by is not None
    edits = {version(path, before): answer.artifacts[path] for path, before in answer.by.replaced.items()}
    for home, node, name, pinned, _ in list(held(act)):
        if kept := edits.get(version(pinned.path, pinned.sha256)):
            result = home.results[node]
            home.results[node] = structs.replace(
                result,
                artifacts={**result.artifacts, name: structs.replace(kept, path=pinned.path)},
                edited={**result.edited, name: answer.seq},
            )


def edits_in(steps: Iterable[facts.Step]) -> Iterator[facts.ArtifactRef]:
    """The versions that people kept with the answers among these steps."""
    for step in steps:
        if isinstance(step, facts.ActionCompleted) and step.by:
            yield from step.artifacts.values()
