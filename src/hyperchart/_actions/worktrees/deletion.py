"""Deleting a run's worktrees: first all that they hold gets to a branch, or nothing is done."""

import asyncio
import filecmp
import os
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from hyperchart._actions.worktrees import nested
from hyperchart._actions.worktrees.checkout import BY_HAND, Checkout, run_branch
from hyperchart._actions.worktrees.edits import Edits, some
from hyperchart._actions.worktrees.git import Git, git_session
from hyperchart._actions.worktrees.lifecycle import ORIGIN, unlock_refs
from hyperchart._actions.worktrees.links import relink, remove_folder, remove_worktree
from hyperchart._actions.worktrees.state import RUN
from hyperchart._errors import HyperchartError
from hyperchart._values import digest


class Deletion:
    """`save` changes no file and removes nothing, so the run can still go on after it."""

    def __init__(self, run_id: str, folder: Path, workdir: Path | None, base: str | None) -> None:
        """`workdir` and `base` are the journal's, and None if that can't be read."""
        self._run_id, self._folder, self._base = run_id, folder, base or "HEAD"
        self._checkouts = Checkout.all_in(folder, run_id)
        with suppress(FileNotFoundError):
            workdir = workdir or Path(os.fsdecode((folder / ORIGIN).read_bytes()))
        self._workdir = workdir
        self._branch = Checkout(folder, run_id, RUN).branch
        self._linked = False

    async def save(self, *, force: bool, dry_run: bool = False) -> None:
        """`UNSAVED_WORK` if something would be lost. With `force`, it saves what it can."""
        kept = [str(path) for path in (self._folder / BY_HAND).rglob("*") if path.is_file()]
        if not (checkouts := [each for each in self._checkouts if each.memo.made]):
            self._require_none(kept, force=force)
            self._linked = bool(self._workdir and self._workdir.is_dir())
            return
        try:
            if not (self._workdir and self._workdir.is_dir()):
                raise HyperchartError("WORKDIR_MISSING", f"the repository at {self._workdir} is gone")
            async with git_session(self._workdir, self._folder / "lock") as git:
                await relink(git, {each.path: each.branch for each in checkouts})
                self._linked = True
                stuck = [] if force else [p for each in checkouts for p in await self._stuck(git, each)]
                self._require_none([*stuck, *kept], force=force)
                if not dry_run:
                    await self._save(git, checkouts, force=force)
        except HyperchartError as error:
            if error.code == "UNSAVED_WORK":
                raise
            if not force and any(each.path.is_dir() for each in checkouts):
                problem = (
                    f"the worktrees in {self._folder} may hold the only copy of its work ({error.message})"
                )
                raise self._refusal(problem) from None
            self._require_none(kept, force=force)

    def _require_none(self, only_here: list[str], *, force: bool) -> None:
        if only_here and not force:
            raise self._refusal(f"its worktrees hold the only copy of {some(only_here)}")

    def _refusal(self, problem: str) -> HyperchartError:
        return HyperchartError(
            "UNSAVED_WORK",
            f"'{self._run_id}' was not deleted, because {problem}. "
            "Move or push what you need, or add --force to lose it",
        )

    async def _stuck(self, repository: Git, checkout: Checkout) -> list[str]:
        if not checkout.exists:
            return [str(checkout.path)] if checkout.path.is_dir() and os.listdir(checkout.path) else []
        artifacts = {path for each in self._checkouts for path in each.memo.artifacts}
        names = await only_copies(repository, checkout, self._base, artifacts)
        return [f"{checkout.path}/{name}" for name in names]

    async def _save(self, git: Git, checkouts: list[Checkout], *, force: bool) -> None:
        await unlock_refs(git, self._run_id, self._branch)
        await (edits := Edits(self._run_id)).load(git)
        for checkout in checkouts:
            try:
                checkout.unlock()
                tip = await git.resolve(checkout.branch)
                await edits.take_in(git, checkout, tip)
                if checkout.exists:
                    await self._save_files(git, checkout, tip)
                    await save_histories(git, self._run_id, checkout)
            except HyperchartError:
                if not force:
                    raise

    async def _save_files(self, git: Git, checkout: Checkout, tip: str | None) -> None:
        """What is left once a person's edits are committed is work that no guard or transition accepted."""
        memo, inside = checkout.memo, git.inside(checkout.path)
        if tip is None:  # Somebody has deleted the branch, and git has no HEAD to compare with.
            if memo.left is None:
                raise git.failure("rev-parse", f"{checkout.branch} is gone")
            await git("update-ref", checkout.branch, memo.left[0])
        head, clean, _ = await checkout.status(git)
        if clean and await git.is_ancestor(head, checkout.branch):
            return
        tree = await checkout.tree(git)
        if tree != memo.opened and tree != await inside("rev-parse", "HEAD^{tree}"):
            subject = f"{memo.key or self._run_id}: work that was not accepted"
            head = await git.commit_tree(tree, [head, *checkout.merging()], subject)
        if not await git.is_ancestor(head, checkout.branch):
            await git("update-ref", _unaccepted(checkout), head)

    async def remove(self) -> None:
        """Remove the worktrees, and the item branches that the run's own holds all of."""
        if self._linked and self._workdir:
            async with git_session(self._workdir, self._folder / "lock") as git:
                if await git.ask("rev-parse", "--git-dir") is not None:
                    await self._remove_from(git)
        await asyncio.to_thread(remove_folder, self._folder)

    async def _remove_from(self, git: Git) -> None:
        branch, usual, own = self._branch, run_branch(self._run_id), f"refs/hyperchart/{self._run_id}"
        await unlock_refs(git, self._run_id, self._branch)
        await (edits := Edits(self._run_id)).load(git)
        tips = await git.refs(branch, f"{usual}+*", f"{branch}+unaccepted")
        copied = {each.branch for each in self._checkouts if tips.get(each.branch) == each.memo.merged}
        for checkout in self._checkouts:
            side = _unaccepted(checkout)
            # An item that was not merged has a branch for that already.
            fits = side in tips and checkout.memo.key != RUN and not checkout.merging()
            if fits and await git.is_ancestor(checkout.branch, side):
                await git("update-ref", checkout.branch, tips[side])
                await git("update-ref", "-d", side)
                copied.discard(checkout.branch)
            await checkout.discard(git)
        await remove_worktree(git, self._folder / "scratch")
        if edits.wanted:
            held = await git("rev-list", "--stdin", stdin="".join(f"{tip}\n" for tip in tips.values()))
            for edit in edits.wanted.keys() - map(edits.original.get, held.split()):
                await git("update-ref", f"{usual}+edit-{edit[:10]}", edit)
        spent = [
            ref for ref in await git.refs(own) if not ref.startswith((f"{own}/nested/", f"{own}/aside/"))
        ]
        if branch in tips:
            spent += copied.union(await git.refs(f"--merged={branch}", f"{usual}+*", f"{own}/aside/"))
        await git.update_refs(f"delete {ref}" for ref in spent)


async def only_copies(repository: Git, checkout: Checkout, base: str, artifacts: Container[str]) -> list[str]:
    """What a worktree holds that no branch can take, and that can't be made again."""
    git, since = repository.inside(checkout.path), checkout.memo.set_up_at
    top = await repository.path("--show-toplevel")
    names = await nested.submodule_changes(git, base, since)
    for name in await nested.ignored_files(git, since):
        if name not in artifacts and nested.is_build_output(checkout.path, name, checkout.memo.left_at):
            continue
        if not ((top / name).is_file() and filecmp.cmp(top / name, checkout.path / name, shallow=False)):
            names.append(name)
    for name in await nested.repositories(git):
        # Its history can't be fetched.
        if (checkout.path / name / ".git/shallow").exists() and await nested.unpushed(
            git.inside(checkout.path / name)
        ):
            names.append(f"{name}/.git")
    return names


async def save_histories(git: Git, run_id: str, checkout: Checkout) -> None:
    """Fetch the commits that only its nested repositories have."""
    for name in await nested.repositories(git.inside(checkout.path)):
        inside = git.inside(checkout.path / name)
        if await nested.unpushed(inside):
            refs = f"refs/hyperchart/{run_id}/nested/{checkout.path.name}-{digest(name)[:8]}"
            head = [f"+HEAD:{refs}/HEAD"] if await inside.resolve("HEAD") else []
            await git.fetch(inside.folder, f"+refs/*:{refs}/*", *head)


def _unaccepted(checkout: Checkout) -> str:
    return f"{checkout.branch}+unaccepted"
