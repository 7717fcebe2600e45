"""Runs one action or guard with real processes, files and threads, but no machine or journal."""

import asyncio
import fcntl
import io
import textwrap
import time
from pathlib import Path

from msgspec import UNSET

from hyperchart._actions import execute
from hyperchart._actions.context import ActionContext
from hyperchart._chart.parse import parse
from hyperchart._journal import RunFiles, open_store
from hyperchart._machine.effects import ActionResult, Perform, Request, Validate
from hyperchart._machine.facts import ArtifactRef, RunOptions
from hyperchart._program import Program
from hyperchart._settings import Settings


def shell(text, **fields):
    return {"kind": "script", "command": "sh", "args": ["-c", text], **fields}


def is_locked(file):
    with open(file, "ab") as held:
        try:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


async def appears(file):
    deadline = time.monotonic() + 60
    while not file.exists():
        assert time.monotonic() < deadline, f"{file} never appeared"
        await asyncio.sleep(0.005)


class Bench:
    def __init__(self, root: Path):
        self.workdir, self.chart_dir = root.resolve() / "work dir é", root.resolve() / "chart"
        self.workdir.mkdir(exist_ok=True)
        self.chart_dir.mkdir(exist_ok=True)
        self.files = RunFiles(root / "home", "runs/bench")
        self.saved_files = []
        self.context = ActionContext(
            run_id="bench",
            salt="salt",
            workdir=self.workdir,
            chart_dir=self.chart_dir,
            agents={},
            options=RunOptions(),
            settings=Settings(project=root, home=root / "home"),
            locks=open_store(Settings(project=root, home=root / "store")).path_locks(""),
            files=self.files,
            channel=self,
        )

    def saved(self, file, saved_as):
        self.saved_files.append((file, Path(saved_as)))

    def code(self, source, name="subject", kind="function", **fields):
        (self.chart_dir / "steps.py").write_text(textwrap.dedent(source))
        return {"kind": kind, "module": "./steps.py", "name": name, **fields}

    def pin(self, path, content, executable=False):
        sha256, size = self.files.put(io.BytesIO(content))
        return ArtifactRef(path=path, sha256=sha256, size=size, executable=executable)

    def program(self, action, events=("DONE",), **fields):
        state = {"action": action, "transitions": dict.fromkeys(events, "end"), **fields}
        chart, faults = parse(
            {"id": "c", "initial": "step", "states": {"step": state, "end": {"kind": "final"}}}
        )
        assert not faults
        return Program(chart)

    def work(self, action, events=("DONE",), *, invocation=2, attempt=1, reason=None, again=False, **request):
        return Perform(
            invocation=invocation,
            path="step",
            node=self.program(action, events).nodes["step"],
            request=Request(artifacts=_paths(action), **request),
            visit=1,
            attempt=attempt,
            reason=reason,
            again=again,
        )

    def start(self, work):
        return asyncio.create_task(execute.perform(work, self.context))

    def perform(self, action, events=("DONE",), **fields):
        return asyncio.run(execute.perform(self.work(action, events, **fields), self.context))

    def validate(self, guard, output=UNSET, claimed=None, **request):
        work = Validate(
            invocation=2,
            path="step",
            node=self.program(shell("true"), validate=guard).nodes["step"],
            request=Request(artifacts=_paths(guard), **request),
            visit=1,
            attempt=1,
            claim=ActionResult("DONE", output, claimed or {}),
        )
        return asyncio.run(execute.validate(work, self.context))

    def read(self, name):
        return (self.workdir / name).read_text()


def _paths(action):
    declared = action.get("artifacts", {})
    return {name: each if isinstance(each, str) else each["path"] for name, each in declared.items()}
