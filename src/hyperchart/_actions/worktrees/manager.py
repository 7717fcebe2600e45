"""A run's worktrees, as its driver uses them."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from hyperchart._actions import artifacts, execute, scripts
from hyperchart._actions.faults import ActionFault
from hyperchart._actions.workplace import Files, Workplace
from hyperchart._actions.worktrees.checkout import Checkout, run_branch
from hyperchart._actions.worktrees.ends import ORIGIN, unlock_refs
from hyperchart._actions.worktrees.git import Git, git_session, names_in
from hyperchart._actions.worktrees.ledger import RUN, Ledger, Scope
from hyperchart._actions.worktrees.rebuild import Rebuild
from hyperchart._chart import model
from hyperchart._machine import facts
from hyperchart._machine.effects import Claim, Failure, Merge, Perform, Validate, Verdict, Work
from hyperchart._program import Program

T = TypeVar("T")
W = TypeVar("W", bound=Work)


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

    async def reconcile(self, is_void: Callable[[int], bool]) -> None:
        """Put branches and worktrees where the history says.

        A worktree whose history is intact is left as it is, with whatever an interrupted action wrote.
        `REBUILD_CONFLICT` names kept work that cannot do without dropped work; then nothing has been moved.
        """
        history = list(self._steps_after(0))
        self._seq = history[-1].seq if history else 0
        merges = {step.commit for step in history if isinstance(step, facts.Merged)}

        async def job(git: Git) -> None:
            (self._folder / ORIGIN).write_bytes(os.fsencode(self._repository))
            await unlock_refs(git, self._run_id)
            tips = await git.refs(run_branch(self._run_id), f"{run_branch(self._run_id)}+*")
            rebuild = Rebuild(git, self._ledger, self._run_id, self._folder / "scratch")
            await rebuild.fold(history, is_void, tips.values())
            for checkout in Checkout.all_in(self._folder, self._run_id):
                self._checkouts[checkout.memo.key] = checkout
                checkout.unlock()
                tip, scope = tips.get(checkout.branch, ""), self._ledger.scopes.get(checkout.memo.key)
                advanced = checkout.memo.advanced
                half_merged = advanced and tip in advanced and advanced[1] not in merges
                if (
                    scope is None
                    or half_merged
                    or is_void(checkout.memo.invocation)
                    or not _fits(checkout, scope, rebuild.landmark(tip))
                ):
                    await self._set_back(git, checkout, scope, tip)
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

    async def _set_back(self, git: Git, checkout: Checkout, scope: Scope | None, tip: str) -> None:
        await checkout.keep(git, tip)
        if scope and checkout.exists and (scope.parent is None or scope.started):
            # Ignored files stay, since kept actions may have made them.
            await checkout.reset(git, scope.head)
            await self._furnish(git, scope)
            await checkout.note(spawned=scope.spawned, invocation=0, advanced=None)
            return
        if checkout.exists:
            await checkout.snapshot(git, "Set aside what the run's history does not hold")
        if scope and scope.started:
            await git("update-ref", checkout.branch, scope.head)
        elif tip and checkout.memo.key != RUN:
            await git("update-ref", "-d", checkout.branch)
        await checkout.discard(git)

    async def _make(self, git: Git, scope: Scope) -> None:
        if not (checkout := self._checkout(scope)).memo.made:
            await checkout.make(git, scope.head, scope.spawned)
            await self._furnish(git, scope)
            await checkout.note(made=True)

    async def _furnish(self, git: Git, scope: Scope) -> None:
        """Add what the history says a worktree holds beyond its head commit."""
        checkout = self._checkout(scope)
        if scope.resolving and scope.conflict:
            conflicts = await checkout.start_merge(git, scope.conflict.commit)
            await checkout.note(offered=(-1, scope.head), conflicts=conflicts)
        else:
            await checkout.note(offered=None, conflicts=())
        if scope.draft:
            await git.inside(checkout.path)("read-tree", "--reset", "-u", scope.draft)
            await git.inside(checkout.path)("read-tree", "--reset", "HEAD")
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
        try:
            scope, work, place = await self._enter(work, place)
        except ActionFault as fault:
            return fault.failure
        claim = await execute.perform(work, place)
        if isinstance(claim, Failure):
            return claim
        if work.node.state.validate is None and claim.event in work.node.routes:
            return structs.replace(claim, commit=await self._commit(scope, work, claim.event))
        message = f"{_subject(work, claim.event)}, not accepted yet"
        draft = await self._with_git(lambda git: self._checkout(scope).snapshot(git, message))
        return structs.replace(claim, commit=draft if work.node.state.validate else None)

    async def validate(self, work: Validate, place: Workplace) -> Verdict | Failure:
        try:
            scope, work, place = await self._enter(work, place)
        except ActionFault as fault:
            return fault.failure
        verdict = await execute.validate(work, place)
        if isinstance(verdict, Failure) or not verdict.ok or work.claim.event not in work.node.routes:
            return verdict
        return structs.replace(verdict, commit=await self._commit(scope, work, work.claim.event))

    async def _enter(self, work: W, place: Workplace) -> tuple[Scope, W, Workplace]:
        """Make the worktrees ready, and give the work and its place as they are inside the innermost."""
        scope = self._scope(work.worktrees)
        maps = [node.state for node in work.node.lineage() if isinstance(node.state, model.Map)]
        setups = [state.worktree.setup for state in reversed(maps) if state.worktree]
        for around, setup, request in zip(scope.lineage()[1:], setups, work.setups, strict=True):
            checkout = self._checkout(around)
            async with checkout.turn:
                if not checkout.memo.made:
                    await self._with_git(partial(self._make, scope=around))
                if setup and request and not checkout.memo.set_up:
                    await self._set_up(around, setup, structs.replace(work, request=request), place)
        async with self._checkout(scope).turn:
            if work.invocation > self._checkout(scope).memo.invocation:
                await self._checkout(scope).note(invocation=work.invocation)
            await self._pay(scope)
        return scope, *self._moved(scope, work, place)

    def _moved(self, scope: Scope, work: W, place: Workplace) -> tuple[W, Workplace]:
        workdir = self._workdir(scope)
        workdir.mkdir(parents=True, exist_ok=True)
        # Putting back the pinned bytes of a merged file would undo the other side of the merge.
        needs = tuple(
            pinned
            for pinned in work.request.needs
            if (pinned.path, pinned.sha256) not in self._ledger.superseded
            or not (workdir / pinned.path).exists()
        )
        moved = structs.replace(work, request=structs.replace(work.request, needs=needs))
        return moved, structs.replace(place, workdir=workdir)

    async def _set_up(self, scope: Scope, setup: model.Script, work: Work, place: Workplace) -> None:
        checkout = self._checkout(scope)

        async def start_over(git: Git) -> None:
            await checkout.reset(git, scope.head, ignored_too=True)
            await self._furnish(git, scope)

        if checkout.memo.setting_up:
            await self._with_git(start_over)
        await checkout.note(setting_up=True, invocation=work.invocation)
        work, place = self._moved(scope, work, place)
        await self._restore(scope, work.request.needs)
        await scripts.run_setup(setup, work, place)
        await checkout.note(setting_up=False, set_up=True)

    async def _commit(self, scope: Scope, work: Work, event: str) -> str | None:
        async def job(git: Git) -> str | None:
            if await self._unresolved(git, scope):
                return None  # A later state may still resolve it, and needs the merge to be open.
            return await self._checkout(scope).commit(git, scope.head, _subject(work, event))

        return await self._with_git(job)

    async def _unresolved(self, git: Git, scope: Scope) -> tuple[str, ...]:
        if scope.conflict is None:
            return ()
        checkout = self._checkout(scope)
        paths = dict.fromkeys((*scope.conflict.files, *checkout.memo.conflicts))
        return await checkout.unresolved(git, paths, scope.conflict.commit)

    async def merge(self, merge: Merge) -> tuple[str, tuple[str, ...]]:
        """The commit that the branch around the instance is at afterwards, and the paths that conflict."""
        scope = self._scope(merge.worktrees)
        return await self._with_git(lambda git: self._merge(git, scope))

    async def _merge(self, git: Git, scope: Scope) -> tuple[str, tuple[str, ...]]:
        parent = scope.parent
        assert parent is not None
        for each in (parent, scope):
            await self._make(git, each)
        ours, theirs = self._checkout(scope), self._checkout(parent)
        after = scope.conflict.seq if scope.conflict else 0
        if ours.memo.offered and ours.memo.offered[0] == after:
            # This merge was begun before, and its outcome is not in the history.
            offered = ours.memo.offered[1]
            await ours.reset(git, offered)
        else:
            if scope.unaccepted:
                await ours.reset(git, scope.head)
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
            return before, files
        inside = git.inside(ours.path)
        merged = await git.commit_tree(await inside("write-tree"), [before, offered], f"Merge {scope.key}")
        await inside("reset", "--quiet", "--hard", offered)
        await theirs.note(advanced=(before, merged))
        await git.inside(theirs.path)("reset", "--quiet", "--keep", merged)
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
