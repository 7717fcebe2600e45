"""The real `hyperchart` command, run in a scratch project.

project = Project(tmp_path)
project.write("c.json", document)
assert project.json("run", "c.json", status=3)["gates"]
with project.start("resume", "last", "--wait") as driver:
    ...
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from textwrap import dedent
from typing import Any, TypeVar

T = TypeVar("T")

COMMAND = (sys.executable, "-P", "-m", "hyperchart")
TIMEOUT_S = 120


class Project:
    def __init__(self, scratch: Path, **variables: str) -> None:
        """The project is `scratch/project`. It inherits no settings and no keys; `variables` adds some."""
        self.root = scratch.resolve() / "project"
        self.home = self.root / ".hyperchart"
        self.root.mkdir(parents=True, exist_ok=True)
        (user := scratch / "user").mkdir(exist_ok=True)
        self.env = {
            "PATH": os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"])),
            "HOME": str(user),
            "HYPERCHART_HOME": str(self.home),
            "LANG": "C.UTF-8",
            **variables,
        }

    def write(self, name: str, content: Any) -> Path:
        """Text is dedented; anything else is written as JSON."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = dedent(content).lstrip("\n") if isinstance(content, str) else json.dumps(content, indent=1)
        path.write_text(text, encoding="utf-8")
        return path

    def read(self, name: str) -> str:
        return (self.root / name).read_text(encoding="utf-8")

    def run(
        self,
        *args: object,
        status: int | None = 0,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        timeout_s: float = TIMEOUT_S,
    ) -> subprocess.CompletedProcess[str]:
        """Run to the end, and require that exit status unless it is None."""
        with self.start(*args, env=env, cwd=cwd) as process:
            stdout, stderr = process.communicate(timeout=timeout_s)
        assert status in (None, process.returncode), f"{args} gave {process.returncode}:\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def json(self, *args: object, **how: Any) -> Any:
        """Like `run` with `--json`; all of stdout must be one JSON value."""
        return json.loads(self.run(*args, "--json", **how).stdout)

    def refusal(self, *args: object, **how: Any) -> dict[str, str]:
        """The `code` and `message` of a command that must be refused."""
        return self.json(*args, status=2, **how)["error"]

    def facts(self, run: str = "last", *flags: str) -> list[dict[str, Any]]:
        return self.json("log", run, *flags)["facts"]

    @contextmanager
    def start(
        self, *args: object, env: Mapping[str, str] | None = None, cwd: Path | None = None, **streams: Any
    ) -> Iterator[subprocess.Popen[str]]:
        """Run in the background, in a session of its own. It is killed if it outlives the block."""
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            **streams,
        }
        with subprocess.Popen(
            [*COMMAND, *map(str, args)],
            cwd=cwd or self.root,
            env={**self.env, **(env or {})},
            encoding="utf-8",
            start_new_session=True,
            **streams,
        ) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)

    def wait_for_status(self, status: str, run: str = "last") -> Any:
        """The run, once it exists and has that status."""

        def look() -> Any:
            found = self.json("status", run, status=None)
            return found if found.get("status") == status else None

        return eventually(look, f"'{run}' to be {status}")

    def wait_for_file(self, name: str) -> None:
        eventually((self.root / name).exists, name)


def eventually(look: Callable[[], T | None], what: str = "the condition") -> T:
    deadline = time.monotonic() + TIMEOUT_S
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.03)
    return found
