"""The real Claude Code and the real Pi, each told what to do by the loopback model."""

import json
import re
import subprocess
import sys
import time
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.agent_clients import set_up
from support.cli import TIMEOUT_S, Project
from support.hosting import chart, gate
from support.manual import ROOT
from support.model_server import ModelServer, bash, call, say

from hyperchart._mcp.install import PLUGIN

CLAUDE = Path(find_spec("claude_agent_sdk").origin).parent / "_bundled/claude"
SKILL_IS_OFFERED = "Write, check, simulate and run Hyperchart charts"


def model(request):
    """Runs the chart, and passes on the answer that the person's message gave beforehand."""
    tool = "hyperchart__{}".format
    if not request.offered(tool("run")):
        # On a busy machine, a host begins before its servers have connected.
        time.sleep(0.5)
        return bash(f"echo {request.turn}") if request.turn < 100 else say("There are no tools.")
    made = sum(role == "assistant" and "hyperchart__" in text for role, text in request.messages)
    if made == 0:
        return call(tool("run"), {"file": "c.json", "run_id": "r"})
    if made == 2:
        seq_id = int(re.search(r'"seq_id": ?(\d+)', request.latest)[1])
        return call(tool("respond"), {"run": "r", "seq_id": seq_id, "event": "SHIP"})
    return call(tool("wait"), {"run": "r"}) if made < 4 else say("Shipped.")


@pytest.fixture
def server():
    with ModelServer(model) as server:
        yield server


def project_for(host, tmp_path, server):
    env, _ = set_up(host, tmp_path / "user", server)
    quiet = {
        "PI_OFFLINE": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "ENABLE_TOOL_SEARCH": "false",
    }
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    project = Project(tmp_path, **env, **quiet)
    project.write("c.json", chart(approve=gate()))
    return project


def host(project, *command):
    done = subprocess.run(
        command,
        env=project.env,
        cwd=project.root,
        input="",
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_shipped(project, server, said):
    assert "Shipped." in said
    assert SKILL_IS_OFFERED in server.requests[0].system + server.requests[0].text
    assert project.json("status", "r")["status"] == "complete"


@pytest.mark.slow
def test_claude_code_validates_installs_and_uses_the_plugin(tmp_path, server):
    project = project_for("claude", tmp_path, server)
    for folder in (PLUGIN, ROOT):
        host(project, CLAUDE, "plugin", "validate", "--strict", folder)
    host(project, CLAUDE, "plugin", "marketplace", "add", ROOT)
    host(project, CLAUDE, "plugin", "install", "hyperchart@hyperchart")
    said = host(
        project, CLAUDE, "-p", "Run it and ship.", "--allowedTools", "mcp__plugin_hyperchart_hyperchart"
    )
    assert_shipped(project, server, said)
    assert re.search(r'"form": ?"cancel"', server.requests[-1].text), "headless, it dismisses the form"


def test_claude_code_uses_what_install_set_up(tmp_path, server):
    project = project_for("claude", tmp_path, server)
    project.run("install", "claude")
    said = host(project, CLAUDE, "-p", "Run it and ship.", "--allowedTools", "mcp__hyperchart")
    assert_shipped(project, server, said)


@pytest.mark.slow
def test_pi_uses_what_install_set_up(tmp_path, server):
    project = project_for("pi", tmp_path, server)
    project.run("install", "pi")
    assert_shipped(
        project, server, host(project, "pi", "--model", "loopback/scripted", "-p", "Run it and ship.")
    )


def test_the_plugin_has_the_version_of_the_package():
    assert json.loads((PLUGIN / ".claude-plugin/plugin.json").read_text())["version"] == version("hyperchart")
