"""Calling the `git` program so that neither the user's configuration nor a crash gets in the way."""

import asyncio
import os
import shutil
import tempfile
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from hyperchart._actions.git_variables import inherited
from hyperchart._actions.process.groups import ProcessGroup, process_group
from hyperchart._errors import HyperchartError

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.safecrlf=false",
    # A commit must be on disk before the fact that names it is.
    "core.fsync=committed,reference",
    # The default on macOS leaves the bytes in the disk's cache.
    "core.fsyncMethod=fsync",
    # The reflog says who made a commit. Once there is one, every git adds to it.
    "core.logAllRefUpdates=true",
    "core.quotePath=false",
    "index.sparse=false",
    "commit.gpgSign=false",
    "log.showSignature=false",
    "merge.autoStash=false",
    "merge.verifySignatures=false",
    "rerere.enabled=false",
    "submodule.recurse=false",
    "gc.auto=0",
    "maintenance.auto=false",
)
_HOOKLESS = {
    *("cat-file", "check-ignore", "check-ref-format", "commit-tree", "config", "diff-index", "diff-tree"),
    *("for-each-ref", "hash-object", "log", "ls-files", "ls-tree", "merge-base", "rev-list", "rev-parse"),
    *("show-ref", "status"),
}
"""Commands that write neither a ref nor an index. With no optional locks, `status` is one."""
_FALSE = "HYPERCHART_GIT_FALSE"
_AUTHOR = {"GIT_AUTHOR_NAME": "Hyperchart", "GIT_AUTHOR_EMAIL": "hyperchart@localhost"}
COMMITTER = {"GIT_COMMITTER_NAME": "Hyperchart", "GIT_COMMITTER_EMAIL": "hyperchart@localhost"}


class Git:
    """Commands for one repository or worktree."""

    def __init__(self, group: ProcessGroup, folder: Path, options: tuple[str, ...] = ()) -> None:
        self._group = group
        self.folder = folder
        self._options = options
        self._hooks_off: list[str] | None = None
        self._inside: dict[Path, Git] = {}

    def at(self, folder: Path) -> "Git":
        """For the repository that this other folder is in."""
        return Git(self._group, folder)

    def inside(self, worktree: Path) -> "Git":
        # Left to find the repository itself, git would take a damaged worktree for the user's checkout.
        options = (f"--git-dir={worktree / '.git'}", f"--work-tree={worktree}")
        return self._inside.setdefault(worktree, Git(self._group, worktree, options))

    async def __call__(self, *args: str, stdin: str = "", env: Mapping[str, str] = {}) -> str:
        status, output, complaint = await self.attempt(*args, stdin=stdin, env=env)
        if status:
            raise self.failure(args[0], complaint or output)
        return output

    async def ask(self, *args: str) -> str | None:
        """The output, or None if the command says no."""
        status, output, _ = await self.attempt(*args)
        return None if status else output

    async def attempt(self, *args: str, stdin: str = "", env: Mapping[str, str] = {}) -> tuple[int, str, str]:
        settings = [part for setting in _SETTINGS for part in ("-c", setting)]
        if args[0] not in _HOOKLESS:
            settings += await self._without_configured_hooks()
        argv = ["git", *self._options, *settings, *args]
        environment = inherited(in_worktree=True)
        environment |= {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", _FALSE: "false", **env}
        try:
            source = PIPE if stdin else DEVNULL
            process = await self._group.spawn(argv, self.folder, environment, source, PIPE, PIPE)
        except FileNotFoundError:
            problem = "the folder is gone" if shutil.which("git") else "git is not installed"
            raise self.failure(args[0], problem) from None
        output, complaint = await process.communicate(os.fsencode(stdin) if stdin else None)
        status = await process.wait()
        return status, os.fsdecode(output).removesuffix("\n"), complaint.decode(errors="replace").strip()

    async def _without_configured_hooks(self) -> list[str]:
        """From git 2.54 on, `hook.NAME.command` runs whatever `core.hooksPath` says."""
        if self._hooks_off is None:
            keys = await self.ask(
                "config", "-z", "--name-only", "--get-regexp", r"^hook\..+\.(command|event)$"
            )
            # Unlike `-c`, this option takes a name that holds `=`.
            hooks = {key.rpartition(".")[0] for key in names_in(keys or "")}
            self._hooks_off = [f"--config-env={hook}.enabled={_FALSE}" for hook in sorted(hooks)]
        return self._hooks_off

    async def fetch(self, repository: Path, *refspecs: str) -> None:
        """From a repository on this machine, and nothing but these refs."""
        only = ("--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules")
        await self("fetch", "--quiet", *only, str(repository), *refspecs, env={"GIT_ALLOW_PROTOCOL": "file"})

    def failure(self, command: str, complaint: str) -> HyperchartError:
        return HyperchartError("GIT_FAILED", f"`git {command}` failed in {self.folder}: {complaint}")

    async def commit_tree(
        self, tree: str, parents: list[str], message: str, env: Mapping[str, str] = {}
    ) -> str:
        options = [part for parent in dict.fromkeys(parents) for part in ("-p", parent)]
        command, text = ("commit-tree", *options, tree), f"{message}\n"
        status, commit, _ = await self.attempt(*command, stdin=text, env=env)
        if not status:
            return commit
        # Most likely git does not know who the user is. Anything else goes wrong again, and is reported.
        return await self(*command, stdin=text, env={**_AUTHOR, **COMMITTER, **env})

    async def tree_of(self, commit: str) -> str:
        return await self("rev-parse", f"{commit}^{{tree}}")

    async def resolve(self, name: str) -> str | None:
        """The hash of what a ref or another revision names, if there is such a thing."""
        return await self.ask("rev-parse", "--verify", "-q", name)

    async def update_refs(self, commands: Iterable[str]) -> None:
        """All of them, or none."""
        if text := "".join(f"{command}\n" for command in commands):
            await self("update-ref", "--stdin", stdin=text)

    async def refs(self, *patterns: str) -> dict[str, str]:
        lines = await self("for-each-ref", "--format=%(refname) %(objectname)", *patterns)
        return dict(line.split(" ") for line in lines.splitlines())

    async def is_ancestor(self, older: str, newer: str) -> bool:
        return await self.ask("merge-base", "--is-ancestor", older, newer) is not None

    async def ignored(self, subfolder: Path, paths: Iterable[str]) -> list[str]:
        """Those of these paths in that subfolder that git ignores."""
        names = {f"./{os.path.normpath(subfolder / path)}": path for path in paths}
        _, listing, _ = await self.attempt("check-ignore", "-z", "--stdin", stdin="\0".join(names))
        return [names[name] for name in names_in(listing)]

    async def path(self, option: str) -> Path:
        return self.folder / await self("rev-parse", option)


@asynccontextmanager
async def git_session(repository: Path, lock: Path) -> AsyncIterator[Git]:
    await asyncio.to_thread(lock.parent.mkdir, parents=True, exist_ok=True)
    async with process_group(lock) as group:
        yield Git(group, repository)


@asynccontextmanager
async def git_outside_run(repository: Path) -> AsyncIterator[Git]:
    """A session for whoever is not the run's driver, and so does not take the lock of its worktrees."""
    with tempfile.TemporaryDirectory(prefix="hyperchart-") as scratch:
        async with git_session(repository, Path(scratch, "lock")) as git:
            yield git


def names_in(listing: str) -> list[str]:
    """The entries of what a command printed under `-z`."""
    return [name for name in listing.split("\0") if name]
