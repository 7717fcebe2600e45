"""Whether a run with worktrees may start, and what a driver must clear away before it does."""

import posixpath
from pathlib import Path

from hyperchart._actions.worktrees.checkout import run_branch
from hyperchart._actions.worktrees.edits import some
from hyperchart._actions.worktrees.git import Git, git_outside_run, names_in
from hyperchart._errors import HyperchartError
from hyperchart._machine.facts import ChartVersion
from hyperchart._settings import FILE_NAME, HOME_NAME

_NEVER_NEEDED = {HOME_NAME, FILE_NAME, "__pycache__", ".agents", ".claude", ".pi"}
"""Names that are read from the user's checkout, if at all."""
ORIGIN = "repository"
"""The file beside the worktrees that names their repository, so that deleting a run needs no journal."""


async def starting_commit(run_id: str, workdir: Path, home: Path, pin: ChartVersion) -> str:
    """The commit that a new run's branch starts from. It changes nothing, and says why if there is none."""
    async with git_outside_run(workdir) as git:
        status, top, complaint = await git.attempt("rev-parse", "--show-toplevel")
        if status:
            raise HyperchartError(
                "NOT_A_REPOSITORY",
                f"the chart uses worktrees, but {workdir} is not in a git repository ({complaint})",
            )
        if (commit := await git.ask("rev-parse", "--verify", "-q", "HEAD^{commit}")) is None:
            message = f"the chart uses worktrees, but the git repository {top} has no commit; make one first"
            raise HyperchartError("NO_COMMITS", message)
        await _require_free_branch(git, run_id)
        changes = names_in(await git("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"))
        directory = Path(pin.directory).resolve()
        own = _own_files(pin, directory) | {home.resolve()}
        if not workdir.is_relative_to(directory) and await git.ask("ls-files", "--", str(directory)) == "":
            own.add(directory)  # A folder that holds the chart and nothing of the project.
    if unseen := [change[3:] for change in changes if not _is_own(Path(top), change[3:], own)]:
        raise HyperchartError(
            "UNCOMMITTED_CHANGES",
            f"the run's worktrees would not see the uncommitted changes in {top}: "
            f"{some(unseen)}. Commit, stash or ignore them first",
        )
    return commit


async def check_fork(run_id: str, workdir: Path, base: str) -> None:
    async with git_outside_run(workdir) as git:
        if not workdir.is_dir() or await git.ask("cat-file", "-e", base) is None:
            message = f"the run uses worktrees, so {workdir} must be in a git repository that has {base}"
            raise HyperchartError("NOT_A_REPOSITORY", message)
        await _require_free_branch(git, run_id)


async def _require_free_branch(git: Git, run_id: str) -> None:
    branch = run_branch(run_id)
    name = branch.removeprefix("refs/heads/")
    if await git.ask("check-ref-format", branch) is None:
        raise HyperchartError("INVALID_RUN_ID", f"git allows no branch named {name}; choose another run id")
    if await git.ask("show-ref", "--verify", "refs/heads/hyperchart") is not None:
        raise HyperchartError(
            "BRANCH_EXISTS", f"git cannot have {name} beside the branch hyperchart; rename that"
        )
    if taken := await git.refs(branch, f"{branch}+*"):
        name = min(taken).removeprefix("refs/heads/")
        raise HyperchartError(
            "BRANCH_EXISTS", f"the branch {name} exists; delete it, or choose another run id"
        )


def _own_files(pin: ChartVersion, directory: Path) -> set[Path]:
    """The files of the chart itself, which are read where they are."""
    own = {*directory.glob("agents/*.md"), *([Path(pin.file)] if pin.file else [])}
    for key in pin.sources:
        module = key.rpartition(":")[0]
        dotted = not module.endswith(".py") and "/" not in module
        stem = module.lstrip(".").replace(".", "/") if dotted else posixpath.splitext(module)[0]
        own.add(directory / f"{stem}.py")
    return {path.resolve() for path in own}


def _is_own(top: Path, name: str, own: set[Path]) -> bool:
    path = top / name
    return not _NEVER_NEEDED.isdisjoint(name.split("/")) or not own.isdisjoint((path, *path.parents))


async def unlock_refs(git: Git, run_id: str) -> None:
    """Remove the locks that a killed git left on this run's refs. Nobody else writes them."""
    common = await git.path("--git-common-dir")
    branches = common / "refs/heads/hyperchart"
    own = (common / "refs/hyperchart" / run_id).rglob("*.lock")
    for lock in [branches / f"{run_id}.lock", *branches.glob(f"{run_id}+*.lock"), *own]:
        if lock.is_file():
            lock.unlink()
