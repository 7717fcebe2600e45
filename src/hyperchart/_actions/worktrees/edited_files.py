"""Bringing into a worktree the edits that the user's checkout has of the files that an action depends on.

A worktree starts from the commit that the run began at, so a redo would otherwise run the old script.
A file that the run's own actions have changed there is left as it is.
"""

import asyncio
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from hyperchart._actions.files.contents import Folders
from hyperchart._actions.worktrees.git import Git
from hyperchart._actions.worktrees.layout import Layout
from hyperchart._values import digest


def differing(entries: Iterable[str], checkout: Folders, worktree: Folders) -> list[tuple[str, str, str]]:
    """Each file's name, and its hash in the checkout and in the worktree; empty where it is missing."""
    entries = [entry for entry in entries if not os.path.isabs(entry)]
    wanted, found = checkout.scan(entries), worktree.scan(entries)
    files = ((name, wanted.get(name, ""), found.get(name, "")) for name in wanted | found)
    return [file for file in files if file[1] != file[2]]


async def bring(
    git: Git, files: list[tuple[str, str, str]], checkout: Path, top: Path, layout: Layout
) -> None:
    """From the user's `checkout` to the worktree at `top`. `notes` remembers what has been brought."""
    inside, workdir, notes = git.inside(top), top / layout.subfolder(), layout.folder / ".edited"
    for name, wanted, found in files:
        target = Path(os.path.normpath(workdir / name))
        if not target.resolve().is_relative_to(top.resolve()) or target.is_dir():
            continue
        path = str(target.relative_to(top))
        original = await inside.resolve(f"{layout.base}:{path}")
        if not (notes / digest((path, found))).exists():
            if original != (await inside.ask("hash-object", "--", path) if found else None):
                continue
            if not found and (await inside.attempt("check-ignore", "-q", "--", f"./{path}"))[0] != 1:
                continue
        notes.mkdir(exist_ok=True)
        (notes / digest((path, wanted))).touch()
        target.unlink(missing_ok=True)
        if wanted:
            target.parent.mkdir(parents=True, exist_ok=True)
            await asyncio.to_thread(shutil.copy, checkout / name, target)
