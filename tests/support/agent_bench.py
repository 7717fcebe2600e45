"""One agent state, performed in this process with a stand-in for the driver."""

import asyncio
from pathlib import Path
from typing import Any

from hyperchart._actions import agents, execute
from hyperchart._actions.workplace import Workplace
from hyperchart._chart.parse import parse
from hyperchart._journal.files import RunFiles
from hyperchart._machine.effects import Claim, Failure, Perform, Request
from hyperchart._machine.facts import Options, Usage
from hyperchart._program import Program
from hyperchart._settings import load_settings
from hyperchart._actions.agents.transcript import read_transcript


class Bench:
    def __init__(self, project: Path, settings: str = "") -> None:
        self.project = project
        self.usage: list[Usage] = []
        self.requests_allowed = 1000
        self.messages: list[str] = []
        self.files = RunFiles(project / ".hyperchart", "run")
        self.options = Options()
        (project / "agents").mkdir(parents=True, exist_ok=True)
        (project / "hyperchart.toml").write_text(settings)
        self.define()

    def define(self, frontmatter: str = "", prompt: str = "You are thorough.", **action: Any) -> None:
        (self.project / "agents/worker.md").write_text(f"---\n{frontmatter}\n---\n{prompt}\n")
        state = {"action": {"kind": "agent", "name": "worker", **action}, "transitions": {"DONE": "end"}}
        chart, faults = parse({"id": "c", "initial": "work", "states": {"work": state, "end": {"kind": "final"}}})
        assert chart is not None and not faults
        self.program = Program(chart)

    def configure(self, more: str) -> None:
        with (self.project / "hyperchart.toml").open("a") as file:
            file.write(f"\n{more}\n")

    def preflight(self) -> None:
        settings = load_settings(self.project)
        agents.preflight(self.program, agents.find_definitions(self.program, self.project, settings), self.options, settings)

    def perform(self, request: Request | None = None, **work: Any) -> Claim | Failure:
        return asyncio.run(self.performing(request, **work))

    async def performing(self, request: Request | None = None, **work: Any) -> Claim | Failure:
        settings = load_settings(self.project)
        place = Workplace(
            run_id="run",
            salt="salt",
            workdir=self.project,
            chart_dir=self.project,
            agents=agents.find_definitions(self.program, self.project, settings),
            options=self.options,
            settings=settings,
            files=self.files,
            channel=self,
        )
        fields = {"invocation": 1, "path": "work", "visit": 1, "attempt": 1, **work}
        request = request or Request(text="Count the sheep.")
        return await execute.perform(Perform(node=self.program.nodes["work"], request=request, **fields), place)

    def transcript(self, invocation: int = 1) -> list[dict[str, Any]]:
        return read_transcript(self.files.folder(invocation) / "transcript.jsonl")[0]

    def spent(self, invocation: int, usage: Usage) -> None:
        self.usage.append(usage)

    def may_spend(self) -> bool:
        return len(self.usage) < self.requests_allowed

    async def steering(self, invocation: int) -> str:
        while not self.messages:
            await asyncio.sleep(0.005)
        return self.messages.pop(0)

    def saved(self, file: str, saved_as: str) -> None:
        raise AssertionError("nothing is restored here")
