"""The versions of the files that a run's actions depend on, as its journal has them.

1. A result names the sets of files that its action found. Only the first to name a set lists its files.
2. A change is the run's own doing unless a `FilesChanged` calls it an edit.
3. A result stands for the version that it found, and for those that the run's own actions made of that one.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

from hyperchart._machine import facts

ABSENT = ""
"""In place of the hash of a file that is not there."""

Versions: TypeAlias = dict[str, list[tuple[int, str, bool]]]
"""By a file's name: the fact that first has each version, its hash, and whether an edit made it."""


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each file that differs, with its hash afterwards."""
    if before != after:
        for name in {**before, **after}:
            if before.get(name) != after.get(name):
                yield name, after.get(name, ABSENT)


def latest(versions: Versions, name: str) -> str:
    return versions[name][-1][1] if name in versions else ABSENT


def add(versions: Versions, seq: int, files: Iterable[tuple[str, str]], *, edited: bool = False) -> None:
    for name, hashed in files:
        if hashed != latest(versions, name):
            versions.setdefault(name, []).append((seq, hashed, edited))


def take_in(
    fact: facts.Result | facts.FilesChanged,
    sets: dict[str, facts.FileSet],
    found: dict[tuple[str, ...], str],
    versions: Versions,
) -> None:
    """`sets` is by digest, and `found` has the digest that each tuple of entries last had."""
    if isinstance(fact, facts.FilesChanged):
        add(versions, fact.seq, fact.own.items())
        add(versions, fact.seq, fact.edited.items(), edited=True)
        return
    for named in fact.seen:
        whole = sets.setdefault(named.digest, named)
        if (last := found.get(whole.entries)) != whole.digest:
            found[whole.entries] = whole.digest
            add(versions, fact.seq, differences(sets[last].files if last else {}, whole.files))


def stands(versions: Versions, name: str, since: int, seen: str, now: str) -> bool:
    """Whether only the run's own actions took the file from `seen`, at the fact `since`, to `now`."""
    own, unbroken = {seen}, True
    for seq, hashed, edited in versions.get(name, ()):
        if seq > since:
            unbroken = hashed in own or (unbroken and not edited)
            if unbroken:
                own.add(hashed)
    return now in own


def as_edited(versions: Versions, name: str, now: str) -> str:
    """The version that the latest edit left, whatever the run's own actions have made of it since."""
    if now != latest(versions, name):
        return now
    return next((hashed for _, hashed, edited in reversed(versions.get(name, ())) if edited), now)
