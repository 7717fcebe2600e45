"""Committing a worktree's files, and laying an item's commits on the branch around it.

A commit is made only for a change. Commits that an action made by itself stay as they are, unless they hold
an artifact that is to stay off the branch.
"""

import time
from collections.abc import Container, Sequence
from itertools import takewhile

from hyperchart._actions.worktrees import staging
from hyperchart._actions.worktrees.checkout import Checkout
from hyperchart._actions.worktrees.copies import Scratch, recommit
from hyperchart._actions.worktrees.edits import first_parents
from hyperchart._actions.worktrees.git import Git


async def commit_files(
    repository: Git, checkout: Checkout, after: str, message: str, by_hand: Container[str]
) -> str:
    """Bring the branch up to the files, with `after` among its first parents, and give its commit."""
    git = checkout.git(repository)
    await checkout.free_index()
    if checkout.memo.off_branch:
        await _take_artifacts_out(repository, checkout, after, by_hand)
    await checkout.stage(git)
    tree = await git("write-tree")
    head, branch = (await git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")).split()
    parents, merging = await _standing_on(git, head, after), checkout.merging()
    # After a kill, a merge may be open though its commit has been made.
    parents += [other for other in merging if not await git.is_ancestor(other, parents[-1])]
    if head not in parents:
        await checkout.keep(repository, head)
    if len(parents) == 1 and tree == await git.tree_of(parents[0]):
        commit = parents[0]
    else:
        commit = await git.commit_tree(tree, parents, message)
    await git("update-ref", checkout.branch, commit)
    if branch != checkout.branch:
        await git("symbolic-ref", "HEAD", checkout.branch)
    if merging:
        await git("merge", "--quit")
    return commit


async def _standing_on(git: Git, head: str, after: str) -> list[str]:
    """The next commit's parents. The journal names `after`, so it stays whatever an action did to HEAD."""
    if head == after:
        return [head]
    between = (await git("log", "--first-parent", "--format=%P", f"{after}..{head}")).split("\n")
    if (start := between[-1].partition(" ")[0]) == after:
        return [head]
    amended = len(between) == 1 and await git("log", "-1", "--format=%P", after) == start
    return [after] if amended or await git.is_ancestor(head, after) else [after, head]


async def latest_work(git: Git, after: str, tip: str, by_hand: Container[str]) -> str:
    """The last commit since `after` that is not a person's; empty if there is none."""
    commits = [] if tip == after else await first_parents(git, after, tip)
    return next((commit for commit in reversed(commits) if commit not in by_hand), "")


async def _take_artifacts_out(
    repository: Git, checkout: Checkout, after: str, by_hand: Container[str]
) -> None:
    """An action's `git add --all` takes the artifacts with `commit: false` too, so make its commits again."""
    git = checkout.git(repository)
    since = await first_parents(git, after, "HEAD")
    own = list(takewhile(lambda commit: commit not in by_hand, reversed(since)))[::-1]
    if not own or (onto := await git.resolve(f"{own[0]}^")) is None:
        return
    for commit in own:
        parent, *others = (await git("log", "-1", "--format=%P", commit)).split()
        with checkout.spare_index() as env:
            await git("read-tree", commit, env=env)
            await staging.leave_out(git, checkout.memo.off_branch, onto, env)
            tree = await git("write-tree", env=env)
        if parent == onto and tree == await git.tree_of(commit):
            onto = commit
        elif others or tree != await git.tree_of(onto):
            onto = await recommit(git, commit, tree, [onto, *others])
    if onto != own[-1]:
        await checkout.keep(repository, own[-1])
        await git("update-ref", "HEAD", onto, own[-1])


async def in_a_line(
    scratch: Scratch, onto: str, offered: str, tree: str, by_hand: Container[str]
) -> str | None:
    """Copies of an item's commits on top of `onto`, of which the last has the merged `tree`.

    None if that needs a merge commit: a person has committed in the item, it has merged something itself,
    or one of its commits does not apply alone.
    """
    git = scratch.repository
    listing = await git("log", "--reverse", "--format=%H %ct %P", f"{onto}..{offered}", "--")
    commits: Sequence[list[str]] = [line.split() for line in listing.splitlines()]
    if any(len(fields) != 3 or fields[0] in by_hand for fields in commits):
        return None
    for commit, made_at, parent in commits:
        found: str | None = tree
        if commit != offered:
            same_start = await git.tree_of(parent) == await git.tree_of(onto)
            found = await (git.tree_of(commit) if same_start else scratch.apply(parent, commit, onto))
        if found is None:
            return None
        if found != await git.tree_of(onto):
            # A rebuild tells the item's steps from the merge by their hashes, so a copy needs its own.
            later = {
                "GIT_COMMITTER_DATE": f"@{max(int(time.time()), int(made_at) + 1)} {time.strftime('%z')}"
            }
            onto = await recommit(git, commit, found, [onto], later)
    return onto
