"""What a definition forbids is kept from its agent, or the run is refused."""

import json
import sys
from pathlib import Path

import pytest
from support.model_server import bash, call, finish, read, write

from hyperchart._machine import facts

SERVER = str(Path(__file__).with_name("notes_server.py"))
NOTES = f"[mcp.my-notes]\ncommand = {json.dumps(sys.executable)}\nargs = {json.dumps([SERVER])}"
ALL = "tools: Read, Grep, Write, Edit, Bash"
clients = pytest.mark.parametrize(
    "executor", ["builtin", *(pytest.param(name, marks=pytest.mark.slow) for name in ("claude", "pi"))]
)


@pytest.mark.parametrize(
    ("restriction", "left"),
    [
        ("disallowedTools: Bash", "read search write edit"),
        ("disallowed-tools: [shell, WRITE]", "read search edit"),
        ("disallowed_tools:\n  - run_command\nexcludeTools: Edit Write", "read search"),
        ("DisallowedTools: Bash(*), PowerShell, NotebookEdit, mcp__*", "read search write edit"),
        ("disallowedTools: Bash, Bash(rm:*), WebFetch(domain:example.com)", "read search write edit"),
        ("disallowedTools: '*'", ""),
        ("permissionMode: plan", "read search"),
        ("permission-mode: Plan", "read search"),
        ("readonly: true", "read search"),
        (
            "permissionMode: acceptEdits\ndisabled: false\nhooks:\n  PostToolUse: []",
            "read search write edit run",
        ),
    ],
)
def test_a_restriction_takes_tools_away_however_it_is_spelt(project, server, restriction, left):
    project.define(f"{ALL}\n{restriction}")
    server.script(finish("DONE"))
    assert project.go().error is None
    assert {name.partition("_")[0] for name in server.requests[0].tools} == {*left.split(), "finish"}


@clients
@pytest.mark.parametrize("restriction", ["disallowedTools: Bash, Write", "permissionMode: plan"])
def test_a_forbidden_tool_cannot_be_used_even_if_the_action_grants_it(project, server, restriction):
    project.define(restriction)
    project.chart(tools=["read", "write", "bash"])
    project.write("flock.txt", "three sheep")
    server.script(
        bash("touch ran") + write(project.root / "wrote", "x") + read(project.root / "flock.txt"),
        finish("DONE"),
    )
    assert project.go().error is None and "three sheep" in server.requests[1].latest
    assert not (Path("ran").exists() or Path("wrote").exists())


def test_an_actions_files_do_not_bring_a_forbidden_tool_back(project, server):
    project.define("tools: bash\ndisallowedTools: Write, Read")
    project.chart(artifacts={"tally": "tally.txt"})
    server.script(bash("echo 3 > tally.txt"), finish("DONE"))
    assert project.go().error is None and set(server.requests[0].tools) == {"run_command", "finish"}


@clients
def test_a_forbidden_tool_of_a_server_is_neither_offered_nor_run(project, server):
    project.configure(NOTES)
    project.define("mcp: my-notes\ndisallowedTools: mcp__my-notes__era*")

    def respond(request):
        if not (name := request.offered("look_up")):
            return read("nothing") if request.turn < 5 else finish("FAILED")
        return finish("DONE") if "_erase" in request.text else call(name.replace("look_up", "erase"), {})

    server.respond = respond
    assert project.go().error is None and "erased" not in server.requests[-1].text
    assert not server.requests[-1].offered("erase")


@pytest.mark.parametrize(
    "restriction",
    ["disallowedTools: mcp__my-notes", "disallowedTools: mcp__my-notes__*", "permissionMode: plan"],
)
def test_a_forbidden_server_is_not_started(project, server, restriction):
    project.configure('[mcp.my-notes]\ncommand = "false"')
    project.define(f"mcp: my-notes\n{restriction}")
    server.script(finish("DONE"))
    assert project.go().error is None


@pytest.mark.slow
@pytest.mark.parametrize("executor", ["claude"])
def test_claude_code_keeps_rules_for_a_part_of_a_tool(project, server):
    project.configure('[executors.claude]\npermission_mode = "bypassPermissions"')
    rules = "disallowedTools: shell(touch:*), Write(barn/**)\npermissionMode: default"
    project.define(f"tools: Bash, Write, Agent(Explore)\n{rules}")
    task = {"description": "Graze", "prompt": "Graze well.", "subagent_type": "general-purpose"}
    forbidden = bash("touch ran") + write(project.root / "barn/hay", "x") + call("Agent", task)
    server.script(forbidden + bash("mkdir pen") + write(project.root / "field/hay", "x"), finish("DONE"))
    assert project.go().error is None and "only these agents: Explore" in server.requests[1].latest
    assert [Path(name).exists() for name in ("ran", "barn", "pen", "field")] == [False, False, True, True]


@clients
def test_max_turns_bounds_an_attempt_across_a_pause(project, server):
    project.define("tools: bash\nmaxTurns: 3")
    server.respond = lambda request: bash(f"echo {request.turn}")
    run = project.go(max_tokens=1000)
    assert run.resume(max_tokens=10**6).error.code == "TURN_LIMIT" and len(server.requests) == 3


def test_a_finish_in_the_last_turn_counts(project, server):
    project.define("max_turns: 2")
    server.script(read("a"), finish("DONE"))
    assert project.go().status == "complete"


@pytest.mark.parametrize(
    ("frontmatter", "words"),
    [
        ("disallowedTools: Bash(rm:*)", "cannot forbid a part of a tool"),
        ("disallowedTools: Read(./private/**)", "cannot forbid a part of a tool"),
        ("disallowedTools: Bsah", "did you mean 'bash'"),
        ("disallowedTools: Bash(rm", "write a tool's name"),
        ("disallowedTools: {Bash: true}", "worker.md:3: 'disallowedTools' must be a list"),
        ("permissionMode: readonly", "worker.md:3: 'permissionMode' must be one of"),
        ("permissionMode: plan", "no tool to write the artifacts of 'work'"),
        ("maxTurns: few", "whole number from 1"),
        ("hooks:\n  PreToolUse:\n    - matcher: Bash", "a PreToolUse hook"),
        ("permission:\n  bash: deny", "'permission', a restriction"),
        ("isolation: worktree", "worktree: true"),
        ("executor: acp\ndisallowedTools: WebFetch", "disallowedTools cannot be kept"),
        ("executor: acp\npermissionMode: plan", "permissionMode: plan cannot be kept"),
        ("executor: acp\nmaxTurns: 5", "maxTurns cannot be kept"),
    ],
)
def test_a_restriction_that_cannot_be_kept_is_refused_before_the_run(project, frontmatter, words):
    project.define(f"{ALL}\n{frontmatter}")
    project.chart(artifacts={"tally": "tally.txt"})
    assert words in project.refused().message


def test_a_new_restriction_holds_from_a_resume_and_makes_no_finished_work_stale(project, server):
    again = {"action": {"kind": "agent", "name": "worker"}, "transitions": {"DONE": "end"}}
    project.chart({"transitions": {"DONE": "again"}}, {"again": again})
    project.define("tools: bash")
    server.script(finish("DONE"))
    run = project.go(max_tokens=1)
    project.define("tools: bash\ndisallowedTools: Bash")
    assert run.resume(max_tokens=9000).status == "complete" and len(project.journal(facts.Invoked)) == 2
    assert [bool(request.offered("bash")) for request in server.requests] == [True, False]
