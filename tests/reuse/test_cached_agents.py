"""Agents with `cache`, against the loopback model server."""

import pytest
from support.agent_project import AgentProject
from support.model_server import KEY, ModelServer, finish, write

import hyperchart as hc
from hyperchart._service.queries import check
from hyperchart._settings import load_settings

CACHED = {"cache": True}
PRICES = '[prices."openai-chat:one"]\ninput = 1\noutput = 10\n'


@pytest.fixture
def project(tmp_path, monkeypatch):
    with ModelServer(lambda request: finish("DONE")) as server:
        project = AgentProject(tmp_path, server)
        project.adopt(monkeypatch)
        project.chart(CACHED)
        yield project


def requests(project, **how):
    before = len(project.server.requests)
    project.last = hc.run("chart.json", **how)
    assert project.last.status == "complete", project.last.error
    return len(project.server.requests) - before


def test_a_hit_spends_nothing_and_says_what_all_the_attempts_had_cost(project):
    def respond(request):
        return write("a.txt", "x" * (request.turn + 1)) if request.turn % 2 == 0 else finish("DONE")

    project.server.respond = respond
    project.configure(PRICES)
    guard = {"kind": "script", "command": "grep", "args": ["xxx", "a.txt"]}
    project.chart(CACHED | {"validate": guard}, artifacts={"a": "a.txt"}, model="openai-chat:one")
    assert requests(project) == 4
    paid = project.last.usage.cost_usd
    (project.root / "a.txt").unlink()
    assert requests(project, max_cost=paid / 10) == 0 and project.read("a.txt") == "xxx"
    assert project.last.cache.saved_usd == pytest.approx(paid) and project.last.usage.input_tokens == 0
    assert not project.holders(KEY)


def test_the_agent_counts_as_it_is_resolved(project):
    project.write("in.txt", "one")
    project.chart(CACHED, reads=["in.txt"])
    assert (requests(project), requests(project)) == (1, 0)
    for change in (
        lambda: project.write("in.txt", "three"),
        lambda: project.define(prompt="You are brief."),
        lambda: project.define("tools: grep"),
        lambda: project.write("AGENTS.md", "Count twice."),
        lambda: project.define("tools: grep\nthinking: high"),
        lambda: (
            project.define("role: judge") or project.configure('[roles.judge]\nmodel = "openai-chat:one"')
        ),
        lambda: project.configure('[roles.judge]\nmodel = "openai-chat:two"'),
    ):
        change()
        assert (requests(project), requests(project)) == (1, 0)
    project.define(name="renamed")
    project.chart(CACHED, reads=["in.txt"], name="renamed")
    assert requests(project) == 0
    assert requests(project, model="openai-chat:three") == 1


@pytest.mark.parametrize(("edited", "again"), [(False, 0), (True, 2)])
def test_a_conversation_that_was_put_down_is_stored_unless_its_files_changed(project, edited, again):
    project.server.respond = lambda request: finish("DONE") if request.turn else write("a.txt", "x")
    project.write("in.txt", "one")
    project.chart(CACHED, reads=["in.txt"], artifacts={"a": "a.txt"})
    stopped = hc.run("chart.json", max_tokens=1)
    assert stopped.status == "stopped"
    if edited:
        project.write("in.txt", "three")
    assert stopped.resume(max_tokens=10**6, keep_stale=True).status == "complete"
    assert requests(project) == again


def test_an_agent_that_was_steered_is_not_stored(project):
    def respond(request):
        if len(project.server.requests) == 1:
            hc.open_run("r").steer("work", "Count goats instead.")
        return finish("DONE") if "goats" in request.text or project.last else write("a.txt", "x")

    project.server.respond, project.last = respond, None
    assert requests(project, run_id="r") and requests(project)


@pytest.mark.parametrize(
    ("state", "action", "definition", "code"),
    [
        ({"on_reenter": {"kind": "resume", "message": "Again."}}, {}, "", "INVALID_CACHE"),
        ({}, {"tools": ["write"]}, "", "INVALID_CACHE"),
        ({}, {}, "tools: Read, Bash(git add:*)", "INVALID_CACHE"),
        ({}, {}, "tools: Read, PowerShell", "INVALID_CACHE"),
        ({}, {}, "tools: Read, Edit\ndisallowedTools: Edit", None),
        ({}, {"tools": ["grep"]}, "tools: bash", None),
        ({"cache": "yes"}, {}, "", "INVALID_CACHE"),
        ({"cache": {"ttl_ms": 0}}, {}, "", "INVALID_CACHE"),
        ({"action": {"kind": "user", "prompt": "?"}}, {}, "", "INVALID_FIELD"),
    ],
)
def test_check_refuses_what_a_hit_could_not_stand_in_for(project, state, action, definition, code):
    project.define(definition)
    project.chart(CACHED | state, **action)
    errors = [each for each in check("chart.json", load_settings()) if each.severity == "error"]
    assert [each.code for each in errors] == [code] * bool(code)
    if code:
        assert errors[0].line and project.refused()


@pytest.mark.parametrize("worktree", [False, True])
def test_check_refuses_the_cache_in_a_map_with_worktrees(project, worktree):
    work = {"action": {"kind": "script", "command": "true"}, "transitions": {"DONE": "ok"}} | CACHED
    each = {"kind": "map", "over": [1], "initial": "work", "on_done": "end", "worktree": worktree}
    states = {"each": each | {"states": {"work": work, "ok": {"kind": "final"}}}, "end": {"kind": "final"}}
    project.write("chart.json", {"id": "c", "initial": "each", "states": states})
    errors = [each for each in check("chart.json", load_settings()) if each.severity == "error"]
    assert [(each.code, each.path) for each in errors] == [("INVALID_CACHE", "each.work")] * worktree
