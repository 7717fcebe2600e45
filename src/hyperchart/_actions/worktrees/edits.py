"""A person's edits and commits in a run's worktrees: finding them, and keeping them on a rebuilt branch.

The journal knows nothing of them. Each is a commit with a ref under `refs/hyperchart/RUN/edits`, and each
version of it that has been on a branch has one under `refs/hyperchart/RUN/versions`.
"""

import os
import shlex
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from hyperchart._actions.worktrees.checkout import Checkout
from hyperchart._actions.worktrees.copies import Scratch, recommit
from hyperchart._actions.worktrees.git import Git
from hyperchart._actions.worktrees.ownership import user_of
from hyperchart._actions.worktrees.staging import differences, put
from hyperchart._actions.worktrees.state import RUN
from hyperchart._errors import HyperchartError

_SUBJECT = "Changes made by hand"


class Edits:
    """Call `load` first."""

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self.refs = f"refs/hyperchart/{run_id}"
        self.wanted: dict[str, str] = {}
        """The ref of each edit that has not been given up, by its commit, oldest first."""
        self.original: dict[str, str] = {}
        """The edit that each version stands for."""
        self._versions: dict[str, str] = {}

    async def load(self, git: Git) -> None:
        refs = await git.refs(f"{self.refs}/edits", f"{self.refs}/versions")
        self._versions = {ref: c for ref, c in refs.items() if ref.startswith(f"{self.refs}/versions/")}
        self.wanted = {commit: ref for ref, commit in refs.items() if ref not in self._versions}
        self.original = {commit: ref.split("/")[-2] for ref, commit in self._versions.items()}

    def made_in(self, checkout: Checkout) -> list[str]:
        return [edit for edit, ref in self.wanted.items() if ref.split("/")[-2] == checkout.path.name]

    async def take_in(self, repository: Git, checkout: Checkout, floor: str | None = None) -> None:
        """Commit and record what has changed since the run left this worktree.

        `floor` is the latest commit of the branch that the journal accounts for.
        """
        memo, after = checkout.memo, None
        await self._take_in_meanwhile(repository, checkout)
        if checkout.occupancy.users or not memo.made or (memo.key != RUN and memo.opened):
            return  # By hand or not, the files that resolve a conflict are part of that merge.
        if memo.in_use and (after := checkout.abandoned_at()) is None:
            return
        if not (left := memo.left or (floor and memo.key == RUN and (floor, floor))):
            return
        head, clean, attached = await checkout.status(repository) if checkout.exists else ("", True, False)
        tip = head if attached else await repository.resolve(checkout.branch)
        if tip is None or (head == tip == left[0] and clean):
            return
        if memo.detached and await user_of(repository, checkout.branch, checkout.path):
            # The branch may not move under the user, so loose edits wait.
            await self._record(
                repository, checkout, (await _commits_since(repository, left[0], tip, None))[1]
            )
            return
        old_tip = tip
        if head and head != tip and not memo.in_use:
            tip = head if tip == left[0] else tip  # It was committed on another branch, or on none.
        if head and not memo.in_use and tip != left[0] and not await repository.is_ancestor(tip, left[0]):
            await checkout.catch_up(repository, left[0], head, tip)
        tip, commits = await _commits_since(repository, left[0], tip, after)
        files = tip
        if head:
            files = await checkout.tree(repository)
            if commit := await _commit_files(repository, checkout, tip, left[1], files, after):
                commits.append(tip := commit)
        await self._record(repository, checkout, commits, f"update {checkout.branch} {tip} {old_tip}")
        if head:
            await checkout.stand_at(repository, tip)
        await checkout.note(left=(tip, files), in_use=False)

    async def _take_in_meanwhile(self, repository: Git, checkout: Checkout) -> None:
        """Record the commits that a person made while the run was at work here, or met a conflict."""
        memo = checkout.memo
        if not (memo.entered and memo.left and checkout.exists):
            return
        if not (by_hand := await checkout.commits_by_hand(repository) - self.original.keys()):
            return
        end = "HEAD" if memo.in_use or memo.opened else memo.left[0]
        # On another parent, the commit that concludes a conflict would bring the other side's work along.
        options = ["--first-parent", "--reverse", *(["--no-merges"] if memo.opened else [])]
        since = await repository.inside(checkout.path).ask(
            "rev-list", *options, f"{memo.entered}..{end}", "--"
        )
        if commits := [commit for commit in (since or "").split() if commit in by_hand]:
            await self._record(repository, checkout, commits)

    async def _record(self, git: Git, checkout: Checkout, commits: list[str], *also: str) -> None:
        lines, new = [*also], [commit for commit in commits if commit not in self.original]
        for number, commit in enumerate(new, len(self.original)):
            lines.append(f"update {self.refs}/edits/{checkout.path.name}/{number:06} {commit}")
            lines.append(f"update {self.refs}/versions/{commit}/original {commit}")
        await git.update_refs(lines)
        await self.load(git)

    async def copy(self, scratch: Scratch, commit: str, onto: str) -> str | None:
        """A version of this edit whose parent is `onto`; None if it conflicts."""
        git, ref = scratch.repository, f"{self.refs}/versions/{self.original[commit]}/{onto}"
        if ref in self._versions:
            return self._versions[ref]
        if (copy := await copy_commit(scratch, commit, onto)) not in (None, commit):
            await git("update-ref", ref, copy)
            self._versions[ref], self.original[copy] = copy, self.original[commit]
        return copy

    async def on_top_of(self, scratch: Scratch, checkout: Checkout, head: str, base: str) -> str:
        """`head` with this worktree's edits that it lacks. `EDIT_CONFLICT` names one that won't apply."""
        if not (edits := self.made_in(checkout)):
            return head
        git = scratch.repository
        held = {self.original.get(commit) for commit in await first_parents(git, base, head)}
        missing = [edit for edit in edits if edit not in held]
        while missing:
            edit = missing.pop(0)
            if copy := await self.copy(scratch, edit, head):
                head = copy
                continue
            before, *later = (
                await git("rev-parse", *(f"{c}^{{tree}}" for c in (f"{edit}^", *missing)))
            ).split()
            if before not in later:
                raise await self._conflict(git, edit)
            del missing[: later.index(before) + 1]  # It was taken back.
        return head

    async def _conflict(self, git: Git, edit: str) -> HyperchartError:
        title = await git("log", "-1", '--format=%h ("%s")', edit)
        paths = list(await differences(git, f"{edit}^", edit))
        return HyperchartError(
            "EDIT_CONFLICT",
            f"a person's commit {title}, which changes {some(paths)}, builds on work that was set aside, so "
            f"the branch was left as it was. To go on without it: git update-ref -d "
            f"{shlex.quote(self.wanted[edit])} && hyperchart resume {self._run_id}; afterwards "
            f"`git cherry-pick {edit[:10]}` in the worktree brings it back",
        )

    async def following(self, git: Git, base: str, branch: str) -> str:
        """`base` with the edits that were made straight after it on this branch."""
        if not self.original or await git.ask("show-ref", "--verify", branch) is None:
            return base
        edits = list(takewhile(self.original.__contains__, await first_parents(git, base, branch)))
        return edits[-1] if edits and await git("rev-parse", f"{edits[0]}^") == base else base

    async def touched_last(self, git: Git, path: str) -> bool:
        """Whether the latest change to this file, in the worktree of `git`, is a person's."""
        latest = await git.ask("rev-list", "-1", "HEAD", "--", f":(literal){path}") if self.original else None
        return latest in self.original

    async def inherit(
        self, git: Git, parent: str, source: Path, known: Collection[str], later: Collection[str]
    ) -> None:
        """Take over the edits that a forked run's parent had at the steps whose commits are `known`.

        `later` has the commits of its other steps.
        """
        theirs = f"refs/hyperchart/{parent}"
        await git.fetch(
            source, *(f"+{theirs}/{kind}/*:{self.refs}/{kind}/*" for kind in ("edits", "versions"))
        )
        await self.load(git)
        for edit, ref in self.wanted.items():
            below = (await git("rev-list", "--first-parent", edit, "--")).split()
            step = next((commit for commit in below if commit in known or commit in later), None)
            if step and step not in known:
                await git("update-ref", "-d", ref)
        await self.load(git)


async def first_parents(git: Git, old: str, new: str) -> list[str]:
    """The commits on the way from `old` to `new`, oldest first."""
    return (await git("rev-list", "--first-parent", "--reverse", f"{old}..{new}", "--")).split()


async def copy_commit(scratch: Scratch, commit: str, onto: str) -> str | None:
    """The same change, author and message on another parent; None if it conflicts."""
    git = scratch.repository
    parent, *others = (await git("log", "-1", "--format=%P", commit)).split()
    if parent == onto:
        return commit
    tree = await scratch.apply(parent, commit, onto)
    upstream = [found for other in others if (found := await _upstream(git, parent, other, onto))]
    return tree and await recommit(git, commit, tree, [onto, *upstream])


async def _upstream(git: Git, own: str, other: str, onto: str) -> str | None:
    """The commit of another branch that a person merged into `own`, or rebased it on, if `onto` lacks it.

    Without it as a parent, a review would show that branch's changes as the run's.
    """
    common = await git.ask("merge-base", own, other)
    if common is None or not await git.is_ancestor(common, onto):
        return None  # It would bring back work that was set aside.

    async def since_common(tip: str) -> list[list[str]]:
        listing = await git("log", "--first-parent", "--format=%H %at %ae %s", f"{common}..{tip}", "--")
        return [line.split(" ", 1) for line in listing.split("\n") if line]

    ours = {authorship for _, authorship in await since_common(own)}
    rebased = [commit for commit, authorship in await since_common(other) if authorship in ours]
    found = await git("rev-parse", f"{rebased[-1]}^") if rebased else other
    return None if await git.is_ancestor(found, onto) else found


async def _commits_since(git: Git, left: str, tip: str, after: int | None) -> tuple[str, list[str]]:
    """Where the branch is to be, and the commits on it since `left`; with `after`, only the later ones."""
    commits = await first_parents(git, left, tip)
    if after is not None:
        return tip, [commit for commit in commits if await _made_at(git, commit) > after]
    if not commits:
        return left, []  # If commits were undone, the files say what has changed.
    if await git.resolve(f"{commits[0]}^") == left:
        return tip, commits
    # The run's own commits were amended or rebased. The journal names them, so they stay in the history.
    message = await git("log", "-1", "--format=%s", tip)
    if message == await git("log", "-1", "--format=%s", left):
        message = _SUBJECT  # That one describes the run's work, and not what the person changed.
    joined = await git.commit_tree(f"{tip}^{{tree}}", [left, tip], message or _SUBJECT)
    return joined, [joined]


async def _made_at(git: Git, commit: str) -> int:
    """A commit's own time is in whole seconds, and can be set; that of its file is neither."""
    with suppress(OSError):
        file = await git("rev-parse", "--git-path", f"objects/{commit[:2]}/{commit[2:]}")
        return (git.folder / file).stat().st_mtime_ns
    return int(await git("log", "-1", "--format=%ct", commit)) * 10**9


async def _commit_files(
    repository: Git, checkout: Checkout, tip: str, left: str, files: str, after: int | None
) -> str | None:
    """A commit on `tip` of the files that a person changed, without what an action left unaccepted."""
    git = repository.inside(checkout.path)
    if not (uncommitted := await differences(git, tip, files)):
        return None
    touched: Iterable[str] = await differences(git, left, files)
    if after is not None:
        touched = [path for path in touched if _changed_at(checkout.path / path) > after]
    if not (entries := {path: uncommitted[path] for path in touched if path in uncommitted}):
        return None
    await checkout.free_index()
    await put(git, entries)
    with checkout.spare_index() as env:
        await git("read-tree", tip, env=env)
        await put(git, entries, env)
        return await git.commit_tree(await git("write-tree", env=env), [tip], _SUBJECT)


def _changed_at(path: Path) -> int:
    return next(each for each in (path, *path.parents) if os.path.lexists(each)).lstat().st_mtime_ns


def some(names: list[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
