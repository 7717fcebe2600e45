"""The two links between a worktree and its repository: making, mending and removing them."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from hyperchart._actions.process.groups import take_lock
from hyperchart._actions.worktrees.git import Git
from hyperchart._errors import HyperchartError


def admin_of(worktree: Path) -> Path:
    """The repository's own folder about this worktree, with its index and HEAD."""
    return _target(worktree / ".git") or worktree / ".git"


def _target(link: Path) -> Path | None:
    with suppress(OSError):
        if text := link.read_bytes().removeprefix(b"gitdir: ").rstrip(b"\n"):
            return Path(os.path.realpath(link.parent / os.fsdecode(text)))
    return None


def _link(worktree: Path, admin: Path) -> None:
    # Relative where the two are in one project, so that git in a copy of it never finds the original.
    together = worktree.is_relative_to(admin.parents[2])
    target = os.path.relpath(admin, worktree) if together else admin
    for file, text in (
        (admin / "gitdir", f"{worktree / '.git'}\n"),
        (worktree / ".git", f"gitdir: {target}\n"),
    ):
        draft = file.with_name(f"{file.name}.lock")
        draft.write_bytes(os.fsencode(text))
        draft.replace(file)


@asynccontextmanager
async def _registry(repository: Git) -> AsyncIterator[Path]:
    """The repository's list of worktrees, locked: git trips over an entry that another run is making."""
    common = (await repository.path("--git-common-dir")).resolve()
    descriptor = os.open(common, os.O_RDONLY)
    try:
        with suppress(OSError):  # Not every file system can lock a folder.
            await take_lock(descriptor)
        yield common / "worktrees"
    finally:
        os.close(descriptor)


async def add_worktree(repository: Git, path: Path, commit: str) -> None:
    async with _registry(repository):
        await repository("worktree", "add", "--force", "--detach", "--no-checkout", str(path), commit)
        _link(path, admin_of(path))
    await repository.inside(path)("reset", "--quiet", "--hard")


async def relink(repository: Git, branches: dict[Path, str]) -> None:
    """Tie these worktrees, each with its branch, to this repository and to no other.

    They may have been moved or copied, with it or without, and a link may have been removed or pruned.
    `WORKTREES_IN_USE` if they are copies of worktrees that this very repository still has.
    """
    async with _registry(repository) as registry:
        entries = {
            link.parent: owner.parent for link in registry.glob("*/gitdir") if (owner := _target(link))
        }
        by_place = {owner.parts[-3:]: admin for admin, owner in entries.items()}
        by_path = {owner: admin for admin, owner in entries.items()}
        mend = {}
        for path in branches:
            if not path.is_dir() or (path / ".git").is_dir() or not os.listdir(path):
                continue
            admin = by_path.get(path) or registry / admin_of(path).name
            if admin not in entries or entries[admin].parts[-3:] != path.parts[-3:]:
                admin = by_place.get(path.parts[-3:], registry)
            owner = entries.get(admin)
            if owner and owner != path and admin_of(owner) == admin:
                raise HyperchartError(
                    "WORKTREES_IN_USE",
                    f"{path} is a copy of {owner}, and both would work on one branch of one repository; "
                    "go on from a branch of its own with `hyperchart fork`, or use the original",
                )
            if owner != path or admin_of(path) != admin:
                mend[path] = admin if owner else None
        for path, known in mend.items():
            if known:
                _link(path, known)
            elif await repository.ask("show-ref", "--verify", branches[path]):
                await _register(repository, registry, path, branches[path])


async def _register(repository: Git, registry: Path, path: Path, branch: str) -> None:
    """Make the repository's entry for a folder that has its files already."""
    empty = path.with_name("relinking") / path.name
    _unregister(registry, empty)
    remove_folder(empty.parent)
    await repository("worktree", "add", "--force", "--detach", "--no-checkout", str(empty), branch)
    git = repository.inside(empty)
    await git("symbolic-ref", "HEAD", branch)
    await git("reset", "--quiet", "--hard")  # Only this marks the files that a sparse checkout leaves out.
    _link(path, admin_of(empty))
    remove_folder(empty.parent)


def _unregister(registry: Path, path: Path) -> None:
    for link in registry.glob("*/gitdir"):
        if _target(link) == path / ".git":
            shutil.rmtree(link.parent)


async def remove_worktree(repository: Git, path: Path) -> None:
    """Unlike git's own commands, this copes with a half-made one and leaves other people's entries alone."""
    if not os.path.lexists(path) and not path.with_name(f"{path.name}.json").exists():
        return
    async with _registry(repository) as registry:
        await asyncio.to_thread(_unregister, registry, path)
    await asyncio.to_thread(remove_folder, path)


def remove_folder(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        # Some tools, such as Go's module cache, make their folders read-only.
        for folder, _, _ in os.walk(path):
            os.chmod(folder, 0o700)
        shutil.rmtree(path)
