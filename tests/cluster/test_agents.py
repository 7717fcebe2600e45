"""Agents on one worker whose driver is on another: spend, limits, steering and definitions."""

import asyncio
import os
import threading
from dataclasses import replace

import pytest
from support.agent_clients import set_up
from support.cli import eventually
from support.cluster import chain, fan, script
from support.model_server import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    ModelServer,
    call,
    error,
    finish,
    read,
    say,
    write,
)
from support.shop import calls, open_shop, refunded

import hyperchart as hc
from hyperchart._machine import facts


@pytest.fixture
def server(cluster, tmp_path):
    with ModelServer() as server:
        _, settings = set_up("builtin", tmp_path / "user", server)
        cluster.variables |= server.env
        cluster.env |= server.env
        cluster.write("hyperchart.toml", settings)
        cluster.write("agents/scribe.md", "You copy files.")
        yield server


def scribe(**action):
    return {"kind": "agent", "name": "scribe", "task": "Copy it.", **action}


@pytest.mark.slow
def test_a_limit_that_comes_with_an_answer_stops_a_workers_agent_whose_model_has_no_price(cluster, server):
    limited = threading.Event()

    def respond(request):
        limited.wait(60)
        return replace(read("brief.txt") if request.turn < 3 else finish("DONE"), model="stand-in")

    def region(action, event):
        states = {"s": {"action": action, "transitions": {event: "end"}}, "end": {"kind": "final"}}
        return {"kind": "compound", "initial": "s", "states": states}

    server.respond = respond
    regions = {"work": region(scribe(), "DONE"), "ask": region({"kind": "user", "prompt": "Well?"}, "YES")}
    states = {"both": {"kind": "parallel", "states": regions, "on_done": "end"}, "end": {"kind": "final"}}
    cluster.write("c.json", {"id": "c", "initial": "both", "states": states})
    cluster.worker("home")
    cluster.run("run", "c.json", "--run-id", "r", "--detach", *cluster.there)
    eventually(lambda: server.requests)
    [gate] = (fact.seq for fact in cluster.journal(facts.Invoked) if fact.action == "user")
    cluster.run("respond", "r", gate, "YES", "--max-cost", 1, "--detach", status=None)
    limited.set()
    assert '[prices."openai-chat:stand-in"]' in cluster.wait_until("stopped")["error"]["message"]
    assert len(server.requests) == 1


@pytest.mark.slow
def test_a_hermetic_agent_is_steered_paused_at_the_limit_and_goes_on(cluster, server):
    steered = threading.Event()

    def respond(request):
        if request.turn == 0:
            steered.wait(60)
        if request.turn < 2:
            return read("brief.txt")
        return write("copy.txt", "copied") if request.turn == 2 else finish("DONE")

    server.respond = respond
    cluster.write("brief.txt", "a plain file")
    action = scribe(reads=["brief.txt"], artifacts={"copy": "copy.txt"})
    cluster.write("c.json", chain({"action": action, "hermetic": True, "queue": "far"}))
    cluster.worker("home", ready=False)
    limit = 2 * (INPUT_TOKENS + OUTPUT_TOKENS)
    cluster.run("run", "c.json", "--run-id", "r", "--detach", "--max-tokens", limit, *cluster.there)
    cluster.worker("far", "--queue", "far", ready=False)
    eventually(lambda: server.requests)
    cluster.run("steer", "r", "s0", "Use capitals.")
    eventually(lambda: cluster.journal(facts.Steered))
    steered.set()
    assert cluster.wait_until("stopped")["error"]["code"] == "BUDGET"
    assert len(server.requests) == len(cluster.journal(facts.Spent)) == 2
    assert "a plain file" in server.requests[1].latest
    run = cluster.json("resume", "r", "--max-tokens", 10 * limit)
    assert run["usage"]["input_tokens"] == INPUT_TOKENS * len(server.replies)
    assert server.requests[2].turn == 2
    assert "Use capitals." in str(server.requests[-1].messages)
    assert cluster.read("copy.txt") == "copied"


@pytest.mark.slow
def test_a_worker_with_another_definition_leaves_the_agent_and_one_with_none_uses_the_runs(cluster, server):
    server.respond = lambda request: write("copy.txt", "draft") if request.turn == 0 else finish("DONE")
    once = script('test -e "$NOTES/judged" || { touch "$NOTES/judged"; exit 1; }')
    state = {"action": scribe(artifacts={"copy": "copy.txt"}), "hermetic": True, "validate": once}
    cluster.write("c.json", chain(state))
    definition = cluster.machine("far").write("agents/scribe.md", "You delete files.")
    worker = cluster.worker("far", ready=False)
    cluster.submit()
    worker.wait_to_say("CODE_DIFFERS")
    assert "'scribe'" in cluster.wait_for_obstacle("CODE_DIFFERS")
    assert server.requests == []
    definition.unlink()
    cluster.wait_until("complete")
    assert "You copy files." in server.requests[0].system
    # The second attempt wrote nothing, in a new folder: it found the file of the first.
    assert [fact.artifacts["copy"].size for fact in cluster.journal(facts.ActionCompleted)] == [5, 5]


@pytest.mark.slow
def test_a_hermetic_agent_keeps_its_conversation_and_file_through_waits_and_a_retry(cluster, server):
    busy = error(429, "Slow down.")
    replies = iter([busy, write("copy.txt", "draft"), busy, error(403, "No."), finish("DONE")])
    server.respond = lambda request: next(replies)
    state = {"action": scribe(artifacts={"copy": "copy.txt"}), "hermetic": True}
    cluster.write("c.json", chain(state | {"backoff": {"attempts": 2, "initial_ms": 1}}))
    cluster.worker("far", ready=False)
    cluster.submit()
    assert cluster.wait_until("failed")["error"]["code"] == "PROVIDER_ERROR"
    assert cluster.json("retry", "r")["status"] == "complete"
    assert [request.turn for request in server.requests] == [0, 0, 1, 1, 1]
    assert [fact.artifacts["copy"].size for fact in cluster.journal(facts.ActionCompleted)] == [5]


@pytest.mark.slow
def test_a_hermetic_agents_edit_in_place_outlives_its_killed_worker(cluster, server):
    killed = threading.Event()

    def respond(request):
        if request.turn == 0:
            return write("copy.txt", "edited")
        killed.wait(60)
        return finish("DONE")

    server.respond = respond
    first = {"action": script("printf original > copy.txt", artifacts={"copy": "copy.txt"}), "hermetic": True}
    action = scribe(reads=["${{ artifact_of('s0') }}"], artifacts={"copy": "copy.txt"})
    cluster.write("c.json", chain(first, {"action": action, "hermetic": True}))
    worker = cluster.worker("far", "--lease", 2, ready=False)
    cluster.submit()
    eventually(lambda: len(server.requests) == 2)
    eventually(lambda: "tool_result" in cluster.run("output", "r", "s1", "--json").stdout)
    worker.kill()
    killed.set()
    cluster.worker("other", "--lease", 2, ready=False)
    cluster.wait_until("complete")
    assert [request.turn for request in server.requests] == [0, 1, 1]
    assert [fact.artifacts["copy"].size for fact in cluster.journal(facts.ActionCompleted)] == [8, 6]


@pytest.mark.slow
def test_conditions_templated_arguments_and_settings_from_data_reach_a_worker(cluster, server):
    server.script(finish("DONE"))
    away = {"hermetic": True, "queue": "far"}
    note = script('printf "%s\\n" "$WORKER" "$@" >> "$NOTES/ran"')
    note["args"] += ["sh", "visit ${{ visit() }}", "${{ arg('words') }}"]
    again = [{"if": "${{ visit('s0') < 2 }}", "target": "s0"}, "s1"]
    deadline = {"delay_ms": "${{ arg('n') * 600000 }}", "target": "end"}
    each = fan(2, {"action": {"kind": "wait", "delay_ms": "${{ item() + 1 }}"}}, on_done="s2")
    steps = (
        {"action": note, "transitions": {"DONE": again}, "after": deadline, **away},
        each | {"concurrency": "${{ arg('n') }}"},
        {"action": {"kind": "wait", "until": "${{ arg('day') }}T09:00:00Z"}},
        {"action": scribe(model="openai-chat:${{ 'big' if arg('n') > 0 else 'small' }}"), **away},
    )
    given = {"n": 1, "day": "2001-01-01", "words": ["a b", "$(c)"]}
    cluster.write("c.json", chain(*steps, args={k: {"schema": {}, "default": v} for k, v in given.items()}))
    cluster.worker("home", ready=False)
    cluster.worker("far", "--queue", "far", ready=False)
    cluster.submit()
    cluster.wait_until("complete")
    assert cluster.noted("ran") == ["far", "visit 1", "a b", "$(c)", "far", "visit 2", "a b", "$(c)"]
    assert [request.body["model"] for request in server.requests] == ["big"]
    assert [fact.settings.concurrency for fact in cluster.journal(facts.Spawned)] == [1]


@pytest.mark.slow
def test_a_workers_agent_streams_its_text_to_an_application_and_compacts(cluster, server, monkeypatch):
    heard = threading.Event()
    speech = replace(say("One, two.") + read("brief.txt"), pause=(4, lambda: heard.wait(60)))
    replies = [finish("DONE"), say("It read the brief."), error(413, "Too large."), speech]
    server.respond = lambda request: replies.pop()
    cluster.write("brief.txt", "a plain file")
    cluster.write("c.json", chain({"action": scribe(reads=["brief.txt"])}))
    cluster.worker("home")
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in cluster.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(cluster.root)
    cluster.run("run", "c.json", "--run-id", "r", "--detach", *cluster.there)

    async def follow():
        async with hc.Runtime(charts=[]) as runtime:
            async for event in (await runtime.get("r")).events():
                if event.type == "token":
                    heard.set()
                    yield event.data

    async def tokens():
        return [token async for token in follow()]

    assert asyncio.run(tokens()) == ["One,", " two."]
    assert cluster.wait_until("complete") and len(cluster.journal(facts.Compacted)) == 1


@pytest.mark.slow
def test_an_allowed_call_runs_once_though_each_step_is_on_another_machine(cluster, server):
    open_shop(cluster, state={"hermetic": True, "queue": "far"}, approve=["refund"])
    refunds = call("refund", {"amount": 30}) + call("refund", {"amount": 500})
    server.script(call("orders", {}) + refunds, finish("DONE"))
    cluster.worker("home", ready=False)
    asking = cluster.worker("asking", "--queue", "far", ready=False)
    cluster.submit("chart.json")
    small, large = cluster.wait_until("waiting")["gates"]
    asking.end()
    cluster.machine("paying").write("kill-in-refund", "")
    paying = cluster.worker("paying", "--queue", "far", ready=False)
    cluster.run("respond", "r", large["seq_id"], "DENY", "--detach", status=None)
    cluster.run("respond", "r", small["seq_id"], "ALLOW", "--detach", status=None)
    eventually(lambda: paying.process.poll() is not None, "the refund to kill its worker")
    last = cluster.worker("last", "--queue", "far", ready=False)
    cluster.wait_until("complete")
    assert [each["tool"] for each in calls(asking.project)] == ["orders"]
    assert [each["tool"] for each in calls(paying.project)] == ["refund"] and refunded(paying.project) == [30]
    assert calls(last.project) == [] and len(server.requests) == 2
    assert "may have had" in server.requests[1].latest and "denied" in server.requests[1].latest
