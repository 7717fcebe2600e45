"""Where the files that a gate follows are in a run's worktrees, and what the run has committed of them."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from hyperchart._actions.worktrees.git import Git, git_outside_run, git_session
from hyperchart._actions.worktrees.layout import Layout
from hyperchart._actions.worktrees.state import WorktreeState
from hyperchart._machine import facts
from hyperchart._program import Program


class Copy(NamedTuple):
    """An artifact's file in one worktree."""

    worktree: Path
    workdir: Path
    path: str
    head: str
    """The commit with the accepted work of that worktree."""
    merged: bool
    """Whether it has been through a merge. Readers then get what the merge made, and not the pin."""

    async def is_as_committed(self) -> bool:
        async with git_outside_run(self.worktree) as repository:
            committed = await self._committed(git := repository.inside(self.worktree))
            return committed is not None and committed == await git.ask("hash-object", "--", self._name)

    async def check_out(self) -> None:
        """Give the file what `head` has for it, if anything."""
        with tempfile.TemporaryDirectory(prefix="hyperchart-") as scratch:
            async with git_session(self.worktree, Path(scratch, "lock")) as repository:
                if await self._committed(git := repository.inside(self.worktree)):
                    # The worktree's own index may be in use by the run's driver.
                    index = {"GIT_INDEX_FILE": str(Path(scratch, "index"))}
                    await git("restore", f"--source={self.head}", "--", f":(literal){self._name}", env=index)

    @property
    def _name(self) -> str:
        return (self.workdir / self.path).resolve().relative_to(self.worktree.resolve()).as_posix()

    async def _committed(self, git: Git) -> str | None:
        return await git.resolve(f"{self.head}:{self._name}")


class Copies:
    def __init__(self, layout: Layout, program: Program, steps: Iterable[facts.Step]) -> None:
        self._layout, self._subfolder = layout, layout.subfolder()
        self._made = {each.memo.key: each.path for each in layout.checkouts() if each.exists}
        self._state = WorktreeState(program, layout.base, steps)

    def workdir_of(self, path: str) -> Path:
        """Where the state at that concrete path works."""
        return self._layout.checkout(self._state.scope_at(path).key).path / self._subfolder

    def find(self, gate: str, maker: str, pinned: facts.ArtifactRef) -> Copy | None:
        """The nearest copy, for the gate at that path, of what was pinned in the scope at `maker`.

        None if there is nothing to compare: its item was never merged, or the file is yet to be written.
        At a conflict, editing the files is what the gate asks for.
        """
        around, source = self._state.scope_at(gate).lineage(), self._state.scope_at(maker)
        while source.merged and source.parent:
            source = source.parent
        if source not in around or around[-1].resolving or pinned.path in source.owed:
            return None
        merged = (pinned.path, pinned.sha256) in self._state.superseded
        for scope in reversed(around[around.index(source) :]):
            if (worktree := self._made.get(scope.key)) is None:
                continue
            workdir = worktree / self._subfolder
            # An item's worktree lacks the ignored files of those around it.
            if scope is source or (workdir / pinned.path).exists():
                return Copy(worktree, workdir, pinned.path, scope.head, merged)
        return None
