"""One worktree with its branch."""

import asyncio
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from hyperchart._actions.process.groups import until
from hyperchart._actions.worktrees import nested, staging
from hyperchart._actions.worktrees.git import COMMITTER, Git, names_in
from hyperchart._actions.worktrees.links import add_worktree, admin_of, remove_worktree
from hyperchart._actions.worktrees.state import RUN
from hyperchart._errors import HyperchartError
from hyperchart._values import digest

BY_HAND = "kept-by-hand"
"""The folder for the ignored files of a worktree that has gone, if a person may want them."""
HEADS = "refs/heads/"
CHOSEN_BRANCH = "branch"
"""The file beside the worktrees that has the run's branch, if its chart chose the name."""
_DYING_NS = 100_000_000
"""How long after a driver's death its actions may still write."""
_MARKER = re.compile(r"^(?:<{7,}|>{7,}|\|{7,})(?: [^\r\n]*)?(?=\r?$)", re.MULTILINE)
_BY_HAND = re.compile(r"\b(?:am|cherry-pick|commit|merge|pull|rebase|revert)\b[^:\n]*: ")
"""How a reflog's entry begins if a command made a commit, and had no mark of the run in its environment."""


class Memo(msgspec.Struct, omit_defaults=True):
    """What has been done to a worktree that the journal may not know of. It is written before the deed."""

    key: str
    spawned: int = 0
    made: bool = False
    setting_up: bool = False
    set_up: bool = False
    set_up_at: int = 0
    """When its setup ended, in nanoseconds."""
    invocation: int = 0
    """The latest that ran in it."""
    offered: tuple[int, str] | None = None
    """For its latest merge: the `seq` of the conflict before that (0 for none), and the commit offered."""
    conflicts: tuple[str, ...] = ()
    """The paths that conflicted when its open merge was made again, which a rebuild may have changed."""
    advanced: tuple[str, str] | None = None
    """The commits before and after the latest merge into it."""
    opened: str = ""
    """If a merge has conflicted in it: the tree of its files as git left them."""
    behind: dict[str, str] = {}
    """The submodules that a merge or reset has moved on, with the commit that is still checked out."""
    undone: tuple[int, ...] = ()
    """The invocations in it that are set aside, and whose ignored artifacts have been put back."""
    in_use: bool = False
    left: tuple[str, str] | None = None
    """The branch's commit and the files' tree, when it last went out of use."""
    left_at: int = 0
    """When that was, in nanoseconds."""
    entered: str = ""
    """The branch's commit when it last came into use."""
    artifacts: tuple[str, ...] = ()
    """The paths of those that were claimed in it."""
    off_branch: tuple[str, ...] = ()
    """The paths of the artifacts with `commit: false` that may be in it."""
    dropped: tuple[int, ...] = ()
    """The steps in it that made no commit, and were set aside by the time that it was made or set back."""
    merged: str = ""
    """The commit of its branch whose work the branch around it has, perhaps as copies."""
    detached: bool = False
    """Whether the run is complete, and has left the branch to the user."""


class Occupancy:
    """Who is at work in a worktree. What changes while nobody of the run is, a person has changed."""

    def __init__(self, stamp: Path) -> None:
        self.users: set[object] = set()
        self._stamp = stamp
        self._watcher: subprocess.Popen[bytes] | None = None

    def watch(self) -> None:
        """Until `release`, a shell waits to note the moment at which this process dies."""
        self._stamp.unlink(missing_ok=True)
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", 'read x || : > "$0"', self._stamp],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={},
            start_new_session=True,
        )

    def release(self, *, in_order: bool) -> None:
        """Unless the worktree was left `in_order`, this moment is noted as a death would be."""
        if watcher := self._watcher:
            self._watcher = None
            watcher.communicate(b"\n" if in_order else b"")

    def abandoned_at(self, entered_ns: int) -> int | None:
        """When the work that began then had ended at the latest, in nanoseconds; None if nothing tells."""
        with suppress(FileNotFoundError):
            return self._stamp.stat().st_mtime_ns + _DYING_NS
        uptime = time.clock_gettime_ns(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
        return booted if (booted := time.time_ns() - uptime) > entered_ns else None


def write_durably(path: Path, content: bytes) -> None:
    draft = path.with_suffix(f".{os.urandom(4).hex()}")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def run_branch(run_id: str) -> str:
    """Unless the chart chose another. The names of items' branches begin with it either way."""
    return f"{HEADS}hyperchart/{run_id}"


class Checkout:
    def __init__(self, folder: Path, run_id: str, key: str) -> None:
        name = re.sub(r"[^a-z0-9_#-]", "-", key.lower())[:80]
        # Some file systems fold case, and a name has a limited length.
        name = "run" if key == RUN else name if name == key else f"{name}-{digest(key)[:8]}"
        self.path = folder / name.replace("#", "=")
        # No run id holds a `+`; and `hyperchart/RUN/...` cannot exist beside `hyperchart/RUN`.
        self.branch = run_branch(run_id) + ("" if key == RUN else f"+{name}")
        if key == RUN and (folder / CHOSEN_BRANCH).is_file():
            self.branch = (folder / CHOSEN_BRANCH).read_bytes().decode()
        self._refs = f"refs/hyperchart/{run_id}"
        self._memo_file = self.path.with_name(f"{self.path.name}.json")
        self.memo = Memo(key)
        self._noting = asyncio.Lock()
        self.turn = asyncio.Lock()
        """Held while it is made and set up."""
        self.occupancy = Occupancy(self.path.with_name(f"{self.path.name}.abandoned"))

    @classmethod
    def all_in(cls, folder: Path, run_id: str) -> list["Checkout"]:
        found = []
        for file in sorted(folder.glob("*.json")):
            memo = msgspec.json.decode(file.read_bytes(), type=Memo)
            found.append(checkout := cls(folder, run_id, memo.key))
            checkout.memo = memo
        return found

    async def note(self, **changes: object) -> None:
        self.memo = msgspec.structs.replace(self.memo, **changes)
        async with self._noting:
            await asyncio.to_thread(write_durably, self._memo_file, msgspec.json.encode(self.memo))

    async def note_artifacts(self, paths: Iterable[str]) -> None:
        if new := set(paths).difference(self.memo.artifacts):
            await self.note(artifacts=tuple(sorted(new.union(self.memo.artifacts))))

    @property
    def exists(self) -> bool:
        return self.memo.made and (self._admin / "HEAD").is_file()

    @property
    def _admin(self) -> Path:
        return admin_of(self.path)

    @property
    def _sparse(self) -> bool:
        return (self._admin / "info/sparse-checkout").exists()

    def merging(self) -> list[str]:
        """The commits whose merge into it is open."""
        file = self._admin / "MERGE_HEAD"
        return file.read_text().split() if file.is_file() else []

    def git(self, repository: Git) -> Git:
        if not (self._admin / "HEAD").is_file():
            message = f"the worktree {self.path} was removed or damaged; resuming the run makes it again"
            raise HyperchartError("GIT_FAILED", message)
        return repository.inside(self.path)

    async def enter(self, user: object) -> None:
        """From now on, what changes here is the run's doing."""
        if not self.occupancy.users:
            if self.memo.key == RUN:
                self.occupancy.watch()
            self.occupancy.users.add(user)
            await self.note(in_use=True, entered=self.memo.left[0] if self.memo.left else "")
        self.occupancy.users.add(user)

    async def leave(self, repository: Git, user: object, committed: str | None = None) -> None:
        """Note how the last user left it. `committed` is a commit that has just been made of all files."""
        if user not in (users := self.occupancy.users):
            return
        if len(users) > 1:
            users.remove(user)
            return
        try:
            with suppress(HyperchartError, OSError):  # The next one to enter meets that trouble, and says so.
                head, clean, _ = (committed, True, True) if committed else await self.status(repository)
                files = head if clean else await self.tree(repository)
                await self.note(left=(head, files), left_at=time.time_ns(), in_use=False)
        finally:
            self.abandon(user)

    def abandon(self, user: object) -> None:
        """Leave it without asking git."""
        self.occupancy.users.discard(user)
        if not self.occupancy.users:
            self.occupancy.release(in_order=not self.memo.in_use)

    def abandoned_at(self) -> int | None:
        if self.memo.key != RUN:
            return None
        return self.occupancy.abandoned_at(self._memo_file.stat().st_mtime_ns)

    async def status(self, repository: Git) -> tuple[str, bool, bool]:
        """Its HEAD, whether the files are as that has them, and whether it is its branch, which exists."""
        options = ("--porcelain=v2", "--branch", "--no-ahead-behind", "-z", "--no-renames", "-unormal")
        git = self.git(repository)
        lines = names_in(await git("status", *options, "--ignore-submodules=dirty", "--", *staging.WORK))
        head = next(line for line in lines if line.startswith("# branch.oid ")).split(" ")[2]
        attached = f"# branch.head {self.branch.removeprefix(HEADS)}" in lines and head != "(initial)"
        return head, all(line.startswith("#") for line in lines), attached

    async def commits_by_hand(self, repository: Git) -> set[str]:
        """The commits that were made here by anybody but the run and its actions."""
        with suppress(FileNotFoundError):  # A repository with a reftable has no such file.
            entries = os.fsdecode((self._admin / "logs/HEAD").read_bytes()).split("\n")
            if not any(_BY_HAND.match(entry.partition("\t")[2]) for entry in entries):
                return set()
        log = await self.git(repository).ask("log", "--walk-reflogs", "--format=%H %gs", "HEAD", "--") or ""
        # The oldest entry that names a commit comes last, and is the one that made it.
        made = dict(line.partition(" ")[::2] for line in log.split("\n"))
        return {commit for commit, how in made.items() if _BY_HAND.match(how)}

    async def catch_up(self, repository: Git, left: str, head: str, tip: str) -> None:
        """If the branch was moved from elsewhere, such as by a push, bring the files along."""
        git = self.git(repository)
        if head not in (left, tip):
            problem = (
                f"both {self.branch} and the worktree's HEAD have new commits; merge {head} into the branch"
            )
            raise git.failure("checkout", problem)
        if await git.ask("diff-index", "--cached", "--quiet", left) is not None:
            await git.attempt("update-index", "-q", "--refresh")
            await git("read-tree", "-m", "-u", left, tip)

    async def make(self, repository: Git, commit: str, spawned: int) -> None:
        """Make it afresh. It counts as there once the caller notes it as `made`."""
        await self.discard(repository)
        await self.note(spawned=spawned)
        await self.keep(repository, await repository.resolve(self.branch), commit)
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
            await repository("update-ref", f"{self._refs}/kept/{commit}", commit)

    async def keep_for_good(self, repository: Git, commit: str = "") -> None:
        """Keep a commit, or else its commits and files, even when the run is deleted."""
        message = "Set aside work that a person may have had a hand in"
        commit = commit or await self.snapshot(repository, message)
        await repository("update-ref", f"{self._refs}/aside/{commit}", commit)

    @contextmanager
    def spare_index(self) -> Iterator[dict[str, str]]:
        """The variables for a git that works on a copy of the index."""
        index = self._admin / "index.snapshot"
        for stale in (index, index.with_name(f"{index.name}.lock")):
            stale.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.copy2(self._admin / "index", index)
        try:
            yield {"GIT_INDEX_FILE": str(index)}
        finally:
            index.unlink(missing_ok=True)

    async def free_index(self) -> None:
        """A neighbouring region's git soon lets go of the index; one that a deadline killed never does."""
        lock = self._admin / "index.lock"
        await until(lambda: not lock.exists(), 5)
        lock.unlink(missing_ok=True)

    async def stage(self, git: Git, env: Mapping[str, str] = {}) -> None:
        """Put all that belongs on the branch in the index."""
        await staging.stage(git, env, self.memo.behind, sparse=self._sparse)
        if self.memo.off_branch:
            await staging.leave_out(git, self.memo.off_branch, "HEAD", env)

    async def tree(self, repository: Git) -> str:
        """The files as they are. The worktree and its index are not touched."""
        git = self.git(repository)
        with self.spare_index() as env:
            await self.stage(git, env)
            return await git("write-tree", env=env)

    async def snapshot(self, repository: Git, message: str) -> str:
        """A commit of `tree`, on no branch."""
        git, tree = self.git(repository), await self.tree(repository)
        commit = await git.commit_tree(tree, [await git("rev-parse", "HEAD"), *self.merging()], message)
        await self.keep(repository, commit)
        return commit

    async def detach(self, repository: Git) -> None:
        """Leave the branch for the user to check out. Its commits then outlast it, should it be deleted."""
        await self.keep(repository, tip := await repository("rev-parse", "--verify", self.branch))
        await self.note(detached=True)
        await self.stand_at(repository, tip)

    async def attach(self, repository: Git) -> None:
        """Undo `detach`, once a person's changes have been taken in."""
        await self.git(repository)("symbolic-ref", "HEAD", self.branch)
        await self.note(detached=False)

    async def stand_at(self, repository: Git, tip: str) -> None:
        """Point HEAD at the branch, or if the user has been given that, at its commit."""
        git = self.git(repository)
        if self.memo.detached:
            await git("update-ref", "--no-deref", "HEAD", tip)
        else:
            await git("symbolic-ref", "HEAD", self.branch)

    async def reset(self, repository: Git, commit: str, *, ignored_too: bool = False) -> None:
        """Move the branch and the files to a commit. What that drops stays reachable."""
        git = self.git(repository)
        await self.snapshot(repository, "Set aside what the run's history does not hold")
        await git("symbolic-ref", "HEAD", self.branch)
        await self.free_index()
        self._move_off_branch_files()
        await git("reset", "--quiet", "--hard", commit)
        # The snapshot lacks what was ignored until now, and `clean` would leave a nested repository behind.
        untracked = names_in(
            await git("ls-files", "-z", "--others", "--exclude-standard", "--", *staging.WORK)
        )
        self.move_away(self.path / name for name in untracked)
        await git("clean", "-fdqx" if ignored_too else "-fdq", "--exclude=.hyperchart")

    async def set_aside(self, repository: Git, base: str) -> None:
        """Keep all that `discard` would lose."""
        git = self.git(repository)
        await self.snapshot(repository, "Set aside what the run's history does not hold")
        self._move_off_branch_files()
        if self.memo.left_at and not self.memo.in_use:
            by_hand = await nested.ignored_files(git, self.memo.left_at)
            self.move_away((self.path / name for name in by_hand), BY_HAND)
        names = [*await nested.repositories(git), *await nested.ignored_files(git, self.memo.set_up_at)]
        paths = [self.path / name for name in names]
        if await nested.submodule_changes(git, base, self.memo.set_up_at):
            paths += [*(self.path / name for name in await staging.gitlinks(git)), self._admin / "modules"]
        self.move_away(sorted(paths))

    def _move_off_branch_files(self) -> None:
        """No snapshot has them."""
        self.move_away(file for name in self.memo.off_branch if (file := self.path / name).is_file())

    def move_away(self, paths: Iterable[Path], folder: str = "kept") -> None:
        """Move files and folders to where they stay until the run is deleted."""
        kept = self.path.with_name(folder) / f"{self.path.name}-{os.urandom(4).hex()}"
        for path in filter(os.path.lexists, paths):
            target = kept / (
                path.relative_to(self.path) if path.is_relative_to(self.path) else ".git/modules"
            )
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, target)

    async def update_unmanaged_files(self, repository: Git, base: str) -> None:
        """Follow a checkout or merge where git does not: outside a sparse checkout, and in submodules."""
        git, behind = self.git(repository), {}
        if self._sparse:
            await staging.widen(git, base)
        if (self.path / ".gitmodules").exists():
            for path, wanted in (await staging.gitlinks(git)).items():
                if (found := await staging.checked_out(git, path)) not in (None, wanted):
                    inside = git.inside(self.path / path)
                    if await inside.ask("checkout", "--quiet", "--detach", wanted) is None:
                        behind[path] = found
        if behind != self.memo.behind:
            await self.note(behind=behind)

    async def start_merge(self, repository: Git, other: str) -> tuple[str, ...]:
        """Merge a commit into the files without committing, and give the paths that conflict."""
        git = self.git(repository)
        # Git asks who is merging even when it makes no commit.
        status, output, complaint = await git.attempt("merge", "--no-commit", "--no-ff", other, env=COMMITTER)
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
