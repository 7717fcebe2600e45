"""Putting a worktree's files in an index, where plain `git add` would leave some of them out."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from hyperchart._actions.worktrees.git import Git, names_in

WORK = (".", ":(exclude,glob)**/.hyperchart/**", ":(exclude,glob)**/__pycache__/**")
"""What is committed. Byte code differs between worktrees, so unless ignored it would always conflict."""
GITLINK = "160000"
_PLACEHOLDER = ".hyperchart-placeholder"


class Entry(NamedTuple):
    """What a tree or an index has at a path. With a mode of zeros, it has nothing there."""

    mode: str
    oid: str


async def stage(
    git: Git, env: Mapping[str, str] = {}, behind: Mapping[str, str] = {}, *, sparse: bool
) -> None:
    """Stage all that is not ignored, with the files of a nested repository in place of a pointer to it.

    `behind` gives submodules that a merge has moved on, with the commit that is still checked out in each.
    """
    stale = [
        f":(exclude,literal){path}" for path, old in behind.items() if await checked_out(git, path) == old
    ]
    add = ("add", "--all", *(["--sparse"] if sparse else []), "--", *WORK, *stale)
    opened: set[str] = set()
    while True:
        # It fails on a nested repository that has no commit.
        status, output, complaint = await git.attempt(*add, env=env)
        if not (found := await _nested(git, env) - opened):
            if status:
                raise git.failure("add", complaint or output)
            return
        # Git looks into a folder of which the index has a file, even if it is a repository. This file does
        # not exist, so `add` takes it out again.
        opened |= found
        empty = await git("hash-object", "-w", "--stdin")
        entries = {path: Entry("0", empty) for path in found}
        entries |= {f"{path}/{_PLACEHOLDER}": Entry("100644", empty) for path in opened}
        await put(git, entries, env)


async def _nested(git: Git, env: Mapping[str, str]) -> set[str]:
    """The repositories that are no submodules, and of which the index has no file."""
    listing = await git("ls-files", "-zt", "--stage", "--others", "--exclude-standard", "--", *WORK, env=env)
    lines = names_in(listing)
    untracked = {line[2:-1] for line in lines if line[0] == "?" and line.endswith("/")}
    links = (line.partition("\t")[2] for line in lines if line[0] != "?" and line.startswith(GITLINK, 2))
    if not (found := untracked | {path for path in links if is_repository(git.folder / path)}):
        return found
    return found - await submodules(git)


async def submodules(git: Git) -> set[str]:
    """The paths that `.gitmodules` names."""
    declared = await git.ask("config", "-z", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    return {os.path.normpath(entry.partition("\n")[2]) for entry in names_in(declared or "")}


def is_repository(folder: Path) -> bool:
    return os.path.lexists(folder / ".git") and not folder.is_symlink()


async def checked_out(git: Git, submodule: str) -> str | None:
    if not is_repository(folder := git.folder / submodule):
        return None
    return await git.inside(folder).resolve("HEAD")


async def gitlinks(git: Git) -> dict[str, str]:
    """The commit that the index has for each submodule."""
    lines = (line for line in names_in(await git("ls-files", "-z", "--stage")) if line.startswith(GITLINK))
    return {line.partition("\t")[2]: line.split(" ")[1] for line in lines}


async def put(git: Git, entries: Mapping[str, Entry], env: Mapping[str, str] = {}) -> None:
    lines = "".join(f"{entry.mode} {entry.oid}\t{path}\0" for path, entry in entries.items())
    await git("update-index", "-z", "--replace", "--index-info", stdin=lines, env=env)


async def leave_out(git: Git, paths: Collection[str], commit: str, env: Mapping[str, str] = {}) -> None:
    """Give the index what that commit has at these paths, be it nothing."""
    fields = names_in(await git("diff-index", "--cached", "-z", "--no-renames", commit, "--", env=env))
    changes = dict(zip(fields[1::2], fields[::2], strict=True))
    if entries := {path: Entry(*changes[path][1:].split(" ")[0:3:2]) for path in paths if path in changes}:
        await put(git, entries, env)


async def differences(git: Git, old: str, new: str) -> dict[str, Entry]:
    """What `new` has at each path where the two commits or trees differ."""
    fields = names_in(
        await git("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new)
    )
    return {
        path: Entry(*line.split(" ")[1:4:2]) for line, path in zip(fields[::2], fields[1::2], strict=True)
    }


async def widen(git: Git, base: str) -> None:
    """In a sparse checkout, write out what the run has changed since `base`, for its later steps to read."""
    changed = set(names_in(await git("diff-index", "--cached", "-z", "--name-only", "--no-renames", base)))
    hidden = [
        line[2:] for line in names_in(await git("ls-files", "-zt")) if line[0] == "S" and line[2:] in changed
    ]
    if hidden:
        await git("update-index", "-z", "--no-skip-worktree", "--stdin", stdin=_listed(hidden))
        absent = [path for path in hidden if not os.path.lexists(git.folder / path)]
        await git("checkout-index", "-z", "--index", "--stdin", stdin=_listed(absent))


def _listed(paths: Iterable[str]) -> str:
    return "".join(f"{path}\0" for path in paths)
