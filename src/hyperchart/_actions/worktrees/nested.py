"""What a worktree holds that its commits can't: changes in submodules, other histories, ignored files.

Paths are relative to the worktree. `since` is when its `setup` ended: older files can be made again.
"""

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hyperchart._actions.worktrees.git import Git, names_in
from hyperchart._actions.worktrees.staging import gitlinks, is_repository, submodules

_CACHES = {"__pycache__", "node_modules", ".DS_Store", ".coverage", ".hypothesis", ".tox", ".nox"}
_CACHE_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg")
_BUILD_FOLDERS = {
    *("build", "_build", "dist", "target", "bin", "obj", "coverage", "htmlcov", "CMakeFiles", "DerivedData"),
    *(".build", ".gradle", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".cache", ".eggs"),
}
_BUILD_SUFFIXES = {".a", ".class", ".dll", ".dylib", ".exe", ".o", ".pyc", ".so", ".tsbuildinfo", ".whl"}


async def submodule_changes(git: Git, base: str, since: int) -> list[str]:
    """What was changed in submodules, other than by checking out a commit that their remotes have."""
    declared = await submodules(git) if (git.folder / ".gitmodules").exists() else set()
    found, links = [], await gitlinks(git)
    for path in sorted({*links, *(path for path in declared if is_repository(git.folder / path))}):
        if not is_repository(folder := git.folder / path):
            # Git does not look into the folder of a submodule that is not checked out.
            found += [f"{path}/{name}" for name in _contents(folder, "", since)]
            continue
        if path not in declared:
            continue  # It is a nested repository, and is committed as files.
        inside = git.inside(folder)
        found += [f"{path}/{name}" for name in await _uncommitted(inside, since)]
        pinned = await git.resolve(f"{base}:{path}")
        if commit := await unpushed(inside, pinned):
            found.append(f"{path} (commit {commit[:10]}, which is not pushed)")
    return found


async def _uncommitted(git: Git, since: int) -> list[str]:
    listing = await git("status", "--porcelain", "-z", "--no-renames", "-uall", "--ignore-submodules=none")
    names = (line[3:] for line in names_in(listing))
    return [
        name for name in names if "__pycache__" not in name.split("/") and _is_newer(git.folder / name, since)
    ]


async def unpushed(git: Git, known: str | None = None) -> str:
    """A commit of this repository that none of its remotes has, if there is one."""
    own = ("HEAD", "--branches", "--glob=refs/stas[h]")
    return await git(
        "rev-list", "--ignore-missing", "-1", *own, "--not", "--remotes", *filter(None, [known]), "--"
    )


async def repositories(git: Git) -> list[str]:
    """The nested repositories whose files are tracked, or would be."""
    listing = await git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    folders = {""}
    for name in names_in(listing):
        while (name := name.rpartition("/")[0]) not in folders:
            folders.add(name)
    return sorted(name for name in folders if name and (git.folder / name / ".git").is_dir())


async def ignored_files(git: Git, since: int) -> list[str]:
    """What no commit takes, and is neither a cache, nor the work of `setup`, nor a clone as it was cloned."""
    listing = await git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    names = [name.rstrip("/") for name in names_in(listing)]
    # Git also lists a folder that is not ignored itself, if all that it holds is.
    listed = set(names)
    names = [name for name in names if listed.isdisjoint(map(str, Path(name).parents))]
    found = []
    for name in await asyncio.to_thread(lambda: [f for n in names for f in _contents(git.folder, n, since)]):
        if not is_repository(folder := git.folder / name):
            found.append(name)
            continue
        inside = git.inside(folder)
        found += [f"{name}/{file}" for file in await _uncommitted(inside, since)]
        found += [f"{name}/{file}" for file in await ignored_files(inside, since)]
        if await unpushed(inside) and _is_newer(folder / ".git/logs/HEAD", since):
            found.append(f"{name}/.git")
    for path in await gitlinks(git):
        if is_repository(folder := git.folder / path):
            found += [f"{path}/{file}" for file in await ignored_files(git.inside(folder), since)]
    return found


def is_build_output(top: Path, name: str, until: int) -> bool:
    """Whether an ignored file is where build tools put theirs, and has not changed since that moment."""
    path = Path(name)
    usual = path.suffix in _BUILD_SUFFIXES or not _BUILD_FOLDERS.isdisjoint(path.parent.parts)
    return usual and (top / name).is_file() and not _is_newer(top / name, until)


def _contents(top: Path, name: str, since: int) -> Iterator[str]:
    """The files and the repositories at or under a name."""
    path = top / name
    if path.name in _CACHES or path.name.endswith(".egg-info") or not os.path.lexists(path):
        return
    if path.is_symlink() or not path.is_dir():
        if path.is_file() and not path.is_symlink() and _is_newer(path, since):
            yield name
    elif is_repository(path):
        yield name
    elif not any((path / mark).exists() for mark in _CACHE_MARKS):
        for child in sorted(os.listdir(path)):
            yield from _contents(top, os.path.join(name, child), since)


def _is_newer(path: Path, since: int) -> bool:
    """A file that is gone counts if its folder has changed."""
    for each in (path, *path.parents):
        with suppress(OSError):
            return each.lstat().st_ctime_ns > since
    return True
