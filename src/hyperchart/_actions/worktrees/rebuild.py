"""Folding a history from which steps were set aside, so that no branch holds their work any more.

A kept commit that stands on a dropped one is made again: its own change, applied to what its branch holds
now. Each such copy is remembered under a ref, so every later driver arrives at the same commits.
"""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from msgspec import structs

from hyperchart._actions.worktrees.checkout import add_worktree, remove_worktree
from hyperchart._actions.worktrees.git import Git
from hyperchart._actions.worktrees.ledger import RUN, Ledger, Scope
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts

_COPIER = "Hyperchart rebuild"
"""The committer of a copy. It tells copies from the commits that an action makes by itself."""


class Rebuild:
    def __init__(self, git: Git, ledger: Ledger, run_id: str, scratch: Path) -> None:
        self._git = git
        self._ledger = ledger
        self._refs = f"refs/hyperchart/{run_id}/rebuilt"
        self._scratch = scratch
        self._scratch_made = False
        self._copies: dict[str, str] = {}
        self._first_parents: dict[str, str] = {}
        self._landmarks = {ledger.scopes[RUN].head}
        """The commits that a branch was at between two steps."""
        self._kept = set(self._landmarks)
        """Those of them that hold no dropped work."""
        self._void_conflicts: dict[str, set[str]] = {}
        """By scope: the commits that it conflicted with, and that the branch around it no longer has."""

    async def fold(
        self, steps: Sequence[facts.Step], is_void: Callable[[int], bool], tips: Collection[str]
    ) -> None:
        await self._survey(steps, is_void, tips)
        try:
            for step in steps:
                if not is_void(step.seq):
                    self._ledger.fold(await self._as_it_is_now(step))
                    scope = self._ledger.scope_at(step.path)
                    self._kept.update((scope.head, (scope.parent or scope).head))
        finally:
            await remove_worktree(self._git, self._scratch)

    def landmark(self, commit: str) -> str | None:
        """The commit itself or the nearest of its first parents that was between two steps."""
        found: str | None = commit
        while found is not None and found not in self._landmarks:
            found = self._first_parents.get(found)
        return found

    async def _survey(
        self, steps: Sequence[facts.Step], is_void: Callable[[int], bool], tips: Collection[str]
    ) -> None:
        base = self._ledger.scopes[RUN].head
        named = {step.seq: commit for step in steps if (commit := getattr(step, "commit", None))}
        self._landmarks.update(
            named[s.seq] for s in steps if s.seq in named and not isinstance(s, facts.Conflicted)
        )
        self._copies = await self._git.refs(self._refs)
        wanted = "".join(f"{commit}\n" for commit in {*named.values(), *tips, *self._copies.values()})
        listing = await self._git(
            "log",
            "--ignore-missing",
            "--stdin",
            "--format=%H%x00%P%x00%cn",
            stdin=f"{wanted}{base}\n^{base}\n",
        )
        for line in filter(None, listing.split("\n")):
            commit, parents, committer = line.split("\0")
            self._first_parents[commit] = parents.partition(" ")[0]
            if committer == _COPIER:
                self._landmarks.add(commit)
        lost = [
            c for seq, c in named.items() if c != base and c not in self._first_parents and not is_void(seq)
        ]
        if await self._git.ask("cat-file", "-e", base) is None:
            lost.insert(0, base)
        if lost:
            raise HyperchartError(
                "COMMIT_MISSING",
                f"the run builds on the commit {lost[0]}, which its working directory's repository lacks; "
                "fetch `refs/heads/hyperchart/*` and `refs/hyperchart/*` from the repository where it ran",
            )

    async def _as_it_is_now(self, step: facts.Step) -> facts.Step:
        if (
            not isinstance(step, facts.Claimed | facts.Judged | facts.Merged | facts.Conflicted)
            or not step.commit
        ):
            return step
        scope = self._ledger.scope_at(step.path)
        if isinstance(step, facts.Claimed | facts.Judged):
            return structs.replace(step, commit=await self._action(step, step.commit, scope))
        if scope.parent is None:
            return step
        if isinstance(step, facts.Merged):
            return structs.replace(step, commit=await self._merge(step, scope, scope.parent))
        if self.landmark(step.commit) in self._kept:
            return step
        self._void_conflicts.setdefault(scope.key, set()).add(step.commit)
        return structs.replace(step, commit=scope.parent.head)

    def _before(self, commit: str) -> str:
        parent = self._first_parents[commit]
        return self.landmark(parent) or parent

    async def _action(self, step: facts.Step, commit: str, scope: Scope) -> str | None:
        for other in self._void_conflicts.get(scope.key, ()):
            if await self._git.is_ancestor(other, commit):
                return None  # It resolved a conflict with dropped work, and so holds that work.
        if (before := self._before(commit)) == scope.head:
            return commit
        return await self._copy(commit, [scope.head], [(before, commit)]) or self._conflict(step)

    async def _merge(self, step: facts.Merged, scope: Scope, parent: Scope) -> str:
        if (before := self._before(step.commit)) == parent.head and scope.key not in self._void_conflicts:
            return step.commit
        # If what the merge added includes a resolution that no longer applies, the instance's own work may.
        changes = [(before, step.commit), (None, scope.head)]
        return await self._copy(step.commit, [parent.head, scope.head], changes) or self._conflict(step)

    async def _copy(
        self, commit: str, parents: list[str], changes: Sequence[tuple[str | None, str]]
    ) -> str | None:
        """A commit on these parents with the first change that applies; a change from None is a merge."""
        ref = f"{self._refs}/{commit}-{parents[0]}"
        if ref in self._copies:
            return self._copies[ref]
        if not self._scratch_made:
            await remove_worktree(self._git, self._scratch)
            await add_worktree(self._git, self._scratch, parents[0])
            self._scratch_made = True
        git = self._git.inside(self._scratch)
        for old, new in changes:
            await git("reset", "--quiet", "--hard", parents[0])
            old = old or await git("merge-base", parents[0], new)
            status, output, complaint = await git.attempt("merge-recursive", old, "--", "HEAD", new)
            if status > 1:
                raise git.failure("merge-recursive", complaint or output)
            if not status:
                subject = await git("log", "-1", "--format=%s", commit)
                copy = await git.commit_tree(
                    await git("write-tree"), parents, subject, {"GIT_COMMITTER_NAME": _COPIER}
                )
                await git("update-ref", ref, copy)
                self._first_parents[copy] = parents[0]
                self._landmarks.add(copy)
                return copy
        return None

    @staticmethod
    def _conflict(step: facts.Step) -> str:
        raise HyperchartError(
            "REBUILD_CONFLICT",
            f"the work of '{step.path}' builds on work that was set aside; redo '{step.path}' too",
        )
