"""Folding a history from which steps were set aside, so that no branch holds their work any more.

A kept commit that stands on a dropped one is made again: its own change, applied to what its branch holds
now. Each such copy is remembered under a ref, so every later driver arrives at the same commits.
A person's commits on the way are made again one by one, whether the step after them is kept or not.
A step that changed nothing has no commit, and needs none made again.
"""

from collections.abc import Callable, Collection, Sequence

from msgspec import structs

from hyperchart._actions.worktrees.copies import Scratch, recommit
from hyperchart._actions.worktrees.edits import Edits
from hyperchart._actions.worktrees.git import Git
from hyperchart._actions.worktrees.state import RUN, WorktreeScope, WorktreeState
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts

_COPIER = "Hyperchart rebuild"
"""The committer of a copy. It tells copies from the commits that an action makes by itself."""


async def originals(git: Git, run_id: str) -> dict[str, str]:
    """For each copy that a run has made, the commit that it is a copy of."""
    refs = await git.refs(f"refs/hyperchart/{run_id}/rebuilt")
    made = ((copy, *ref.rpartition("/")[2].split("-")) for ref, copy in refs.items())
    return {copy: original for copy, original, parent in made if copy != parent}


class Rebuild:
    def __init__(self, scratch: Scratch, state: WorktreeState, edits: Edits) -> None:
        self._git = scratch.repository
        self._edits = edits
        self._state = state
        self._refs = f"{edits.refs}/rebuilt"
        self._scratch = scratch
        self._passed: dict[str, list[str]] = {}
        """By scope: the edits that came before steps which were set aside."""
        self._copies: dict[str, str] = {}
        self._first_parents: dict[str, str] = {}
        self._merge_commits: set[str] = set()
        self._has_dropped = False
        """Whether the steps so far include any that were set aside."""
        self._landmarks = {state.scopes[RUN].head}
        """The commits that a branch was at between two steps."""
        self._kept = set(self._landmarks)
        """Those of them that hold no dropped work."""
        self._void_conflicts: dict[str, set[str]] = {}
        """By scope: the commits that it conflicted with, and that the branch around it no longer has."""

    async def fold(
        self, steps: Sequence[facts.Step], is_void: Callable[[int], bool], tips: Collection[str]
    ) -> None:
        await self._read_branches(steps, is_void, tips)
        for step in steps:
            if not is_void(step.seq):
                self._state.fold(await self._as_it_is_now(step))
                scope = self._state.scope_at(step.path)
                self._kept.update((scope.head, (scope.parent or scope).head))
            elif isinstance(step, facts.ActionCompleted | facts.Validated | facts.Merged):
                self._has_dropped = True
                if self._edits.original:
                    self._pass(step)

    def _pass(self, step: facts.ActionCompleted | facts.Validated | facts.Merged) -> None:
        scope = self._state.scope_at(step.path)
        if step.commit in self._first_parents and (scope.parent or "#" not in step.path):
            owner = scope.parent if isinstance(step, facts.Merged) and scope.parent else scope
            edits = filter(self._edits.original.__contains__, self._between(step.commit))
            self._passed.setdefault(owner.key, []).extend(edits)

    def landmark(self, commit: str) -> str | None:
        """The commit itself or the nearest of its first parents that was between two steps."""
        found: str | None = commit
        while found is not None and found not in self._landmarks:
            found = self._first_parents.get(found)
        return found

    async def _read_branches(
        self, steps: Sequence[facts.Step], is_void: Callable[[int], bool], tips: Collection[str]
    ) -> None:
        base = self._state.scopes[RUN].head
        named = {step.seq: commit for step in steps if (commit := getattr(step, "commit", None))}
        self._landmarks.update(
            named[s.seq] for s in steps if s.seq in named and not isinstance(s, facts.Conflicted)
        )
        self._copies = await self._git.refs(self._refs)
        wanted = "".join(
            f"{commit}\n"
            for commit in {*named.values(), *tips, *self._copies.values(), *self._edits.original}
        )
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
            if " " in parents:
                self._merge_commits.add(commit)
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
        scope = self._state.scope_at(step.path)
        if isinstance(step, facts.ActionCompleted | facts.Validated) and step.commit:
            return structs.replace(step, commit=await self._action(step, step.commit, scope))
        if scope.parent is None or not isinstance(step, facts.Merged | facts.Conflicted):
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

    def _between(self, commit: str) -> list[str]:
        """The commits that were made after the step before this commit's, oldest first."""
        found = []
        while (
            commit := self._first_parents[commit]
        ) not in self._landmarks and commit in self._first_parents:
            found.append(commit)
        return found[::-1]

    async def _with_edits(self, step: facts.Step, commit: str, scope: WorktreeScope) -> tuple[str, str]:
        """Where this commit's change begins, and what to apply it to: the head, with the edits before it.

        An edit that does not apply here is left for the end of the branch, where it must.
        """
        original, between = self._edits.original, self._between(commit)
        while between and between[-1] not in original:
            between.pop()
        head, held = scope.head, set[str | None]()
        earlier = [*self._passed.get(scope.key, ()), *between]
        below = head if earlier else None
        while below:
            held.add(original.get(below))
            below = self._first_parents.get(below)
        for each in earlier:
            if each not in original:
                copy = await self._copy(each, [head], [(self._first_parents[each], each)], landmark=False)
                head = copy or self._conflict(step)
                continue
            due = original[each] in self._edits.wanted and original[each] not in held
            if due and (copy := await self._edits.copy(self._scratch, each, head)):
                self._first_parents[copy], head = head, copy
                held.add(original[each])
        return between[-1] if between else self._before(commit), head

    async def _action(self, step: facts.Step, commit: str, scope: WorktreeScope) -> str | None:
        for other in self._void_conflicts.get(scope.key, ()):
            if await self._git.is_ancestor(other, commit):
                return None  # It resolved a conflict with dropped work, and so holds that work.
        if self._before(commit) == scope.head:
            return commit
        before, head = await self._with_edits(step, commit, scope)
        return await self._copy_each(before, commit, head) or self._conflict(step)

    async def _copy_each(self, before: str, commit: str, onto: str) -> str | None:
        """A step's commits one by one, or as one if some don't apply alone."""
        if known := self._copies.get(self._ref(commit, onto)):
            return known
        between = self._between(commit)
        head: str | None = onto
        for each in (*between[between.index(before) + 1 if before in between else 0 :], commit):
            change = [(self._first_parents[each], each)]
            head = head and await self._copy(each, [head], change, landmark=each == commit)
        return head or await self._copy(commit, [onto], [(before, commit)])

    async def _merge(self, step: facts.Merged, scope: WorktreeScope, parent: WorktreeScope) -> str:
        if not step.commit:
            if not self._has_dropped or scope.head == scope.base:
                return ""
            return await self._with_all_of(scope, parent.head) or self._conflict(step)
        if self._before(step.commit) == parent.head and scope.key not in self._void_conflicts:
            return step.commit
        before, head = await self._with_edits(step, step.commit, parent)
        if step.commit not in self._merge_commits:
            copy = await self._copy_each(before, step.commit, head)
            return await self._with_all_of(scope, copy or head) or copy or self._conflict(step)
        # If what the merge added includes a resolution that no longer applies, the instance's own work may.
        changes = [(before, step.commit), (None, scope.head)]
        return await self._copy(step.commit, [head, scope.head], changes) or self._conflict(step)

    async def _with_all_of(self, scope: WorktreeScope, head: str) -> str | None:
        """The copies of an item's commits lack a change that a dropped sibling had made too."""
        return await self._copy(scope.head, [head], [(scope.base, scope.head)])

    def _ref(self, commit: str, onto: str) -> str:
        return f"{self._refs}/{commit}-{onto}"

    async def _copy(
        self,
        commit: str,
        parents: list[str],
        changes: Sequence[tuple[str | None, str]],
        *,
        landmark: bool = True,
    ) -> str | None:
        """A commit on these parents with the first change that applies; a change from None is a merge."""
        ref = self._ref(commit, parents[0])
        if ref in self._copies:
            return self._copies[ref]
        git = self._git
        for old, new in changes:
            if tree := await self._scratch.apply(old, new, parents[0]):
                may_go = len(parents) == 1 and (not landmark or parents[0] in self._landmarks)
                if may_go and tree == await git.tree_of(parents[0]):
                    await git("update-ref", ref, parents[0])
                    return parents[0]
                committer = {"GIT_COMMITTER_NAME": _COPIER} if landmark else {}
                copy = await recommit(git, commit, tree, parents, committer)
                await git("update-ref", ref, copy)
                self._first_parents[copy] = parents[0]
                if landmark:
                    self._landmarks.add(copy)
                return copy
        return None

    @staticmethod
    def _conflict(step: facts.Step) -> str:
        raise HyperchartError(
            "REBUILD_CONFLICT",
            f"the work of '{step.path}' builds on work that was set aside; redo '{step.path}' too",
        )
