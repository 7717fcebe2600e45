"""Which files an agent's file tools may touch. A shell command is not bound by any of this."""

import os
from pathlib import Path

from hyperchart._machine.effects import Request

READING = frozenset({"read", "ls", "find", "grep"})


class Access:
    """An agent may read its `reads` and write its artifacts. A granted tool adds the working directory."""

    def __init__(self, granted: frozenset[str], request: Request, workdir: Path, home: Path) -> None:
        self._granted = granted
        self._workdir = Path(os.path.realpath(workdir))
        self._home = home
        self._writes = {self.locate(path) for path in request.artifacts.values()}
        self._reads = {self.locate(file.path) for file in request.reads if not file.select} | self._writes
        self.tools = granted.union(
            ["read"] * bool(self._reads),
            ["ls"] * any(map(os.path.isdir, self._reads)),
            ["write"] * bool(self._writes),
        )
        """The tools to offer."""

    def locate(self, path: str) -> Path:
        """Where a path leads once links are followed."""
        return Path(os.path.realpath(self._workdir / path.replace("\0", "\ufffd")))

    def declares(self, tool: str, path: str) -> bool:
        target = self.locate(path)
        if tool in READING:
            return not self._reads.isdisjoint((target, *target.parents))
        return target in self._writes

    def refusal(self, tool: str, path: str) -> str | None:
        """Why this file tool may not be used on this path, or None if it may."""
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
