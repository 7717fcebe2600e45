"""Running actions and guards in a run's worktrees, and committing what they did."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TypeAlias, TypeVar

from msgspec import structs

from hyperchart._actions import caching, execute
from hyperchart._actions.context import ActionContext
from hyperchart._actions.faults import ActionFault
from hyperchart._actions.files import seen
from hyperchart._actions.files.contents import NOWHERE
from hyperchart._actions.process import scripts
from hyperchart._actions.worktrees import edited_files
from hyperchart._actions.worktrees.committing import commit_files, latest_work
from hyperchart._actions.worktrees.edits import some
from hyperchart._actions.worktrees.git import Git
from hyperchart._actions.worktrees.merging import Merging
from hyperchart._actions.worktrees.outcomes import Ended
from hyperchart._actions.worktrees.staging import differences
from hyperchart._actions.worktrees.state import WorktreeScope
from hyperchart._chart import model
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts
from hyperchart._machine.effects import ActionResult, Failure, Perform, Request, Validate, Verdict, Work

W = TypeVar("W", bound=Work)
Outcome = TypeVar("Outcome", bound=ActionResult | Verdict)

_TICK_S = 0.02
"""Files get their times from a clock that moves in steps of less than this."""


Messages: TypeAlias = Callable[[Work, ActionResult], str | None]
"""Gives what a state's `commit` comes to for a result."""


class Worktrees(Merging):
    async def perform(
        self, work: Perform, context: ActionContext, messages: Messages
    ) -> ActionResult | Failure:
        found = await self._seen(work, context, (work.node.state.action, work.request), *_setups(work))
        async with self._working(work) as (scope, user):
            try:
                work, context = await self._enter(scope, work, context, user)
            except ActionFault as fault:
                return structs.replace(fault.failure, seen=found)
            except (HyperchartError, OSError, asyncio.CancelledError):
                if not work.again:
                    await self._outcomes.save(Ended(work.invocation, scope.key))
                raise
            claim = structs.replace(await execute.perform(work, context), seen=found)
            if isinstance(claim, Failure):
                return claim
            if claim.cache and claim.cache.run is None:
                claim = await self._with_git(partial(self._storable, scope, work, claim))
            ended = Ended(work.invocation, scope.key, _usual_subject(work, claim.event), claim=claim)
            if work.node.state.validate is not None:
                ended = structs.replace(ended, needs="draft")
            elif claim.event not in work.node.routes:
                ended = structs.replace(ended, needs="snapshot")
            elif message := messages(work, claim):
                ended = structs.replace(ended, subject=message)
            return await self._conclude(ended, claim, user)

    async def validate(self, work: Validate, context: ActionContext, messages: Messages) -> Verdict | Failure:
        assert work.node.state.validate is not None
        found = await self._seen(work, context, (work.node.state.validate, work.request))
        async with self._working(work) as (scope, user):
            try:
                work, context = await self._enter(scope, work, context, user)
            except ActionFault as fault:
                return structs.replace(fault.failure, seen=found)
            verdict = structs.replace(await execute.validate(work, context), seen=found)
            if isinstance(verdict, Failure) or not verdict.ok or work.claim.event not in work.node.routes:
                return verdict
            subject = messages(work, work.claim) or _usual_subject(work, work.claim.event)
            ended = Ended(work.invocation, scope.key, subject, verdict=verdict)
            return await self._conclude(ended, verdict, user)

    @property
    def _has_own_base(self) -> bool:
        """Whether the chart names what it starts from, so that the user's checkout has no bearing on it."""
        return bool((worktree := self._program.chart.worktree) and worktree.base)

    async def _seen(
        self, work: Work, context: ActionContext, *parts: tuple[model.Action | model.Guard, Request]
    ) -> tuple[facts.FileSet, ...]:
        """In the user's checkout, where an edit is made."""
        if self._has_own_base:  # Only a program that is run from the chart's folder comes from there.
            context = structs.replace(context, workdir=NOWHERE)
            parts = tuple((code, structs.replace(request, reads=(), origins=())) for code, request in parts)
        return await asyncio.to_thread(
            lambda: tuple(
                each for code, request in parts for each in seen.seen_by(code, request, work, context)
            )
        )

    async def _bring_edits(
        self, scope: WorktreeScope, code: model.Action | model.Guard, work: Work, context: ActionContext
    ) -> None:
        checkout, workdir = seen.folders_of(context), self._workdir(scope)

        def differing() -> list[tuple[str, str, str]]:
            entries = seen.plain_reads(work.request)
            if isinstance(code, model.Script):  # What it names in the chart's folder is run from there.
                files = seen.program_files(code, work.request, context.workdir, NOWHERE, context)
                entries += (
                    os.path.relpath(file.parent.resolve() / file.name, context.workdir.resolve())
                    for file, _ in files
                )
            return edited_files.differing(entries, checkout, checkout._replace(workdir=workdir))

        if not self._has_own_base and (files := await asyncio.to_thread(differing)):
            top = self._checkout(scope).path
            await self._with_git(
                lambda git: edited_files.bring(git, files, context.workdir, top, self._layout)
            )

    async def _storable(
        self, scope: WorktreeScope, work: Perform, claim: ActionResult, git: Git
    ) -> ActionResult:
        """A hit puts back only artifacts, so any other change would be missing from the next run's branch."""
        checkout, guard = self._checkout(scope), work.cache and work.cache.guard
        paths = [*work.request.artifacts.values(), *(guard.artifacts.values() if guard else ())]
        try:
            start = await self._edits.following(git, scope.head, checkout.branch)
            changed = await differences(git, start, await checkout.tree(git))
        except (HyperchartError, OSError):  # The commit reports that, once the outcome is safe.
            return structs.replace(claim, cache=None)
        if others := sorted(changed.keys() - self._names(scope, paths) - set(checkout.memo.off_branch)):
            return caching.not_stored(claim, work.path, f"changed {some(others)} beside its artifacts")
        return claim

    @asynccontextmanager
    async def _working(self, work: Work) -> AsyncIterator[tuple[WorktreeScope, object]]:
        """The work's scope, and a token for it to enter worktrees with. It has left them after the block."""
        scope, user = self._scope(work.worktrees), object()
        try:
            yield scope, user
        finally:
            for around in scope.lineage():
                await self._leave(around, user)

    async def _occupy(self, scope: WorktreeScope, user: object) -> None:
        checkout = self._checkout(scope)

        async def job(git: Git) -> None:
            await self._edits.take_in(git, checkout)
            await checkout.enter(user)

        if user not in checkout.occupancy.users:
            await self._with_git(job)

    async def _leave(self, scope: WorktreeScope, user: object) -> None:
        if user in (checkout := self._checkout(scope)).occupancy.users:
            try:
                with suppress(OSError):
                    await self._with_git(lambda git: checkout.leave(git, user))
            finally:
                checkout.abandon(user)

    async def _conclude(self, ended: Ended, outcome: Outcome, user: object) -> Outcome | Failure:
        """Give an outcome its commit."""
        scope = self._state.scopes[ended.key]
        checkout = self._checkout(scope)

        async def job(git: Git) -> Outcome | Failure:
            paths = {os.path.normpath(self._subfolder / pin.path) for pin in outcome.artifacts.values()}
            await checkout.note_artifacts(paths)
            if ended.needs != "commit":
                draft = await checkout.snapshot(git, f"{ended.subject}, not accepted yet")
                return structs.replace(outcome, commit=draft if ended.needs == "draft" else None)
            if await self._unresolved(git, scope):
                return outcome  # A later state may still resolve it, and needs the merge to be open.
            if problem := await self._submodule_problem(git, scope):
                return Failure("SUBMODULE_CHANGED", problem, seen=outcome.seen)
            await self._edits.take_in(git, checkout)
            tip = await commit_files(git, checkout, scope.head, ended.subject, self._edits.original)
            await checkout.leave(git, user, tip)
            commit = await latest_work(git, scope.head, tip, self._edits.original)
            return structs.replace(outcome, commit=commit)

        await asyncio.shield(self._outcomes.save(ended))
        return await self._with_git(job)

    async def unrecorded(
        self, phases: dict[int, str]
    ) -> AsyncIterator[tuple[int, ActionResult | Verdict | Failure | None]]:
        """What an earlier driver had of the open invocations in these phases, and could not journal.

        None stands for an action that it never began.
        """
        for ended in self._outcomes.all():
            if phases.get(ended.invocation) != ("validating" if ended.verdict else "running"):
                self._outcomes.forget(ended.invocation)
            elif ended.outcome:
                scope, user = self._state.scopes[ended.key], object()
                try:
                    await self._occupy(scope, user)
                    yield ended.invocation, await self._conclude(ended, ended.outcome, user)
                finally:
                    await self._leave(scope, user)
            else:
                yield ended.invocation, None
                self._outcomes.forget(ended.invocation)

    async def _enter(
        self, scope: WorktreeScope, work: W, context: ActionContext, user: object
    ) -> tuple[W, ActionContext]:
        """Make the worktrees ready, and give the work and its place as they are inside the innermost."""
        setups = [node.worktree.setup for node in reversed(list(work.node.lineage())) if node.worktree]
        # The run's own worktree is among them only if the chart asks for it.
        arounds = scope.lineage()[0 if self._program.chart.worktree else 1 :]
        for around, setup, request in zip(arounds, setups, work.setups, strict=True):
            checkout = self._checkout(around)
            async with checkout.turn:
                if not checkout.memo.made:
                    await self._with_git(partial(self._make, scope=around))
                if setup and request and not checkout.memo.set_up:
                    await self._occupy(around, user)
                    await self._set_up(around, setup, structs.replace(work, request=request), context)
                    if around is not scope:
                        await self._leave(around, user)
        async with self._checkout(scope).turn:
            await self._occupy(scope, user)
            if work.invocation > self._checkout(scope).memo.invocation:
                await self._checkout(scope).note(invocation=work.invocation)
            await self._sort_artifacts(scope, work)
            await self._pay(scope)
            if code := work.node.state.validate if isinstance(work, Validate) else work.node.state.action:
                await self._bring_edits(scope, code, work, context)
        return await self._moved(scope, work, context)

    async def _sort_artifacts(self, scope: WorktreeScope, work: Work) -> None:
        """Note which files stay off the branch before they are written, so that no kill lets one in."""
        declared, paths = work.node.artifacts, work.request.artifacts
        committed = {path for name, path in paths.items() if declared[name].commit}
        read = (pin.path for pin in work.request.needs if (pin.path, pin.sha256) in self._state.off_branch)
        # What another state has since put on the branch stays there.
        foreign = (path for path in read if path not in scope.artifacts)
        off_branch = {*foreign, *scope.off_branch, *paths.values()} - committed
        await self._hold_back(scope, off_branch, instead_of=self._names(scope, committed))

    async def _moved(self, scope: WorktreeScope, work: W, context: ActionContext) -> tuple[W, ActionContext]:
        workdir = self._workdir(scope)
        workdir.mkdir(parents=True, exist_ok=True)

        async def edited(git: Git) -> list[facts.ArtifactRef]:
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
                (pinned.path, pinned.sha256) not in self._state.superseded
                and (pinned not in by_hand or pinned in claimed)
            )
            or not (workdir / pinned.path).exists()
        )
        moved = structs.replace(work, request=structs.replace(work.request, needs=needs))
        return moved, structs.replace(context, workdir=workdir, in_worktree=True)

    async def _set_up(
        self, scope: WorktreeScope, setup: model.Script, work: Work, context: ActionContext
    ) -> None:
        checkout = self._checkout(scope)

        async def start_over(git: Git) -> None:
            await checkout.reset(git, await self._start_of(git, scope), ignored_too=True)
            await self._furnish(git, scope)

        if checkout.memo.setting_up:
            await self._with_git(start_over)
        await checkout.note(setting_up=True, invocation=work.invocation)
        await self._bring_edits(scope, setup, work, context)
        await self._sort_artifacts(scope, work)
        work, context = await self._moved(scope, work, context)
        await self._restore(scope, work.request.needs)
        await scripts.run_setup(setup, work, context)
        await checkout.note(setting_up=False, set_up=True, set_up_at=time.time_ns())
        await asyncio.sleep(_TICK_S)


def _setups(work: Work) -> list[tuple[model.Script, Request]]:
    """The scripts that prepare the worktrees around the work, outermost first."""
    setups = [node.worktree.setup for node in reversed(list(work.node.lineage())) if node.worktree]
    return [(setup, request) for setup, request in zip(setups, work.setups, strict=True) if setup and request]


def _usual_subject(work: Work, event: str) -> str:
    return f"{work.path}: {event[:80].encode('unicode_escape').decode()} (step {work.invocation})"
