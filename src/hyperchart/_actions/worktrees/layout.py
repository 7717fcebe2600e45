"""Where a run's repository and its worktrees are."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import NamedTuple

from hyperchart._actions.worktrees.checkout import Checkout
from hyperchart._actions.worktrees.git import Git, git_session
from hyperchart._actions.worktrees.state import RUN


class Layout(NamedTuple):
    run_id: str
    workdir: Path
    """The run's working directory, in the user's checkout."""
    folder: Path
    """The one that has the worktrees."""
    base: str
    """The commit that the run's branch starts from."""

    def checkout(self, key: str = RUN) -> Checkout:
        return Checkout(self.folder, self.run_id, key)

    def checkouts(self) -> list[Checkout]:
        return Checkout.all_in(self.folder, self.run_id)

    def subfolder(self) -> Path:
        """What stands for the working directory in any worktree."""
        around = (self.workdir, *self.workdir.parents)
        return self.workdir.relative_to(
            next((top for top in around if (top / ".git").exists()), self.workdir)
        )

    def git(self) -> AbstractAsyncContextManager[Git]:
        """For whoever holds the run."""
        return git_session(self.workdir, self.folder / "lock")
