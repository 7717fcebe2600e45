"""One worktree with its branch."""

import asyncio
import os
import re
import shutil
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import msgspec

from hyperchart._actions.processes import take_lock, until
from hyperchart._actions.worktrees.git import Git, names_in
from hyperchart._actions.worktrees.ledger import RUN
from hyperchart._errors import HyperchartError
from hyperchart._values import digest

_WORK = (".", ":(exclude,glob)**/.hyperchart/**", ":(exclude,glob)**/__pycache__/**")
"""What is committed. Byte code differs between worktrees, so unless ignored it would always conflict."""
_MARKER = re.compile(r"^(?:<{7,}|>{7,}|\|{7,})(?: [^\r\n]*)?(?=\r?$)", re.MULTILINE)


class Memo(msgspec.Struct, omit_defaults=True):
    """What has been done to a worktree that the journal may not know of. It is written before the deed."""

    key: str
    spawned: int = 0
    made: bool = False
    setting_up: bool = False
    set_up: bool = False
    invocation: int = 0
    """The latest that ran in it."""
    offered: tuple[int, str] | None = None
    """For its latest merge: the `seq` of the conflict before that (0 for none), and the commit offered."""
    conflicts: tuple[str, ...] = ()
    """The paths that conflicted when its open merge was made again, which a rebuild may have changed."""
    advanced: tuple[str, str] | None = None
    """The commits before and after the latest merge into it."""


def run_branch(run_id: str) -> str:
    return f"refs/heads/hyperchart/{run_id}"


class Checkout:
    def __init__(self, folder: Path, run_id: str, key: str) -> None:
        name = re.sub(r"[^a-z0-9_#-]", "-", key.lower())[:80]
        # Some file systems fold case, and a name has a limited length.
        name = "run" if key == RUN else name if name == key else f"{name}-{digest(key)[:8]}"
        self.path = folder / name.replace("#", "=")
        # No run id holds a `+`; and `hyperchart/RUN/...` cannot exist beside `hyperchart/RUN`.
        self.branch = run_branch(run_id) + ("" if key == RUN else f"+{name}")
        self._shelf = f"refs/hyperchart/{run_id}/kept"
        self._memo_file = self.path.with_name(f"{self.path.name}.json")
        self.memo = Memo(key)
        self.turn = asyncio.Lock()
        """Held while it is made and set up."""

    @classmethod
    def all_in(cls, folder: Path, run_id: str) -> list["Checkout"]:
        found = []
        for file in sorted(folder.glob("*.json")):
            memo = msgspec.json.decode(file.read_bytes(), type=Memo)
            found.append(checkout := cls(folder, run_id, memo.key))
            checkout.memo = memo
        return found

    async def note(self, **changes: object) -> None:
        self.memo = memo = msgspec.structs.replace(self.memo, **changes)

        def write() -> None:
            draft = self._memo_file.with_suffix(f".{os.urandom(4).hex()}")
            with draft.open("wb") as file:
                file.write(msgspec.json.encode(memo))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._memo_file)

        await asyncio.to_thread(write)

    @property
    def exists(self) -> bool:
        return self.memo.made and (self._admin / "HEAD").is_file()

    @property
    def _admin(self) -> Path:
        """The repository's own folder about this worktree, with its index and HEAD."""
        link = self.path / ".git"
        with suppress(OSError):
            if target := link.read_bytes().removeprefix(b"gitdir: ").rstrip(b"\n"):
                return self.path / os.fsdecode(target)
        return link

    def merging(self) -> list[str]:
        """The commits whose merge into it is open."""
        file = self._admin / "MERGE_HEAD"
        return file.read_text().split() if file.is_file() else []

    def _git(self, repository: Git) -> Git:
        if not (self._admin / "HEAD").is_file():
            message = f"the worktree {self.path} was removed or damaged; resuming the run makes it again"
            raise HyperchartError("GIT_FAILED", message)
        return repository.inside(self.path)

    async def make(self, repository: Git, commit: str, spawned: int) -> None:
        """Make it afresh. It counts as there once the caller notes it as `made`."""
        await self.discard(repository)
        await self.note(spawned=spawned)
        await self.keep(repository, await repository.ask("rev-parse", "--verify", "-q", self.branch), commit)
        await repository("update-ref", self.branch, commit)
        await add_worktree(repository, self.path, commit)
        await repository.inside(self.path)("symbolic-ref", "HEAD", self.branch)

    async def discard(self, repository: Git) -> None:
        """Remove the worktree, however far its making got. The branch stays."""
        if self.memo.made:
            await self.note(made=False)
        await remove_worktree(repository, self.path)
        self._memo_file.unlink(missing_ok=True)
        self.memo = Memo(self.memo.key)

    def unlock(self) -> None:
        """Remove the locks that a killed git left. Nothing may be running here."""
        for lock in self._admin.glob("*.lock"):
            lock.unlink(missing_ok=True)

    async def keep(self, repository: Git, commit: str | None, unless: str = "") -> None:
        """Make sure that a commit stays reachable when no branch leads to it."""
        if commit and commit != unless:
            await repository("update-ref", f"{self._shelf}/{commit}", commit)

    async def snapshot(self, repository: Git, message: str) -> str:
        """A commit, on no branch, with the files as they are. The worktree and its index are not touched."""
        git, index = self._git(repository), self._admin / "index.snapshot"
        with suppress(FileNotFoundError):
            await asyncio.to_thread(shutil.copy2, self._admin / "index", index)
        await git("add", "--all", "--", *_WORK, env={"GIT_INDEX_FILE": str(index)})
        tree = await git("write-tree", env={"GIT_INDEX_FILE": str(index)})
        index.unlink(missing_ok=True)
        commit = await git.commit_tree(tree, [await git("rev-parse", "HEAD"), *self.merging()], message)
        await self.keep(repository, commit)
        return commit

    async def commit(self, repository: Git, after: str, message: str, *, even_empty: bool = True) -> str:
        """Commit the files as they are, so that `after` is among the first parents whatever an action did."""
        git, lock = self._git(repository), self._admin / "index.lock"
        # A neighbouring region's git soon lets go of the index; one that a deadline killed never does.
        await until(lambda: not lock.exists(), 5)
        lock.unlink(missing_ok=True)
        await git("add", "--all", "--", *_WORK)
        tree = await git("write-tree")
        found = await git("rev-parse", "HEAD", "HEAD^{tree}", "--symbolic-full-name", "HEAD")
        head, head_tree, branch = found.split()
        parents = [head, *(merging := self.merging())]
        if head != after:
            between = await git("log", "--first-parent", "--format=%P", f"{after}..{head}")
            if between.rpartition("\n")[2].partition(" ")[0] != after:
                parents.insert(0, after)
        unchanged = parents == [head] and tree == head_tree
        commit = head if unchanged and not even_empty else await git.commit_tree(tree, parents, message)
        await git("update-ref", self.branch, commit)
        if branch != self.branch:
            await git("symbolic-ref", "HEAD", self.branch)
        if merging:
            await git("merge", "--quit")
        return commit

    async def reset(self, repository: Git, commit: str, *, ignored_too: bool = False) -> None:
        """Move the branch and the files to a commit. What that drops stays reachable."""
        git = self._git(repository)
        await self.snapshot(repository, "Set aside what the run's history does not hold")
        await git("symbolic-ref", "HEAD", self.branch)
        await git("reset", "--quiet", "--hard", commit)
        await git("clean", "-fdqx" if ignored_too else "-fdq", "--exclude=.hyperchart")

    async def start_merge(self, repository: Git, other: str) -> tuple[str, ...]:
        """Merge a commit into the files without committing, and give the paths that conflict."""
        git = self._git(repository)
        # Git asks who is merging even when it makes no commit.
        nobody = {"GIT_COMMITTER_NAME": "Hyperchart", "GIT_COMMITTER_EMAIL": "hyperchart@localhost"}
        status, output, complaint = await git.attempt("merge", "--no-commit", "--no-ff", other, env=nobody)
        if not status:
            return ()
        entries = names_in(await git("ls-files", "--unmerged", "-z"))
        if not entries:
            raise git.failure("merge", complaint or output)
        return tuple(dict.fromkeys(entry.partition("\t")[2] for entry in entries))

    async def unresolved(self, repository: Git, paths: Iterable[str], other: str) -> tuple[str, ...]:
        """Those of these files that hold conflict markers which were in neither side of the merge."""
        found = []
        for path in paths:
            file = self.path / path
            if file.is_file() and (markers := set(_MARKER.findall(os.fsdecode(file.read_bytes())))):
                for side in filter(None, (other, self.memo.offered and self.memo.offered[1])):
                    markers -= set(
                        _MARKER.findall(await repository.ask("cat-file", "blob", f"{side}:{path}") or "")
                    )
                if markers:
                    found.append(path)
        return tuple(found)


@asynccontextmanager
async def _registry(repository: Git) -> AsyncIterator[Path]:
    """The repository's list of worktrees, locked: git trips over an entry that another run is making."""
    common = await repository.path("--git-common-dir")
    descriptor = os.open(common, os.O_RDONLY)
    try:
        with suppress(OSError):  # Not every file system can lock a folder.
            await take_lock(descriptor)
        yield common / "worktrees"
    finally:
        os.close(descriptor)


async def add_worktree(repository: Git, path: Path, commit: str) -> None:
    async with _registry(repository):
        await repository("worktree", "add", "--force", "--detach", "--no-checkout", str(path), commit)
    await repository.inside(path)("reset", "--quiet", "--hard")


async def remove_worktree(repository: Git, path: Path) -> None:
    """Unlike git's own commands, this copes with a half-made one and leaves other people's entries alone."""
    if not os.path.lexists(path) and not path.with_name(f"{path.name}.json").exists():
        return

    def remove(registry: Path) -> None:
        for link in registry.glob("*/gitdir"):
            target = link.parent / os.fsdecode(link.read_bytes().rstrip(b"\n"))
            if os.path.realpath(target) == str(path / ".git"):
                shutil.rmtree(link.parent)

    async with _registry(repository) as registry:
        await asyncio.to_thread(remove, registry)
    await asyncio.to_thread(remove_folder, path)


def remove_folder(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        # Some tools, such as Go's module cache, make their folders read-only.
        for folder, _, _ in os.walk(path):
            os.chmod(folder, 0o700)
        shutil.rmtree(path)
