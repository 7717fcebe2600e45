"""A run's worktrees, as its driver uses them."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from hyperchart._actions import artifacts, execute, scripts
from hyperchart._actions.faults import ActionFault
from hyperchart._actions.workplace import Files, Workplace
from hyperchart._actions.worktrees import nested
from hyperchart._actions.worktrees.checkout import Checkout, run_branch
from hyperchart._actions.worktrees.copies import Scratch
from hyperchart._actions.worktrees.edits import Edits, some
from hyperchart._actions.worktrees.ends import ORIGIN, unlock_refs
from hyperchart._actions.worktrees.environment import without_callers_repository
from hyperchart._actions.worktrees.git import Git, git_session, names_in
from hyperchart._actions.worktrees.ledger import RUN, Ledger, Scope
from hyperchart._actions.worktrees.links import relink
from hyperchart._actions.worktrees.outcomes import Ended, Outcomes
from hyperchart._actions.worktrees.rebuild import Rebuild
from hyperchart._chart import model
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts
from hyperchart._machine.effects import Claim, Failure, Merge, Perform, Validate, Verdict, Work
from hyperchart._program import Program

T = TypeVar("T")
W = TypeVar("W", bound=Work)
Outcome = TypeVar("Outcome", Claim, Verdict)

_TICK_S = 0.02
"""Files get their times from a clock that moves in steps of less than this."""


def run_workdir(run_id: str, workdir: Path, folder: Path) -> Path:
    """What stands for the working directory in the run's own worktree."""
    return Checkout(folder, run_id, RUN).path / _subfolder(workdir)


def _subfolder(workdir: Path) -> Path:
    top = next((folder for folder in (workdir, *workdir.parents) if (folder / ".git").exists()), workdir)
    return workdir.relative_to(top)


class Worktrees:
    """Call `reconcile` first. Trouble with git is raised: it stops the run, and fails no action."""

    def __init__(
        self,
        run_id: str,
        program: Program,
        base: str,
        workdir: Path,
        folder: Path,
        files: Files,
        steps_after: Callable[[int], Iterable[facts.Step]],
    ) -> None:
        """`steps_after` reads the journal from a `seq` on, with the steps that were set aside."""
        self._ledger = Ledger(program, base)
        self._run_id = run_id
        self._base = base
        self._edits = Edits(run_id)
        self._outcomes = Outcomes(folder)
        self._repository = workdir
        self._subfolder = _subfolder(workdir)
        self._folder = folder
        self._files = files
        self._steps_after = steps_after
        self._seq = 0
        self._checkouts: dict[str, Checkout] = {}
        self._turn = asyncio.Lock()

    def _scope(self, worktrees: tuple[str, ...]) -> Scope:
        """The scope of an effect. The facts that led to the effect are in the journal by now."""
        for step in self._steps_after(self._seq):
            self._ledger.fold(step)
            self._seq = step.seq
            if isinstance(step, facts.Sequel):
                self._outcomes.forget(step.invocation)
        return self._ledger.scopes[worktrees[-1] if worktrees else RUN]

    def _workdir(self, scope: Scope) -> Path:
        return self._checkout(scope).path / self._subfolder

    def _checkout(self, scope: Scope) -> Checkout:
        if scope.key not in self._checkouts:
            self._checkouts[scope.key] = Checkout(self._folder, self._run_id, scope.key)
        return self._checkouts[scope.key]

    async def _with_git(self, job: Callable[[Git], Awaitable[T]]) -> T:
        """Run one job at a time, and once it has begun, to its end: half of one would leave locks behind."""

        async def run() -> T:
            async with git_session(self._repository, self._folder / "lock") as git:
                return await job(git)

        async with self._turn:
            task = asyncio.create_task(run())
            try:
                return await asyncio.shield(task)
            except asyncio.CancelledError:
                await asyncio.gather(task, return_exceptions=True)
                raise

    @asynccontextmanager
    async def _occupying(self, git: Git, scope: Scope) -> AsyncIterator[Checkout]:
        """For a job that changes a worktree."""
        checkout, user = self._checkout(scope), object()
        await self._edits.take_in(git, checkout)
        try:
            await checkout.enter(user)
            yield checkout
        finally:
            await checkout.leave(git, user)

    async def reconcile(self, is_void: Callable[[int], bool], parent: tuple[str, Path] | None = None) -> None:
        """Put branches and worktrees where the history says. `parent` is a fork's: its id and its folder.

        A worktree whose history is intact is left as it is, with whatever an interrupted action wrote.
        `REBUILD_CONFLICT` names kept work that cannot do without dropped work, and `EDIT_CONFLICT` a
        person's; then the branch has not been moved.
        """
        history = list(self._steps_after(0))
        self._seq = history[-1].seq if history else 0
        merges = {step.commit for step in history if isinstance(step, facts.Merged)}
        accepted = {
            0,
            *(s.invocation for s in history if isinstance(s, facts.Claimed | facts.Judged) and s.commit),
        }

        async def job(git: Git) -> None:
            checkouts = Checkout.all_in(self._folder, self._run_id)
            self._checkouts = {checkout.memo.key: checkout for checkout in checkouts}
            await relink(git, {each.path: each.branch for each in checkouts if each.memo.made})
            await unlock_refs(git, self._run_id)
            if parent and not checkouts:
                await self._inherit(
                    git, *parent, {getattr(step, "commit", None) or self._base for step in history}
                )
            (self._folder / ORIGIN).write_bytes(os.fsencode(self._repository))
            await self._edits.load(git)
            tips = await git.refs(run_branch(self._run_id), f"{run_branch(self._run_id)}+*")
            async with Scratch(git, self._folder) as scratch:
                rebuild = Rebuild(scratch, self._ledger, self._edits, self._run_id)
                await rebuild.fold(history, is_void, tips.values())
            # An item starts from the branch around it, so that goes first.
            for checkout in sorted(checkouts, key=lambda each: each.memo.key.count("#")):
                checkout.unlock()
                tip, scope = tips.get(checkout.branch, ""), self._ledger.scopes.get(checkout.memo.key)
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
                    or half_merged
                    or is_void(checkout.memo.invocation)
                    or not _fits(checkout, scope, landmark)
                ):
                    await self._set_back(git, checkout, scope)
            await self._make(git, self._ledger.scopes[RUN])
            # A fork has no branches yet, and its commits must outlast those of its parent.
            for scope in self._ledger.scopes.values():
                if (
                    scope.parent
                    and scope.started
                    and not scope.merged
                    and self._checkout(scope).branch not in tips
                ):
                    await git("update-ref", self._checkout(scope).branch, scope.head)
                    await self._checkout(scope).keep(git, scope.draft)

        await self._with_git(job)

    async def _inherit(self, git: Git, parent: str, folder: Path, known: Collection[str]) -> None:
        """A fork gets what a person had done in its parent, committed or not."""
        if not (folder / ORIGIN).is_file():
            return
        checkouts = [each for each in Checkout.all_in(folder, parent) if each.memo.made]
        source = git
        # The fork may be in another repository. That is known by having none of the parent's branches.
        if await git.ask("show-ref", "--verify", run_branch(parent)) is None:
            if not (run := Checkout(folder, parent, RUN)).path.is_dir():
                return
            source = git.inside(run.path)
        with suppress(HyperchartError):  # Forking is the way on from a run whose worktrees are of no use.
            await relink(source, {each.path: each.branch for each in checkouts})
            await (theirs := Edits(parent)).load(source)
            for checkout in checkouts:
                await theirs.take_in(source, checkout)
        if common := await source.ask("rev-parse", "--git-common-dir"):
            await self._edits.inherit(git, parent, (source.folder / common).resolve(), {*known, self._base})

    async def _start_of(self, git: Git, scope: Scope) -> str:
        """What a worktree starts from or goes back to: its accepted work, with what people have done."""
        head = scope.head
        if scope.parent and head == scope.base:
            head = await self._edits.following(git, head, self._checkout(scope.parent).branch)
        async with Scratch(git, self._folder) as scratch:
            return await self._edits.on_top_of(scratch, self._checkout(scope), head, self._base)

    async def _set_back(self, git: Git, checkout: Checkout, scope: Scope | None) -> None:
        await self._edits.take_in(git, checkout)
        start = await self._start_of(git, scope) if scope else ""
        await checkout.keep(git, tip := await git.ask("rev-parse", "--verify", "-q", checkout.branch))
        for ended in self._outcomes.all():
            if ended.key == checkout.memo.key and (ended.claim or ended.verdict):
                self._outcomes.forget(ended.invocation)  # Its files are about to go.
        if scope and checkout.exists and (scope.parent is None or scope.started):
            if tip is None:
                await git("update-ref", checkout.branch, start)
                await checkout.note(left=None)
            async with self._occupying(git, scope):
                # Ignored files stay, since kept actions may have made them.
                await checkout.reset(git, start)
                await self._furnish(git, scope)
                await checkout.note(spawned=scope.spawned, invocation=0, advanced=None)
            return
        if checkout.exists:
            await checkout.set_aside(git, self._base)
        if scope and scope.started:
            await git("update-ref", checkout.branch, start)
        elif tip and checkout.memo.key != RUN:
            await git("update-ref", "-d", checkout.branch)
        await checkout.discard(git)

    async def _make(self, git: Git, scope: Scope) -> None:
        if (checkout := self._checkout(scope)).memo.made:
            return
        if scope.parent:
            await self._edits.take_in(git, self._checkout(scope.parent))
        await checkout.make(git, start := await self._start_of(git, scope), scope.spawned)
        await self._furnish(git, scope)
        files = await checkout.tree(git) if scope.draft or scope.resolving else start
        await checkout.note(made=True, left=(start, files))

    async def _furnish(self, git: Git, scope: Scope) -> None:
        """Add what the history says a worktree holds beyond its head commit."""
        checkout = self._checkout(scope)
        inside = git.inside(checkout.path)
        if scope.resolving and scope.conflict:
            conflicts = await checkout.start_merge(git, scope.conflict.commit)
            await checkout.settle(git, self._base)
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
        await checkout.settle(git, self._base)
        if scope.draft:
            await inside("read-tree", "--reset", "HEAD")
        await self._restore_ignored(git, scope, scope.artifacts)

    async def _restore_ignored(self, git: Git, scope: Scope, pins: dict[str, facts.Pinned]) -> None:
        """No commit carries an artifact that git ignores."""
        if pins:
            paths = {f"./{os.path.normpath(self._subfolder / path)}": pinned for path, pinned in pins.items()}
            inside = git.inside(self._checkout(scope).path)
            _, ignored, _ = await inside.attempt("check-ignore", "-z", "--stdin", stdin="\0".join(paths))
            await self._restore(scope, [paths[path] for path in names_in(ignored)])

    async def _restore(self, scope: Scope, pins: Iterable[facts.Pinned]) -> None:
        for pinned in list(pins):
            try:
                await asyncio.to_thread(artifacts.restore, pinned, self._workdir(scope), self._files)
            except ActionFault:
                continue  # Whatever reads it tries again, and fails with the reason.

    async def _pay(self, scope: Scope) -> None:
        owed, scope.owed = scope.owed, {}
        await self._restore(scope, owed.values())

    async def perform(self, work: Perform, place: Workplace) -> Claim | Failure:
        async with self._working(work) as (scope, user):
            try:
                work, place = await self._enter(scope, work, place, user)
            except ActionFault as fault:
                return fault.failure
            except HyperchartError:
                if not work.again:
                    await self._outcomes.save(Ended(work.invocation, scope.key))
                raise
            claim = await execute.perform(work, place)
            if isinstance(claim, Failure):
                return claim
            ended = Ended(work.invocation, scope.key, _subject(work, claim.event), claim=claim)
            if work.node.state.validate is not None:
                ended = structs.replace(ended, needs="draft")
            elif claim.event not in work.node.routes:
                ended = structs.replace(ended, needs="snapshot")
            return await self._conclude(ended, claim, user)

    async def validate(self, work: Validate, place: Workplace) -> Verdict | Failure:
        async with self._working(work) as (scope, user):
            try:
                work, place = await self._enter(scope, work, place, user)
            except ActionFault as fault:
                return fault.failure
            verdict = await execute.validate(work, place)
            if isinstance(verdict, Failure) or not verdict.ok or work.claim.event not in work.node.routes:
                return verdict
            ended = Ended(work.invocation, scope.key, _subject(work, work.claim.event), verdict=verdict)
            return await self._conclude(ended, verdict, user)

    @asynccontextmanager
    async def _working(self, work: Work) -> AsyncIterator[tuple[Scope, object]]:
        """The work's scope, and a token for it to enter worktrees with. It has left them after the block."""
        scope, user = self._scope(work.worktrees), object()
        try:
            with without_callers_repository():
                yield scope, user
        finally:
            for around in scope.lineage():
                await self._leave(around, user)

    async def _occupy(self, scope: Scope, user: object) -> None:
        checkout = self._checkout(scope)

        async def job(git: Git) -> None:
            await self._edits.take_in(git, checkout)
            await checkout.enter(user)

        if user not in checkout.occupancy.users:
            await self._with_git(job)

    async def _leave(self, scope: Scope, user: object) -> None:
        if user in (checkout := self._checkout(scope)).occupancy.users:
            try:
                with suppress(OSError):
                    await self._with_git(lambda git: checkout.leave(git, user))
            finally:
                checkout.abandon(user)

    async def _conclude(self, ended: Ended, outcome: Outcome, user: object) -> Outcome | Failure:
        """Give an outcome its commit."""
        scope = self._ledger.scopes[ended.key]
        checkout = self._checkout(scope)

        async def job(git: Git) -> Outcome | Failure:
            if ended.needs != "commit":
                draft = await checkout.snapshot(git, f"{ended.subject}, not accepted yet")
                return structs.replace(outcome, commit=draft if ended.needs == "draft" else None)
            if await self._unresolved(git, scope):
                return outcome  # A later state may still resolve it, and needs the merge to be open.
            if problem := await self._submodule_problem(git, scope):
                return Failure("SUBMODULE_CHANGED", problem)
            commit = await checkout.commit(git, scope.head, ended.subject)
            await checkout.leave(git, user, commit)
            return structs.replace(outcome, commit=commit)

        await asyncio.shield(self._outcomes.save(ended))
        return await self._with_git(job)

    async def unrecorded(
        self, phases: dict[int, str]
    ) -> AsyncIterator[tuple[int, Claim | Verdict | Failure | None]]:
        """What an earlier driver had of the open invocations in these phases, and could not journal.

        None stands for an action that it never began.
        """
        for ended in self._outcomes.all():
            if phases.get(ended.invocation) != ("validating" if ended.verdict else "running"):
                self._outcomes.forget(ended.invocation)
            elif ended.claim or ended.verdict:
                scope, user = self._ledger.scopes[ended.key], object()
                try:
                    await self._occupy(scope, user)
                    if ended.claim:
                        yield ended.invocation, await self._conclude(ended, ended.claim, user)
                    elif ended.verdict:
                        yield ended.invocation, await self._conclude(ended, ended.verdict, user)
                finally:
                    await self._leave(scope, user)
            else:
                yield ended.invocation, None
                self._outcomes.forget(ended.invocation)

    async def finish(self) -> None:
        """The run has ended, perhaps at a gate where a person made changes. They belong on its branch."""
        with suppress(HyperchartError, OSError):  # They are still in the worktree then, and `delete` looks.
            checkout = self._checkout(self._scope(()))
            await self._with_git(lambda git: self._edits.take_in(git, checkout))

    async def _submodule_problem(self, git: Git, scope: Scope) -> str | None:
        checkout = self._checkout(scope)
        changes = await nested.submodule_changes(
            git.inside(checkout.path), self._base, checkout.memo.set_up_at
        )
        if not changes:
            return None
        return (
            f"a branch cannot hold changes inside a submodule, so these are only in {checkout.path}: "
            f"{some(changes)}. Have the action commit and push them in the submodule, or undo them"
        )

    async def _enter(self, scope: Scope, work: W, place: Workplace, user: object) -> tuple[W, Workplace]:
        """Make the worktrees ready, and give the work and its place as they are inside the innermost."""
        maps = [node.state for node in work.node.lineage() if isinstance(node.state, model.Map)]
        setups = [state.worktree.setup for state in reversed(maps) if state.worktree]
        for around, setup, request in zip(scope.lineage()[1:], setups, work.setups, strict=True):
            checkout = self._checkout(around)
            async with checkout.turn:
                if not checkout.memo.made:
                    await self._with_git(partial(self._make, scope=around))
                if setup and request and not checkout.memo.set_up:
                    await self._occupy(around, user)
                    await self._set_up(around, setup, structs.replace(work, request=request), place)
                    if around is not scope:
                        await self._leave(around, user)
        async with self._checkout(scope).turn:
            await self._occupy(scope, user)
            if work.invocation > self._checkout(scope).memo.invocation:
                await self._checkout(scope).note(invocation=work.invocation)
            await self._pay(scope)
        return await self._moved(scope, work, place)

    async def _moved(self, scope: Scope, work: W, place: Workplace) -> tuple[W, Workplace]:
        workdir = self._workdir(scope)
        workdir.mkdir(parents=True, exist_ok=True)

        async def edited(git: Git) -> list[facts.Pinned]:
            inside = git.inside(self._checkout(scope).path)
            pins = work.request.needs
            return [p for p in pins if await self._edits.touched_last(inside, str(self._subfolder / p.path))]

        by_hand = await self._with_git(edited) if work.request.needs and self._edits.original else []
        # A guard judges what was claimed, which may not be committed yet.
        claimed = work.claim.artifacts.values() if isinstance(work, Validate) else ()
        # Putting back the pinned bytes would undo the other side of a merge, or a person's edit.
        needs = tuple(
            pinned
            for pinned in work.request.needs
            if (
                (pinned.path, pinned.sha256) not in self._ledger.superseded
                and (pinned not in by_hand or pinned in claimed)
            )
            or not (workdir / pinned.path).exists()
        )
        moved = structs.replace(work, request=structs.replace(work.request, needs=needs))
        return moved, structs.replace(place, workdir=workdir)

    async def _set_up(self, scope: Scope, setup: model.Script, work: Work, place: Workplace) -> None:
        checkout = self._checkout(scope)

        async def start_over(git: Git) -> None:
            await checkout.reset(git, await self._start_of(git, scope), ignored_too=True)
            await self._furnish(git, scope)

        if checkout.memo.setting_up:
            await self._with_git(start_over)
        await checkout.note(setting_up=True, invocation=work.invocation)
        work, place = await self._moved(scope, work, place)
        await self._restore(scope, work.request.needs)
        await scripts.run_setup(setup, work, place)
        await checkout.note(setting_up=False, set_up=True, set_up_at=time.time_ns())
        await asyncio.sleep(_TICK_S)

    async def _unresolved(self, git: Git, scope: Scope) -> tuple[str, ...]:
        if scope.conflict is None:
            return ()
        checkout = self._checkout(scope)
        paths = dict.fromkeys((*scope.conflict.files, *checkout.memo.conflicts))
        return await checkout.unresolved(git, paths, scope.conflict.commit)

    async def merge(self, merge: Merge) -> tuple[str, tuple[str, ...]]:
        scope = self._scope(merge.worktrees)

        async def job(git: Git) -> tuple[str, tuple[str, ...]]:
            parent = scope.parent
            assert parent is not None
            for each in (parent, scope):
                await self._make(git, each)
            async with self._occupying(git, parent), self._occupying(git, scope):
                return await self._merge(git, scope, parent)

        return await self._with_git(job)

    async def _merge(self, git: Git, scope: Scope, parent: Scope) -> tuple[str, tuple[str, ...]]:
        ours, theirs = self._checkout(scope), self._checkout(parent)
        after = scope.conflict.seq if scope.conflict else 0
        if ours.memo.offered and ours.memo.offered[0] == after:
            # This merge was begun before, and its outcome is not in the history.
            offered = ours.memo.offered[1]
            await ours.reset(git, offered)
            await ours.settle(git, self._base)
        else:
            if scope.unaccepted:
                await ours.reset(git, await self._start_of(git, scope))
                scope.draft = None
                await self._furnish(git, scope)
            await self._pay(scope)
            if scope.conflict and (files := await self._unresolved(git, scope)):
                return scope.conflict.commit, files
            offered = await ours.commit(git, scope.head, f"{scope.key}: other changes", even_empty=False)
            await ours.note(offered=(after, offered))
        await self._pay(parent)
        before = await theirs.commit(
            git, parent.head, f"Changes made before {scope.key} ended", even_empty=False
        )
        if files := await ours.start_merge(git, before):
            await ours.settle(git, self._base)
            await ours.note(opened=await ours.tree(git))
            return before, files
        inside = git.inside(ours.path)
        merged = await git.commit_tree(await inside("write-tree"), [before, offered], f"Merge {scope.key}")
        await inside("reset", "--quiet", "--hard", offered)
        await theirs.note(advanced=(before, merged))
        await git.inside(theirs.path)("reset", "--quiet", "--keep", merged)
        await theirs.settle(git, self._base)
        await self._restore_ignored(git, parent, scope.artifacts)
        return merged, ()


def _fits(checkout: Checkout, scope: Scope, landmark: str | None) -> bool:
    """Whether the worktree stands on what the history has for it."""
    memo = checkout.memo
    if not checkout.exists or memo.spawned != scope.spawned or (landmark != scope.head and not scope.merged):
        return False
    if scope.conflict is None or (memo.offered and memo.offered[0] == scope.conflict.seq):
        return True
    return checkout.merging() in ([], [scope.conflict.commit])


def _subject(work: Work, event: str) -> str:
    """With the invocation in it, redone work never gets the hash of the work that it replaces."""
    return f"{work.path}: {event[:80].encode('unicode_escape').decode()} (step {work.invocation})"
