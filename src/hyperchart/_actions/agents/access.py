"""Which files an agent's file tools may touch. A shell command is not bound by any of this."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

from hyperchart._machine.effects import Request

READING = frozenset({"read", "ls", "find", "grep"})
ENV_FILES = (".env", ".env.*", "*.env", ".envrc")
ENV_TEMPLATES = (".env.example", ".env.sample", ".env.template", ".env.dist")
"""These list the variables for others to fill in."""
_LINKS = 40


def is_env_name(name: str) -> bool:
    name = name.lower()
    return name not in ENV_TEMPLATES and any(fnmatchcase(name, pattern) for pattern in ENV_FILES)


class Access:
    """An agent may read its `reads` and write its artifacts. A granted tool adds the working directory."""

    def __init__(
        self,
        granted: frozenset[str],
        request: Request,
        workdir: Path,
        home: Path,
        withheld: frozenset[str] = frozenset(),
    ) -> None:
        self._granted = granted
        self._withheld = withheld
        self._workdir = Path(os.path.realpath(workdir))
        self._home = home
        self._writes = {self.locate(path) for path in request.artifacts.values()}
        self.named = {self.locate(file.path) for file in request.reads if not file.select}
        """The files and folders in `reads`."""
        self.env_files = [self.locate(file.path) for file in request.reads if self._is_env_file(file.path)]
        """Those of them that are `.env` files."""
        self._reads = self.named | self._writes
        self.tools = (
            granted.union(
                ["read"] * bool(self._reads),
                ["ls"] * any(map(os.path.isdir, self._reads)),
                ["write"] * bool(self._writes),
            )
            - withheld
        )
        """The tools to offer."""

    @property
    def inner_home(self) -> Path | None:
        """Hyperchart's home from the working directory, if it lies there. A search must pass over it."""
        return self._home.relative_to(self._workdir) if self._workdir in self._home.parents else None

    def locate(self, path: str) -> Path:
        """Where a path leads once links are followed."""
        return Path(os.path.realpath(self._workdir / path.replace("\0", "\ufffd")))

    def declares(self, tool: str, path: str) -> bool:
        target = self.locate(path)
        if tool in READING:
            return not self._reads.isdisjoint((target, *target.parents))
        return target in self._writes

    def is_closed_env_file(self, path: str) -> bool:
        return self._is_env_file(path) and self.locate(path) not in self.named

    def _is_env_file(self, path: str) -> bool:
        """By its own name, or that of a link on the way to it."""
        target = self.locate(path)
        if os.path.isdir(target):
            return False
        step = self._workdir / path.replace("\0", "\ufffd")
        for _ in range(_LINKS):
            if is_env_name(step.name):
                return True
            if not os.path.islink(step):
                break
            step = step.parent / os.readlink(step)
        return is_env_name(target.name)

    def refusal(self, tool: str, path: str) -> str | None:
        """Why this file tool may not be used on this path, or None if it may."""
        if tool in self._withheld:
            return f"{path} is refused: you may not use {tool}"
        # An edit shows the text around it, and whether it matches tells what the file holds.
        if tool in ("read", "grep", "edit") and self.is_closed_env_file(path):
            return f"{path} is refused: it may hold secrets, and your task does not list it"
        if self.declares(tool, path):
            return None
        if tool not in self._granted:
            allowed = (
                "read only the files that your task lists"
                if tool in READING
                else "write only your task's files"
            )
            return f"{path} is refused: you may {allowed}"
        target = self.locate(path)
        if not target.is_relative_to(self._workdir):
            return f"{path} is refused: it is outside the working directory {self._workdir}"
        # A worktree lies inside the home, and is then the agent's own.
        if target.is_relative_to(self._home) and not self._workdir.is_relative_to(self._home):
            return f"{path} is refused: it belongs to Hyperchart's own records"
        if tool not in READING and ".git" in map(str.lower, target.relative_to(self._workdir).parts):
            return f"{path} is refused: git's own files may not be written"
        return None
