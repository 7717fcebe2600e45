"""Handing a complete run's branch over to the user. Each part can be repeated after a kill."""

import filecmp
from pathlib import Path

from hyperchart._actions.worktrees import nested
from hyperchart._actions.worktrees.checkout import BY_HAND, Checkout
from hyperchart._actions.worktrees.deletion import only_copies, save_histories
from hyperchart._actions.worktrees.edits import Edits
from hyperchart._actions.worktrees.git import Git
from hyperchart._actions.worktrees.layout import Layout
from hyperchart._actions.worktrees.links import relink
from hyperchart._actions.worktrees.state import RUN


async def hand_over(layout: Layout) -> None:
    """Take the run's worktree off its branch, and remove the worktrees of the items that were merged.

    The run's own stays, since its summary names files there that no commit holds.
    """
    checkouts = {each.memo.key: each for each in layout.checkouts()}
    merged = [each for each in checkouts.values() if each.memo.merged]
    if (run := checkouts.get(RUN)) is None:
        return
    async with layout.git() as git:
        await relink(git, {each.path: each.branch for each in checkouts.values() if each.memo.made})
        await (edits := Edits(layout.run_id)).load(git)
        if run.exists and (await run.status(git))[2]:
            await edits.take_in(git, run)
            await run.detach(git)
        for checkout in merged:
            if checkout.exists:
                await edits.take_in(git, checkout)
                if not await _empty(git, layout, checkout, run):
                    continue
                await checkout.note(made=False)
            tip = await git.resolve(checkout.branch)
            if tip == checkout.memo.merged:  # Otherwise it has been worked on since.
                await checkout.keep(git, tip)
                if checkout.memo.opened:  # A later redo may take a person's resolution off the branch.
                    await checkout.keep_for_good(git, tip)
                await git("update-ref", "-d", checkout.branch)
            await checkout.discard(git)


async def _empty(repository: Git, layout: Layout, item: Checkout, run: Checkout) -> bool:
    """Move out what only this worktree holds. False if some of that can't be moved."""
    git = item.git(repository)
    if await nested.submodule_changes(git, layout.base, item.memo.set_up_at):
        return False
    head, _, _ = await item.status(repository)
    if await item.tree(repository) != await git.tree_of(head):
        return False
    await save_histories(repository, layout.run_id, item)
    await run.note_artifacts(item.memo.artifacts)  # Deleting the run must not lose its copies.

    def lacking(names: list[str]) -> list[Path]:
        return [item.path / name for name in names if not _same(item.path / name, run.path / name)]

    item.move_away(lacking(list(item.memo.off_branch)))
    item.move_away(lacking(await only_copies(repository, item, layout.base, item.memo.artifacts)), BY_HAND)
    return True


def _same(one: Path, other: Path) -> bool:
    return one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False)
