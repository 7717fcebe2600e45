"""The default executor, and the rules that are the same for all, through a real provider's library."""

import json
import sys
import time
from pathlib import Path

import pytest
from support.action_bench import shell
from support.agent_clients import REQUEST_USD
from support.agent_project import COUNT
from support.cli import eventually
from support.model_server import KEY, bash, call, error, finish, read, say, write

import hyperchart as hc
from hyperchart._actions.agents.models import THINKING
from hyperchart._machine import facts

MODELS = ("openai-chat:scripted", "openai:gpt-6.1-sol", "anthropic:claude-sonnet-4-6")
QUICK = {"backoff": {"attempts": 3, "initial_ms": 1, "max_ms": 1}}
JSON_MODE = '[executors.builtin]\nfinish = "json"'


@pytest.mark.parametrize("model", MODELS)
def test_each_protocol_carries_tools_errors_and_a_continued_conversation(project, server, model):
    project.define("tools: write\nthinking: low")
    project.chart({"validate": shell("test -f second"), **QUICK}, reply=COUNT)
    errors = [error(529, "Overloaded")]
    steps = [finish("DONE", {"count": 1}), write("second", "é\n"), finish("DONE", {"count": 2})]
    server.respond = lambda request: errors.pop() if errors else steps[request.turn]
    run = project.go(model=model, max_cost=1)
    assert (run.error, run.output, project.read("second")) == (None, {"count": 2}, "é\n")
    assert len(server.requests) == 4 and len(project.journal(facts.RetryScheduled)) == 1
    assert run.usage.input_tokens == 3000 and run.usage.cost_usd > 0
    assert server.requests[0].tools["finish"]["properties"]["output"] == COUNT


def test_a_model_that_cannot_think_and_call_tools_over_one_api_is_sent_to_the_other(project):
    project.define("thinking: low")
    assert "use 'openai:gpt-6.1-sol'" in project.refused(model="openai-chat:gpt-6.1-sol").message


@pytest.mark.parametrize("model", MODELS)
def test_each_level_of_thinking_can_be_sent_and_an_empty_reply_is_survived(project, server, model):
    for level in THINKING:
        replies = iter([say(""), finish("DONE")])
        server.respond = lambda request, replies=replies: next(replies)
        project.define(f"thinking: {level}")
        assert hc.run("chart.json", model=model).error is None
    assert all(text for request in server.requests for _, text in request.messages)
    assert model == MODELS[0] or server.requests[0].body != server.requests[-2].body


def test_an_agent_without_grants_or_files_has_only_finish(project, server):
    server.script(bash("touch here"), finish("DONE"))
    project.write("AGENTS.md", "Not for this agent.")
    assert project.go().status == "complete"
    assert list(server.requests[0].tools) == ["finish"] and server.requests[0].system == "You are thorough."
    assert "There is no tool" in server.requests[1].latest and not Path("here").exists()


def test_file_tools_stay_inside_the_working_directory_and_off_the_records(project, server, tmp_path):
    (tmp_path / "private").write_text("a diary")
    Path("link").symlink_to(tmp_path)
    project.write("src/a.py", "needle = 1\n")
    project.define("tools: Read, Write, Edit, Grep, Glob, LS")
    refused = [read("../private"), read("link/private"), read(tmp_path / "private"), write("link/new", "x")]
    refused += [
        write(".git/config", "x"),
        write(".hyperchart/x", "x"),
    ]
    refused += [
        call("read_file", {"file": 1}),
        call("read_file", "{"),
        call("search_files", {"pattern": "("}),
    ]
    allowed = [
        call("search_files", {"pattern": "needle|diary"}),
        call("find_files", {"pattern": "**/*"}),
        call("list_directory", {}),
        call("edit_file", {"path": "src/a.py", "old_text": "1", "new_text": "2"}),
        write("new/b.py", ""),
    ]
    odd = (
        read("absent")
        + read("a\0b")
        + read("\ud800")
        + read("src")
        + write("src", "x")
        + write("c", "\ud800")
    )
    server.script(sum(refused, say("")), odd, sum(allowed, say("")), finish("DONE"))
    assert project.go().error is None
    failed = [entry["failed"] for entry in project.transcript() if entry["type"] == "tool_result"]
    assert all(failed[: len(refused)]) and not any(failed[-len(allowed) :])
    found = server.requests[-1].latest
    assert "needle = 1" in found and ".hyperchart" not in found and "a diary" not in server.requests[-1].text
    assert project.read("src/a.py") == "needle = 2\n" and not (tmp_path / "new").exists()


def test_the_shell_has_no_keys_and_neither_hangs_nor_floods(project, server):
    project.define("tools: bash")
    server.script(
        bash("env; cat; sleep 600 &"),
        call("bash", {"command": "sleep 600", "timeout_seconds": 0.1}),
        bash(r"yes | head -c 5000000; printf '\377\0end'; exit 3"),
        finish("DONE"),
    )
    assert project.go().error is None
    _, env, slept, flood = (request.latest for request in server.requests)
    assert "LANG=" in env and "API_KEY" not in env and "killed after" in slept
    assert len(flood) < 60_000 and flood.endswith("end\n[exit status 3]") and project.processes() == []


@pytest.mark.slow
def test_a_command_that_is_ended_while_its_sandbox_is_set_up_leaves_nothing(project, server):
    project.define("tools: bash")
    limits = (milliseconds / 1000 for milliseconds in range(20, 140, 4))
    server.script(
        *(call("bash", {"command": "sleep 600", "timeout_seconds": s}) for s in limits), finish("DONE")
    )
    assert project.go().error is None and project.processes() == []


def test_a_key_that_the_model_or_provider_repeats_is_stored_nowhere(project, server):
    project.write(".env.txt", f"OPENAI_API_KEY={KEY}")
    project.chart(reads=[".env.txt"])
    server.script(say(f"It is {KEY}.") + read(".env.txt"), error(401, f"Incorrect API key: {KEY}"))
    run = project.go()
    assert "Incorrect API key: [hidden]" in run.error.message and KEY not in server.requests[1].latest
    assert project.holders(KEY) == [] != project.holders("[hidden]")


@pytest.mark.parametrize(
    "executor", ["builtin", *(pytest.param(name, marks=pytest.mark.slow) for name in ("claude", "pi", "acp"))]
)
def test_a_reply_with_odd_text_is_kept_as_it_was(project, server):
    text = "a\0b \ud800 \x1b[31m"
    project.chart(reply={"type": "string"}, task=f"Repeat {text}")
    server.script(say(text), finish("DONE", text))
    run = project.go()
    # Claude Code's SDK replaces a lone surrogate before it hands a call over.
    kept = text.replace("\ud800", "\ufffd") if project.executor == "claude" else text
    assert (run.error, run.output) == (None, kept)


@pytest.mark.parametrize("model", MODELS[1:])
def test_odd_text_in_a_call_can_be_sent_back_over_each_protocol(project, server, model):
    project.chart(reply={"type": "string"})
    server.script(finish("\ud800", "\ud800"), finish("DONE", "\ud800"))
    run = project.go(model=model)
    assert (run.error, run.output) == (None, "\ud800")


@pytest.mark.parametrize(
    "arguments", ["{", "[]", '{"event": ["DONE"]}', '{"event": "DONE", "output": {"count": NaN}}', "{}"]
)
def test_a_finish_that_is_malformed_is_fed_back(project, server, arguments):
    project.chart(reply=COUNT)
    server.script(call("finish", arguments), finish("DONE", {"count": 1}))
    assert project.go().output == {"count": 1} and "Not accepted" in server.requests[1].latest


def test_an_agent_that_never_finishes_or_gives_up_fails(project, server):
    server.script(say("Hmm."))
    assert project.go().error.code == "MISSING_EVENT" and len(server.requests) == 5
    server.script(call("finish", {"event": "FAILED", "reason": "They keep moving."}))
    assert hc.run("chart.json").error.message == "They keep moving."


def test_a_recursive_schema_reaches_the_model_with_references_that_resolve(project, server):
    import jsonschema_rs

    tree = {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#"}}}}
    project.chart(reply={**tree, "required": ["kids"]})
    server.script(finish("DONE", {"kids": [{}]}), finish("DONE", {"kids": [{"kids": []}]}))
    assert project.go().output == {"kids": [{"kids": []}]}
    offered = jsonschema_rs.validator_for(server.requests[0].tools["finish"])
    assert offered.is_valid({"event": "DONE", "output": {"kids": [{"kids": []}]}})
    assert not offered.is_valid({"event": "DONE", "output": {"kids": [{}]}})


@pytest.mark.parametrize("model", MODELS)
def test_a_model_without_tools_answers_in_json_with_its_files(project, server, model):
    project.configure(JSON_MODE)
    project.write("flock.txt", "three sheep")
    project.chart(reply=COUNT, reads=["flock.txt"], artifacts={"tally": "out/tally.txt"})
    answer = {"event": "DONE", "output": {"count": 3}, "artifacts": {"tally": "III"}}
    server.script(say("Three, I think."), say(f"```json\n{json.dumps(answer)}\n```"))
    run = project.go(model=model)
    assert (run.error, run.output, project.read("out/tally.txt")) == (None, {"count": 3}, "III")
    assert not server.requests[0].tools and "three sheep" in server.requests[0].text
    assert '"required"' in server.requests[0].text


def test_on_reject_restart_and_a_plain_second_visit_begin_anew(project, server):
    guard = shell("test -f seen || { touch seen; echo Too hasty. >&2; exit 1; }")
    project.chart({"validate": guard, "on_reject": "restart", "transitions": {"DONE": "end", "MORE": "work"}})
    events = iter(["MORE", "MORE", "DONE"])
    server.respond = lambda request: finish(next(events))
    assert project.go().status == "complete"
    assert [request.turn for request in server.requests] == [0, 0, 0]
    assert ["Too hasty." in request.text for request in server.requests] == [False, True, False]


def test_a_deadline_ends_a_request_that_hangs(project, server):
    project.chart({"after": {"delay_ms": 1500, "target": "end"}})
    server.respond = lambda request: eventually(lambda: project.journal(facts.DeadlinePassed)) and say("Late")
    assert project.go().status == "complete" and project.journal(facts.ActionCompleted) == []


def test_transient_errors_are_tried_as_often_as_the_backoff_says(project, server, monkeypatch):
    project.chart(QUICK)
    server.script(error(503, "Down for lunch."))
    assert "Down for lunch." in project.go().error.message and len(server.requests) == 3
    with type(server)() as gone:
        monkeypatch.setenv("OPENAI_BASE_URL", gone.url)
    assert hc.run("chart.json").error.code == "PROVIDER_UNAVAILABLE"


@pytest.mark.slow
def test_a_wait_for_a_quota_survives_a_kill_and_is_shown(project, server):
    reset = int(time.time()) + 3600
    server.script(error(429, "Your usage limit reached its end.", resets_at=reset))
    with project.start("run", "chart.json", "--run-id", "r") as driver:
        eventually(lambda: server.requests and project.journal(facts.RetryScheduled))
        driver.kill()
    with project.start("resume", "r"):
        [wait] = project.wait_for_status("waiting", "r")["waits"]
        assert "usage limit reached" in project.run("status", "r").stdout
        project.run("stop", "r")
    assert wait["cause"] == "quota" and abs(wait["until"] / 1000 - reset) < 60 and len(server.requests) == 1


def test_a_quota_with_an_unreadable_time_falls_back_to_backoff(project, server):
    project.chart(QUICK)
    errors = [error(429, "Usage limit reached; it resets at teatime.", {"retry-after": "soon"})]
    server.respond = lambda request: errors.pop() if errors else finish("DONE")
    assert project.go().status == "complete"
    assert [wait.cause for wait in project.journal(facts.RetryScheduled)] == ["backoff"]


def test_the_reply_that_reaches_a_limit_is_used_and_nothing_new_starts(project, server):
    then = {"action": shell("touch after"), "transitions": {"DONE": "end"}}
    project.chart({"transitions": {"DONE": "then"}}, {"then": then})
    server.script(finish("DONE"))
    run = project.go(max_tokens=10)
    assert (run.status, run.error.code, Path("after").exists()) == ("stopped", "BUDGET", False)
    assert run.resume().status == "stopped"
    assert run.resume(max_tokens=10_000).status == "complete" and len(server.requests) == 1


def test_parallel_agents_overshoot_by_at_most_a_request_each(project, server):
    work = {"action": {"kind": "agent", "name": "worker"}, "transitions": {"DONE": "end"}}
    inner = {"initial": "work", "states": {"work": work, "end": {"kind": "final"}}}
    flock = {"kind": "map", "over": list(range(9)), "concurrency": 3, **inner, "on_done": "end"}
    project.write("chart.json", {"id": "c", "initial": "m", "states": {"m": flock, "end": {"kind": "final"}}})
    server.script(read("a"), read("b"), finish("DONE"))
    run = project.go(max_cost=3.5 * REQUEST_USD)
    assert run.status == "stopped" and 4 <= len(server.replies) <= 4 + 2
    assert run.resume(max_cost=1).status == "complete" and len(server.replies) == 27
    assert run.usage.cost_usd == pytest.approx(27 * REQUEST_USD)


def test_an_unknown_price_is_unknown_and_a_limit_on_cost_is_refused(project, server):
    assert (
        "price of 'openai-chat:homespun'" in project.refused(model="openai-chat:homespun", max_cost=1).message
    )
    server.script(read("a"), finish("DONE"))
    run = project.go(model="openai-chat:homespun", max_tokens=1)
    with pytest.raises(hc.HyperchartError, match="price"):
        run.resume(max_cost=1, max_tokens=10_000)
    assert run.resume(max_tokens=10_000).status == "complete"
    assert (run.usage.input_tokens, run.usage.cost_usd) == (2000, None)


def test_a_message_that_races_a_finish_is_heard_first(project, server):
    def respond(request):
        if request.turn == 0:
            hc.open_run("r").steer("work", "And the goats.")
            eventually(lambda: list(project.home.rglob("steering.jsonl")))
        return finish("DONE", {"count": request.text.count("And the goats.")})

    project.chart(reply=COUNT)
    server.respond = respond
    assert project.go().output == {"count": 1}


def test_all_that_is_missing_is_reported_before_the_first_action(project, monkeypatch):
    first = {"action": shell("touch began"), "transitions": {"DONE": "a"}}
    states = {"work": first}
    frontmatters = {"a": "model: sonnet", "b": "role: wise\ntools: Raed", "c": "executor: hal\nmcp: web"}
    for (name, frontmatter), target in zip(frontmatters.items(), ("b", "c", "end"), strict=True):
        project.define(frontmatter, name=name)
        states[name] = {"action": {"kind": "agent", "name": name}, "transitions": {"DONE": target}}
    project.chart(first, states)
    project.write("hyperchart.toml", "")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    message = project.refused().message
    for words in ("ANTHROPIC_API_KEY", "'wise'", "'Raed'", "no model is chosen", "'hal'", "'web'"):
        assert words in message
    assert not Path("began").exists() and hc.runs() == []


def test_only_the_named_tools_of_a_server_are_offered_and_a_broken_one_is_named(project, server):
    args = json.dumps([str(Path(__file__).with_name("notes_server.py"))])
    broken = '[mcp.broken]\ncommand = "sh"\nargs = ["-c", "echo No database. >&2"]'
    project.configure(f"[mcp.notes]\ncommand = {json.dumps(sys.executable)}\nargs = {args}\n{broken}")
    project.define("tools: mcp__notes__look_up")
    server.script(call("look_up", {}), finish("DONE"))
    assert project.go().error is None
    assert list(server.requests[0].tools) == ["mcp__notes__look_up", "finish"]
    project.define("mcp: broken")
    assert "'broken' did not start: No database." in hc.run("chart.json").error.message


def test_a_command_that_opens_its_own_output_loses_none_of_it(project, server):
    project.define("tools: bash")
    server.script(bash("echo one; echo two > /dev/stderr; echo three | tee /dev/stdout"), finish("DONE"))
    project.go()
    assert server.requests[1].latest == "one\ntwo\nthree\nthree\n[exit status 0]"
