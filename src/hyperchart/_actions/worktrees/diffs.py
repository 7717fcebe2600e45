"""The change that a run or one of its items has made, as git shows it. This changes nothing."""

import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from tempfile import TemporaryDirectory

from msgspec import Struct

from hyperchart._actions.worktrees import staging
from hyperchart._actions.worktrees.checkout import HEADS, Checkout
from hyperchart._actions.worktrees.copies import Scratch
from hyperchart._actions.worktrees.edits import Edits
from hyperchart._actions.worktrees.git import Git, git_outside_run, names_in
from hyperchart._actions.worktrees.layout import Layout
from hyperchart._actions.worktrees.links import admin_of
from hyperchart._actions.worktrees.rebuild import Rebuild
from hyperchart._actions.worktrees.state import WorktreeScope, WorktreeState
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts
from hyperchart._program import Program


class ChangedLines(Struct, frozen=True):
    """The counts are None for a binary file."""

    path: str
    added: int | None
    removed: int | None


class Diff(Struct, frozen=True, kw_only=True):
    run_id: str
    path: str
    """The item's; empty for the whole run."""
    branch: str
    """The run's."""
    base: str
    head: str
    """A commit, or a tree if it has work that no commit holds yet."""
    files: tuple[ChangedLines, ...]
    patch: str


class _CopyNeeded(Exception):
    """The next driver has commits to make again."""


class _NoScratch(Scratch):
    async def apply(self, old: str | None, new: str, onto: str) -> str | None:
        raise _CopyNeeded


class Differ:
    def __init__(self, layout: Layout, program: Program, branch: str) -> None:
        self._layout, self._program, self._branch = layout, program, branch

    async def diff(
        self, path: str, history: Sequence[facts.Step], is_void: Callable[[int], bool], asking: Iterable[str]
    ) -> Diff:
        """For the worktree that this concrete path is, or is in. `asking` are agents that await approval."""
        if not (workdir := self._layout.workdir).is_dir():
            raise HyperchartError("WORKDIR_MISSING", f"the run's repository {workdir} is not here")
        async with git_outside_run(workdir) as git:
            git = git.at(await git.path("--show-toplevel"))
            state = await self._fold(git, history, is_void)
            old, new = await self._ends(git, scope := state.scope_at(path))
            if scope in map(state.scope_at, asking):
                for checkout in self._layout.checkouts():
                    if checkout.memo.key == scope.key and checkout.exists:
                        new = await _files(checkout.git(git), checkout, scope.head)
            # Unlike `git diff`, this runs none of the user's diff programs, and has no colours.
            counts = await git("diff-tree", "-r", "-z", "--numstat", "--no-renames", old, new)
            patch = await git("diff-tree", "-r", "-p", "--find-renames", old, new)
        return Diff(
            run_id=self._layout.run_id,
            path=scope.key,
            branch=self._branch,
            base=old,
            head=new,
            files=tuple(_changed_lines(line) for line in names_in(counts)),
            patch=patch and f"{patch}\n",
        )

    async def _fold(
        self, git: Git, history: Sequence[facts.Step], is_void: Callable[[int], bool]
    ) -> WorktreeState:
        run_id, _, folder, base = self._layout
        await (edits := Edits(run_id)).load(git)
        state = WorktreeState(self._program, base)
        try:
            await Rebuild(_NoScratch(git, folder), state, edits).fold(history, is_void, ())
        except _CopyNeeded:
            return WorktreeState(self._program, base, (step for step in history if not is_void(step.seq)))
        return state

    async def _ends(self, git: Git, scope: WorktreeScope) -> tuple[str, str]:
        if scope.parent is None:
            return self._layout.base, await self._tip(git, scope)
        if (merge := scope.merge) and await git.resolve(f"{merge}^2"):
            return await git("rev-parse", f"{merge}^"), merge
        # The draft is what an item has to show while its guard runs, or once that has rejected it.
        new = scope.head if scope.merged else scope.draft or await self._tip(git, scope)
        return await git("merge-base", new, await self._tip(git, scope.parent)), new

    async def _tip(self, git: Git, scope: WorktreeScope) -> str:
        """With what people have committed since the journal's last commit."""
        own = self._layout.checkout(scope.key).branch
        tip = await git.resolve(own if scope.parent else HEADS + self._branch)
        return tip if tip and await git.is_ancestor(scope.head, tip) else scope.head


async def _files(git: Git, checkout: Checkout, accepted: str) -> str:
    """The tree that the worktree's files would give. A driver may be at work, so it has its own index."""
    with TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": os.path.join(folder, "index")}
        with suppress(FileNotFoundError):
            shutil.copy2(admin_of(checkout.path) / "index", env["GIT_INDEX_FILE"])
        await checkout.stage(git, env)
        await staging.leave_out(git, checkout.memo.off_branch, accepted, env)
        return await git("write-tree", env=env)


def _changed_lines(line: str) -> ChangedLines:
    added, removed, path = line.split("\t", 2)
    return ChangedLines(path, None, None) if added == "-" else ChangedLines(path, int(added), int(removed))
