"""Whether a run with worktrees may start, and what a driver must clear away before it does."""

import asyncio
import posixpath
from pathlib import Path

from hyperchart._actions.worktrees.edits import some
from hyperchart._actions.worktrees.git import Git, git_outside_run, names_in
from hyperchart._actions.worktrees.layout import Layout
from hyperchart._actions.worktrees.ownership import require_free, require_unused
from hyperchart._errors import HyperchartError
from hyperchart._machine.facts import ChartVersion
from hyperchart._settings import FILE_NAME, HOME_NAME

_NEVER_NEEDED = {HOME_NAME, FILE_NAME, "__pycache__", ".agents", ".claude", ".pi"}
"""Names that are read from the user's checkout, if at all."""
_LONGEST_BASE = 1_000
_FETCH_S = 60
ORIGIN = "repository"
"""The file beside the worktrees that names their repository, so that deleting a run needs no journal."""


async def starting_commit(
    run_id: str,
    workdir: Path,
    home: Path,
    pin: ChartVersion,
    base: str | None,
    branch: str | None,
    fetch: bool,
) -> str:
    """The commit that a new run's branch starts from. It says why if there is none.

    `base`, `branch` and `fetch` are the chart's choices, if it made any.
    """
    async with git_outside_run(workdir) as git:
        status, top, complaint = await git.attempt("rev-parse", "--show-toplevel")
        if status:
            raise HyperchartError(
                "NOT_A_REPOSITORY",
                f"the chart uses worktrees, but {workdir} is not in a git repository ({complaint})",
            )
        await require_free(git, run_id, branch)
        if base is not None:
            if fetch and base.isprintable() and len(base) <= _LONGEST_BASE:
                await _fetch(git, base)
            return await _commit_named(git, base)
        if (commit := await git.resolve("HEAD^{commit}")) is None:
            message = f"the chart uses worktrees, but the git repository {top} has no commit; make one first"
            raise HyperchartError("NO_COMMITS", message)
        changes = names_in(await git("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"))
        directory = Path(pin.directory).resolve()
        own = _own_files(pin, directory) | {home.resolve()}
        if not workdir.is_relative_to(directory) and await git.ask("ls-files", "--", str(directory)) == "":
            own.add(directory)  # A folder that holds the chart and nothing of the project.
    if unseen := [change[3:] for change in changes if not _is_own(Path(top), change[3:], own)]:
        raise HyperchartError(
            "UNCOMMITTED_CHANGES",
            f"the run's worktrees would not see the uncommitted changes in {top}: "
            f"{some(unseen)}. Commit, stash or ignore them first, "
            "or give the chart `worktree: {base: HEAD}`",
        )
    return commit


async def check_fork(run_id: str, workdir: Path, base: str) -> None:
    async with git_outside_run(workdir) as git:
        if not workdir.is_dir() or await git.ask("cat-file", "-e", base) is None:
            message = f"the run uses worktrees, so {workdir} must be in a git repository that has {base}"
            raise HyperchartError("NOT_A_REPOSITORY", message)
        await require_free(git, run_id, None)


async def check_going_on(layout: Layout) -> None:
    """Refuse, before anything is journaled, if the user has the run's branch checked out."""
    checkout = layout.checkout()
    async with git_outside_run(layout.workdir) as git:
        if await git.ask("rev-parse", "--git-dir") is not None:
            await require_unused(git, layout.run_id, checkout.branch, checkout.path)


async def _fetch(git: Git, base: str) -> None:
    """Bring a remote's branch up to date. Any other base is here already."""
    remotes = [name for name in (await git("remote")).splitlines() if base.startswith(f"{name}/")]
    if not remotes or await git.ask("check-ref-format", tracking := f"refs/remotes/{base}") is None:
        return
    remote = max(remotes, key=len)
    if base == f"{remote}/HEAD":
        tracking = await git.ask("symbolic-ref", "-q", tracking) or tracking
    refspec = f"+refs/heads/{tracking.removeprefix(f'refs/remotes/{remote}/')}:{tracking}"
    command = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
    try:
        async with asyncio.timeout(_FETCH_S):
            # Of two runs that move the ref at once, git refuses one. Its second try finds nothing to do.
            if await git.ask(*command, "--", remote, refspec) is None:
                await git(*command, "--", remote, refspec)
    except TimeoutError:
        raise git.failure(
            "fetch", f"{remote} took over {_FETCH_S} seconds; fetch {base} by hand once"
        ) from None


async def _commit_named(git: Git, base: str) -> str:
    is_name = base.isprintable() and 0 < len(base) <= _LONGEST_BASE and not base.startswith(("-", "^"))
    found = await git.resolve(base) if is_name else None
    if commit := found and await git.resolve(f"{found}^{{commit}}"):
        return commit
    raise HyperchartError(
        "BASE_NOT_FOUND",
        f"the chart's `worktree.base` gives {base[:250]!r}, which is no branch, tag or commit in "
        f"{git.folder}; fetch it first, or name another. A remote's branch is written as origin/main",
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


async def unlock_refs(git: Git, run_id: str, branch: str) -> None:
    """Remove the locks that a killed git left on this run's refs. Nobody else writes them."""
    common = await git.path("--git-common-dir")
    branches = common / "refs/heads/hyperchart"
    own = (common / "refs/hyperchart" / run_id).rglob("*.lock")
    for lock in [common / f"{branch}.lock", *branches.glob(f"{run_id}+*.lock"), *own]:
        if lock.is_file():
            lock.unlink()
