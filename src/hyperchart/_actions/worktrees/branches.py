"""A run's branches and worktrees: putting them where its journal says."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from hyperchart._actions.context import Files
from hyperchart._actions.faults import ActionFault
from hyperchart._actions.files import artifacts
from hyperchart._actions.worktrees import nested, ownership
from hyperchart._actions.worktrees.checkout import CHOSEN_BRANCH, HEADS, Checkout, run_branch, write_durably
from hyperchart._actions.worktrees.copies import Scratch
from hyperchart._actions.worktrees.edits import Edits, some
from hyperchart._actions.worktrees.git import Git
from hyperchart._actions.worktrees.layout import Layout
from hyperchart._actions.worktrees.lifecycle import ORIGIN, unlock_refs
from hyperchart._actions.worktrees.links import relink
from hyperchart._actions.worktrees.outcomes import Outcomes
from hyperchart._actions.worktrees.rebuild import Rebuild, originals
from hyperchart._actions.worktrees.state import RUN, WorktreeScope, WorktreeState
from hyperchart._actions.worktrees.undoing import Undoing
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts
from hyperchart._program import Program

T = TypeVar("T")


def commits_in(journal: Iterable[facts.Fact]) -> set[str]:
    return {commit for fact in journal if (commit := getattr(fact, "commit", None))}


class Parent(NamedTuple):
    """The run that a fork was made from."""

    layout: Layout
    commits: Collection[str]
    """Those that its journal names."""


class Branches:
    """Call `reconcile` first. Trouble with git is raised: it stops the run, and fails no action."""

    def __init__(
        self,
        layout: Layout,
        program: Program,
        files: Files,
        steps_after: Callable[[int], Iterable[facts.Step]],
    ) -> None:
        """`steps_after` reads the journal from a `seq` on, with the steps that were set aside."""
        self._layout = layout
        self._run_id, _, self._folder, self._base = layout
        self._state = WorktreeState(program, layout.base)
        self._program = program
        self._is_void: Callable[[int], bool] = lambda _: False
        self._edits = Edits(layout.run_id)
        self._outcomes = Outcomes(layout.folder)
        self._subfolder = layout.subfolder()
        self._files = files
        self._steps_after = steps_after
        self._seq = 0
        self._dropped: dict[str, tuple[int, ...]] = {}
        self._checkouts: dict[str, Checkout] = {}
        self._turn = asyncio.Lock()

    def _scope(self, worktrees: tuple[str, ...]) -> WorktreeScope:
        """The scope of an effect. The facts that led to the effect are in the journal by now."""
        for step in self._steps_after(self._seq):
            self._state.fold(step)
            self._seq = step.seq
            if isinstance(step, facts.InvocationFact):
                self._outcomes.forget(step.invocation)
        return self._state.scopes[worktrees[-1] if worktrees else RUN]

    def _workdir(self, scope: WorktreeScope) -> Path:
        return self._checkout(scope).path / self._subfolder

    def _checkout(self, scope: WorktreeScope) -> Checkout:
        if scope.key not in self._checkouts:
            self._checkouts[scope.key] = self._layout.checkout(scope.key)
        return self._checkouts[scope.key]

    async def _with_git(self, job: Callable[[Git], Awaitable[T]]) -> T:
        """Run one job at a time, and once it has begun, to its end: half of one would leave locks behind."""

        async def run() -> T:
            async with self._layout.git() as git:
                return await job(git)

        async with self._turn:
            task = asyncio.create_task(run())
            try:
                return await asyncio.shield(task)
            except asyncio.CancelledError:
                await asyncio.gather(task, return_exceptions=True)
                raise

    @asynccontextmanager
    async def _occupying(
        self, git: Git, scope: WorktreeScope, user: object = None
    ) -> AsyncIterator[Checkout]:
        """For a job that changes a worktree."""
        checkout, user = self._checkout(scope), user or object()
        await self._edits.take_in(git, checkout)
        try:
            await checkout.enter(user)
            yield checkout
        finally:
            await checkout.leave(git, user)

    async def claim(self, name: str, salt: str) -> None:
        """Take the name that the chart chose for the run's branch. Call it before `reconcile`."""

        async def job(git: Git) -> None:
            await unlock_refs(git, self._run_id, run_branch(self._run_id))
            await ownership.claim(git, self._run_id, salt, HEADS + name, self._base)
            await asyncio.to_thread(write_durably, self._folder / CHOSEN_BRANCH, (HEADS + name).encode())

        await self._with_git(job)

    async def reconcile(self, is_void: Callable[[int], bool], parent: Parent | None = None) -> None:
        """Put branches and worktrees where the history says.

        A worktree whose history is intact is left as it is, with whatever an interrupted action wrote.
        `REBUILD_CONFLICT` names kept work that cannot do without dropped work, and `EDIT_CONFLICT` a
        person's; then the branch has not been moved.
        """
        history, self._is_void = list(self._steps_after(0)), is_void
        self._seq = history[-1].seq if history else 0
        self._dropped = self._state.dropped(step for step in history if is_void(step.seq))
        merges = {step.commit for step in history if isinstance(step, facts.Merged)}
        results = (step for step in history if isinstance(step, facts.ActionCompleted | facts.Validated))
        accepted = {0, *(step.invocation for step in results if step.commit is not None)}

        async def job(git: Git) -> None:
            checkouts = self._layout.checkouts()
            self._checkouts = {checkout.memo.key: checkout for checkout in checkouts}
            await relink(git, {each.path: each.branch for each in checkouts if each.memo.made})
            own = self._checkout(self._state.scopes[RUN])
            await ownership.require_unused(git, self._run_id, own.branch, own.path)
            await unlock_refs(git, self._run_id, own.branch)
            if parent and not checkouts:
                await self._inherit(git, parent, commits_in(history))
            (self._folder / ORIGIN).write_bytes(os.fsencode(self._layout.workdir))
            await self._edits.load(git)
            if own.memo.detached and own.exists:
                await self._attach(git, own)
            tips = await git.refs(own.branch, f"{run_branch(self._run_id)}+*")
            async with Scratch(git, self._folder) as scratch:
                rebuild = Rebuild(scratch, self._state, self._edits)
                await rebuild.fold(history, is_void, tips.values())
            self._state.borrowed = False
            undoing = Undoing(history, is_void, self._state, self._files)
            # An item starts from the branch around it, so that goes first.
            for checkout in sorted(checkouts, key=lambda each: each.memo.key.count("#")):
                checkout.unlock()
                tip, scope = tips.get(checkout.branch, ""), self._state.scopes.get(checkout.memo.key)
                await self._note_merged(checkout, scope)
                advanced, landmark = checkout.memo.advanced, rebuild.landmark(tip)
                # A person may have committed on top of a merge that the journal lacks.
                half_merged = (
                    advanced
                    and advanced[1] not in merges
                    and tip
                    and (tip in advanced or await git.is_ancestor(advanced[1], tip))
                )
                if checkout.memo.key == RUN:
                    # An earlier release did not note how it left a worktree, so the journal has to tell.
                    tidy = checkout.memo.invocation in accepted and not half_merged
                    await self._edits.take_in(git, checkout, landmark if tidy else None)
                if (
                    scope is None
                    or is_void(checkout.memo.invocation)
                    or not self._fits(checkout, scope, landmark)
                ):
                    await self._set_back(git, checkout, scope, undoing)
                elif advanced and half_merged:
                    await self._take_back_merge(git, scope, *advanced, undoing)
            await self._make(git, self._state.scopes[RUN])
            await self._keep_items(git, tips)

        await self._with_git(job)

    def _fits(self, checkout: Checkout, scope: WorktreeScope, landmark: str | None) -> bool:
        """Whether the worktree stands on what the history has for it."""
        memo = checkout.memo
        moved = landmark != scope.head or memo.dropped != self._dropped_in(scope)
        if not checkout.exists or memo.spawned != scope.spawned or (moved and not scope.merged):
            return False
        if scope.conflict is None or (memo.offered and memo.offered[0] == scope.conflict.seq):
            return True
        return checkout.merging() in ([], [scope.conflict.commit])

    def _dropped_in(self, scope: WorktreeScope) -> tuple[int, ...]:
        return self._dropped.get(re.sub(r"~\d+$", "", scope.key), ())

    async def _attach(self, git: Git, own: Checkout) -> None:
        """Take back the branch of a run that was complete, with what the user has done on it since."""
        if own.memo.left and await git.ask("show-ref", "--verify", own.branch) is None:
            await git("update-ref", own.branch, own.memo.left[0])
        await self._edits.take_in(git, own)
        await own.attach(git)

    @staticmethod
    async def _note_merged(checkout: Checkout, scope: WorktreeScope | None) -> None:
        memo, merged = checkout.memo, ""
        if scope and scope.merged:
            merged = memo.merged or (memo.offered[1] if memo.offered else scope.head)
        if merged != memo.merged:
            await checkout.note(merged=merged)

    async def _keep_items(self, git: Git, branches: Collection[str]) -> None:
        """A fork has no branches yet, and its commits must outlast those of its parent."""
        updates, kept = {}, f"refs/hyperchart/{self._run_id}/kept"
        for scope in self._state.scopes.values():
            if scope.parent and scope.started and (branch := self._checkout(scope).branch) not in branches:
                updates[f"{kept}/{scope.head}" if scope.merged else branch] = scope.head
                if scope.draft:
                    updates[f"{kept}/{scope.draft}"] = scope.draft
        await git.update_refs(f"update {ref} {commit}" for ref, commit in updates.items())

    async def _inherit(self, git: Git, parent: Parent, known: Collection[str]) -> None:
        """A fork gets what a person had done in its parent, committed or not."""
        layout, commits = parent
        checkouts = [each for each in layout.checkouts() if each.memo.made]
        if not checkouts or not layout.workdir.is_dir():
            return
        source = git.at(layout.workdir)
        with suppress(HyperchartError):  # Forking is the way on from a run whose worktrees are of no use.
            await relink(source, {each.path: each.branch for each in checkouts})
            await (theirs := Edits(layout.run_id)).load(source)
            for checkout in checkouts:
                await theirs.take_in(source, checkout)
        if common := await source.ask("rev-parse", "--git-common-dir"):
            copies = await originals(source, layout.run_id)
            known = {*known, self._base, *(copy for copy, of in copies.items() if of in known)}
            later = {*commits, *(copy for copy, of in copies.items() if of in commits)}
            await self._edits.inherit(git, layout.run_id, (source.folder / common).resolve(), known, later)

    async def _start_of(self, git: Git, scope: WorktreeScope, head: str = "") -> str:
        """What a worktree starts from or goes back to: its accepted work, with what people have done."""
        head = head or scope.head
        if scope.parent and head == scope.base:
            head = await self._edits.following(git, head, self._checkout(scope.parent).branch)
        async with Scratch(git, self._folder) as scratch:
            return await self._edits.on_top_of(scratch, self._checkout(scope), head, self._base)

    async def _take_back_merge(
        self, git: Git, scope: WorktreeScope, before: str, merged: str, undoing: Undoing
    ) -> None:
        """Undo a merge that the journal lacks, but not the work of an action that has ended beside it."""
        checkout, files = self._checkout(scope), None
        if ended := [e for e in self._outcomes.all() if e.key == scope.key and e.outcome]:
            files = await checkout.snapshot(git, "The files beside a merge that was interrupted")
            if await git.is_ancestor(merged, files):
                async with Scratch(git, self._folder) as scratch:
                    files = await scratch.apply(merged, before, files)
        off_branch = {os.path.relpath(name, self._subfolder) for name in checkout.memo.off_branch}
        await self._set_back(git, checkout, scope, undoing)
        if files and checkout.exists:
            async with self._occupying(git, scope):
                await git.inside(checkout.path)("read-tree", "--reset", "-u", files)
                await checkout.update_unmanaged_files(git, self._base)
                await git.inside(checkout.path)("read-tree", "--reset", "HEAD")
                await checkout.note(invocation=max(each.invocation for each in ended))
                for outcome in filter(None, (each.outcome for each in ended)):
                    pins = [pin for pin in outcome.artifacts.values() if pin.path in off_branch]
                    await self._restore(scope, pins)
                await self._hold_back(scope, off_branch)
            for each in ended:
                await self._outcomes.save(each)

    async def _set_back(
        self, git: Git, checkout: Checkout, scope: WorktreeScope | None, undoing: Undoing
    ) -> None:
        await self._edits.take_in(git, checkout)
        start = await self._start_of(git, scope) if scope else ""
        await checkout.keep(git, tip := await git.resolve(checkout.branch))
        memo = checkout.memo
        if tip and checkout.exists and (memo.invocation if memo.key == RUN else memo.opened):
            # Nothing tells an action's uncommitted changes, or a conflict's resolution, from a person's.
            await checkout.keep_for_good(git)
        for ended in self._outcomes.all():
            if ended.key == checkout.memo.key and ended.outcome:
                self._outcomes.forget(ended.invocation)  # Its files are about to go.
        if scope and checkout.exists and (scope.parent is None or scope.started):
            if tip is None:
                await git("update-ref", checkout.branch, start)
                await checkout.note(left=None)
            async with self._occupying(git, scope):
                # Ignored files stay, since kept actions may have made them.
                await checkout.reset(git, start)
                await self._furnish(git, scope)
                await undoing.put_back(git, checkout, self._subfolder)
                await checkout.note(spawned=scope.spawned, invocation=0, advanced=None)
            return
        if checkout.exists:
            await checkout.set_aside(git, self._base)
        if scope and scope.started and not scope.merged:
            await git("update-ref", checkout.branch, start)
        elif tip and checkout.memo.key != RUN:
            await git("update-ref", "-d", checkout.branch)
        await checkout.discard(git)

    async def _make(self, git: Git, scope: WorktreeScope) -> None:
        if (checkout := self._checkout(scope)).memo.made:
            return
        await self._rebuild_borrowed(git)
        if scope.parent:
            await self._edits.take_in(git, self._checkout(scope.parent))
        await checkout.make(git, start := await self._start_of(git, scope), scope.spawned)
        await self._furnish(git, scope)
        files = await checkout.tree(git) if scope.draft or scope.resolving else start
        await checkout.note(made=True, left=(start, files))

    async def _rebuild_borrowed(self, git: Git) -> None:
        """Make the commits of reused results again, on what their items start from now."""
        while self._state.borrowed:
            self._state.borrowed, fresh = False, WorktreeState(self._program, self._base)
            history = [step for step in self._steps_after(0) if step.seq <= self._seq]
            try:
                async with Scratch(git, self._folder) as scratch:
                    await Rebuild(scratch, fresh, self._edits).fold(history, self._is_void, ())
            except BaseException:
                self._state.borrowed = True
                raise
            for key, rebuilt in () if self._state.borrowed else fresh.scopes.items():
                if not self._checkout(scope := self._state.scopes[key]).memo.made:
                    scope.base, scope.head, scope.draft = rebuilt.base, rebuilt.head, rebuilt.draft

    async def _furnish(self, git: Git, scope: WorktreeScope) -> None:
        """Add what the history says a worktree holds beyond its head commit."""
        checkout = self._checkout(scope)
        inside = git.inside(checkout.path)
        if scope.resolving and scope.conflict:
            conflicts = await checkout.start_merge(git, scope.conflict.commit)
            await checkout.update_unmanaged_files(git, self._base)
            await checkout.note(
                offered=(-1, scope.head), conflicts=conflicts, opened=await checkout.tree(git)
            )
        else:
            await checkout.note(offered=None, conflicts=(), opened="")
        if scope.draft:
            # Only the draft's own changes, if they can go beside what a person has changed since.
            common = None if scope.resolving else await inside.ask("merge-base", "HEAD", scope.draft)
            if not common or await inside.ask("read-tree", "-m", "-u", common, scope.draft) is None:
                await inside("read-tree", "--reset", "-u", scope.draft)
        await checkout.update_unmanaged_files(git, self._base)
        if scope.draft:
            await inside("read-tree", "--reset", "HEAD")
        await self._restore_ignored(git, scope, scope.artifacts)
        off_branch = scope.inherited | scope.off_branch
        await self._hold_back(scope, off_branch, instead_of=checkout.memo.off_branch)
        await self._restore(scope, off_branch.values())
        if (dropped := self._dropped_in(scope)) != checkout.memo.dropped:
            await checkout.note(dropped=dropped)

    def _names(self, scope: WorktreeScope, paths: Iterable[str]) -> set[str]:
        """What git calls these artifacts."""
        top = self._checkout(scope).path.resolve()
        found = (os.path.realpath(top / self._subfolder / path) for path in paths if "\0" not in path)
        return {os.path.relpath(file, top) for file in found}

    async def _hold_back(
        self, scope: WorktreeScope, paths: Iterable[str], instead_of: Iterable[str] = ()
    ) -> None:
        """Keep these artifacts out of the worktree's commits, and no longer the files `instead_of`."""
        checkout = self._checkout(scope)
        names = set(checkout.memo.off_branch).difference(instead_of) | self._names(scope, paths)
        if names != set(checkout.memo.off_branch):
            await checkout.note(off_branch=tuple(sorted(names)))

    async def _restore_ignored(
        self, git: Git, scope: WorktreeScope, pins: dict[str, facts.ArtifactRef]
    ) -> None:
        """No commit carries an artifact that git ignores."""
        if pins:
            ignored = await git.inside(self._checkout(scope).path).ignored(self._subfolder, pins)
            await self._restore(scope, [pins[path] for path in ignored])

    async def _restore(self, scope: WorktreeScope, pins: Iterable[facts.ArtifactRef]) -> None:
        for pinned in list(pins):
            with suppress(ActionFault):  # Whatever reads it tries again, and fails with the reason.
                await asyncio.to_thread(artifacts.restore, pinned, self._workdir(scope), self._files)

    async def _pay(self, scope: WorktreeScope) -> None:
        owed, scope.owed = scope.owed, {}
        await self._restore(scope, owed.values())

    async def finish(self) -> None:
        """The run has ended, perhaps at a gate where a person made changes. They belong on its branch."""
        with suppress(HyperchartError, OSError):  # They are still in the worktree then, and `delete` looks.
            checkout = self._checkout(self._scope(()))
            await self._with_git(lambda git: self._edits.take_in(git, checkout))

    async def _submodule_problem(self, git: Git, scope: WorktreeScope) -> str | None:
        checkout = self._checkout(scope)
        changes = await nested.submodule_changes(
            git.inside(checkout.path), self._base, checkout.memo.set_up_at
        )
        if not changes:
            return None
        return (
            f"a branch cannot hold changes inside a submodule, so these are only in {checkout.path}: "
            f"{some(changes)}. Commit and push them in the submodule, or undo them"
        )

    async def _unresolved(self, git: Git, scope: WorktreeScope) -> tuple[str, ...]:
        if scope.conflict is None:
            return ()
        checkout = self._checkout(scope)
        paths = dict.fromkeys((*scope.conflict.files, *checkout.memo.conflicts))
        return await checkout.unresolved(git, paths, scope.conflict.commit)
