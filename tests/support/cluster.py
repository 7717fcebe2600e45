"""A project on Postgres and S3, with workers that each have a home and a project folder of their own."""

import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from support.cli import TIMEOUT_S, Project, eventually
from support.services import S3, Postgres, Temporal, shared

from hyperchart._journal.postgres.store import PostgresStore
from hyperchart._machine import facts


def script(text: str, **action: Any) -> dict[str, Any]:
    return {"kind": "script", "command": "sh", "args": ["-c", text], **action}


def chain(*steps: dict[str, Any], **chart: Any) -> dict[str, Any]:
    """States named s0, s1 and so on, which each lead to the next on DONE."""
    names = [*(f"s{index}" for index in range(len(steps))), "end"]
    states = {
        name: {"transitions": {"DONE": after}, **step}
        for name, after, step in zip(names, names[1:], steps, strict=False)
    }
    return {"id": "c", "initial": "s0", "states": {**states, "end": {"kind": "final"}}, **chart}


def fan(size: int, step: dict[str, Any], **more: Any) -> dict[str, Any]:
    """A map state whose instances run `step` as `work`."""
    states = {"work": {"transitions": {"DONE": "ok"}, **step}, "ok": {"kind": "final"}}
    return {
        "kind": "map",
        "over": list(range(size)),
        "initial": "work",
        "states": states,
        "transitions": {},
        **more,
    }


class Worker:
    def __init__(self, project: Project, process: subprocess.Popen[str], log: Path) -> None:
        self.project, self.process, self._log = project, process, log

    @property
    def said(self) -> str:
        return self._log.read_text()

    def wait_to_say(self, text: str) -> None:
        eventually(lambda: text in self.said or self.process.poll() is not None, f"a worker to say {text!r}")
        assert text in self.said, self.said

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def end(self) -> None:
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(TIMEOUT_S) == 0, self.said


@contextmanager
def working(project: Project, *options: object) -> Iterator[Worker]:
    """A worker in that project. It may not be ready yet."""
    log = project.root.parent / f"worker-{len(list(project.root.parent.glob('worker-*')))}.log"
    with log.open("w") as file, project.start("worker", *options, stdout=file, stderr=file) as process:
        try:
            yield Worker(project, process, log)
        finally:
            print(f"{log}:\n{log.read_text()}")
    assert "Traceback" not in log.read_text()


class Cluster(Project, ExitStack):
    """Scripts and functions find `$NOTES`, a folder for all, and `$WORKER`, their worker's name."""

    def __init__(
        self, scratch: Path, postgres: Postgres | None = None, temporal: Temporal | None = None
    ) -> None:
        self.postgres, self.temporal = postgres or shared(Postgres), temporal or shared(Temporal)
        self.notes = scratch / "notes"
        self.notes.mkdir()
        self._scratch = scratch
        self.variables = {
            "HYPERCHART_STORE": self.postgres.new_address(),
            "HYPERCHART_BLOBS": shared(S3).new_address(),
            "NOTES": str(self.notes),
            **shared(S3).environment,
        }
        Project.__init__(self, scratch, **self.variables)
        ExitStack.__init__(self)
        self.there = ("--temporal", self.temporal.address)
        self.store = PostgresStore(self.variables["HYPERCHART_STORE"])
        self.callback(self.store.close)

    def machine(self, name: str) -> Project:
        """Another machine's copy of the project."""
        (scratch := self._scratch / name).mkdir(exist_ok=True)
        other = Project(scratch, **self.variables, WORKER=name, TMPDIR=str(scratch))
        if not any(other.root.iterdir()):
            shutil.copytree(self.root, other.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
        return other

    def worker(self, name: str, *options: object, ready: bool = True) -> Worker:
        """The one named `home` is on the machine where runs start."""
        host = () if name == "home" else ("--host", name)
        worker = self.enter_context(working(self.machine(name), *self.there, *host, *options))
        if ready:
            worker.wait_to_say("worker ready")
        return worker

    def submit(self, chart: str = "c.json") -> None:
        assert self.json("run", chart, "--run-id", "r", "--detach", *self.there)["status"] == "running"

    def journal(self, *kinds: type[facts.Fact], run: str = "r") -> list[Any]:
        return list(self.store.read(run, kinds=kinds))

    def wait_until(self, status: str, run: str = "r") -> Any:
        """The summary that the run is parked with. Unlike `status`, looking starts no process."""

        def look() -> Any:
            summary = self.store.record(run).summary
            if summary and summary["status"] not in (status, "running", "waiting"):
                raise AssertionError(summary)
            return summary if summary and summary["status"] == status else None

        return eventually(look, f"'{run}' to be {status}")

    def wait_for_obstacle(self, code: str) -> str:
        def look() -> str | None:
            error = self.json("status", "r")["error"]
            return error["message"] if error and error["code"] == code else None

        return eventually(look, f"status to say {code}")

    def noted(self, name: str) -> list[str]:
        return (self.notes / name).read_text().splitlines() if (self.notes / name).exists() else []

    def jobs(self) -> list[tuple[Any, ...]]:
        query = (
            "SELECT invocation, queue, host, worker, declined, outcome FROM hyperchart_jobs ORDER BY place"
        )
        return self.postgres.execute(query, self.variables["HYPERCHART_STORE"])
