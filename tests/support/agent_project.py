"""A scratch project whose agents talk to the loopback model server, through a real client."""

import os
from pathlib import Path
from typing import Any

import psutil
import pytest
from support.agent_clients import set_up
from support.cli import Project
from support.model_server import ModelServer

import hyperchart as hc
from hyperchart._actions.agents.transcript import FILE_NAME, read_transcript
from hyperchart._runtime.engine import Engine
from hyperchart._settings import load_settings

COUNT = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}


class AgentProject(Project):
    def __init__(self, scratch: Path, server: ModelServer, executor: str = "builtin") -> None:
        super().__init__(scratch)
        self.server, self.executor = server, executor
        self.user = Path(self.env["HOME"])
        env, self._settings = set_up(executor, self.user, server)
        self.env |= env
        self.configure("")
        self.define()
        self.chart()

    def adopt(self, monkeypatch: pytest.MonkeyPatch) -> None:
        """Give this process the project's folder and environment, and no other, so that `go` works."""
        for name in set(os.environ) - {"PYTEST_CURRENT_TEST"}:
            monkeypatch.delenv(name)
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(self.root)

    def configure(self, tables: str) -> None:
        self.write("hyperchart.toml", f"{self._settings}\n{tables}\n")

    def define(self, frontmatter: str = "", prompt: str = "You are thorough.", name: str = "worker") -> None:
        self.write(f"agents/{name}.md", f"---\n{frontmatter}\n---\n{prompt}\n")

    def chart(self, state: Any = None, states: Any = None, **action: Any) -> None:
        """One agent, `work`, with more fields for its state, and more states."""
        work = {
            "action": {"kind": "agent", "name": "worker", "task": "Count the sheep.", **action},
            "transitions": {"DONE": "end"},
            **(state or {}),
        }
        states = {"work": work, **(states or {}), "end": {"kind": "final"}}
        output = {"output": "${{ result('work') }}"} if "reply" in action else {}
        self.write("chart.json", {"id": "c", "initial": "work", "states": states, **output})

    def go(self, **how: Any) -> hc.Run[Any]:
        """Run the chart in this process, as `r`."""
        return hc.run("chart.json", run_id="r", **how)

    def refused(self, **how: Any) -> hc.HyperchartError:
        with pytest.raises(hc.HyperchartError) as raised:
            self.go(**how)
        assert not self.server.requests
        return raised.value

    def journal(self, kind: type) -> list[Any]:
        with Engine(load_settings(self.root)) as engine:
            return [fact for fact in engine.store.read("r") if isinstance(fact, kind)]

    def transcript(self) -> list[dict[str, Any]]:
        """Of every invocation, in order."""
        entries = (entry for file in self.home.rglob(FILE_NAME) for entry in read_transcript(file)[0])
        return sorted(entries, key=lambda entry: entry["at"])

    def holders(self, text: str) -> list[Path]:
        """The stored files that hold this text."""
        return [
            file for file in self.home.rglob("*") if file.is_file() and text.encode() in file.read_bytes()
        ]

    def processes(self) -> list[list[str]]:
        """The command line of each live process that works in the project, but this one."""
        return [
            process.info["cmdline"]
            for process in psutil.process_iter(["cwd", "cmdline"])
            if process.info["cwd"] == str(self.root) and process.pid != os.getpid()
        ]
