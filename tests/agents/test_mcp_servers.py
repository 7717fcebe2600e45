"""The rules for MCP servers, which are the same under every executor."""

import base64
import json
import logging
import random
import re
import sys
from pathlib import Path

import pytest
from mcp import types
from support.agent_clients import EXECUTORS, PRESETS
from support.model_server import Reply, call, finish
from support.services import Server, running

import hyperchart as hc
from hyperchart._actions.agents.calls.offers import Image
from hyperchart._actions.agents.mcp_servers import names, results

UNRULY = str(Path(__file__).with_name("unruly_server.py"))
NOTES = str(Path(__file__).with_name("notes_server.py"))
TOKEN = "Zq81hTr5mW0xLp27Vb94"
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
LONG = "weather_api-get-the-forecast-of-the-coming-week-by-location"
every_executor = pytest.mark.parametrize(
    "executor",
    ["builtin", *(pytest.param(name, marks=pytest.mark.slow) for name in (*EXECUTORS[1:], *PRESETS))],
)


def text(words):
    return {"type": "text", "text": words}


def unruly(project, tools, more="", name="farm"):
    project.write("tools.json", tools)
    args = [UNRULY, "$HOME/../project/tools.json"]
    command = f"command = {json.dumps(sys.executable)}\nargs = {json.dumps(args)}"
    project.configure(f"[mcp.'{name}']\n{command}\n{more}")
    project.define(f"mcp: {name}")


@every_executor
def test_awkward_names_and_results_all_reach_the_model(project, server, monkeypatch, capsys):
    monkeypatch.setattr(logging.root, "handlers", [])  # As in a program that has set up no logging.
    count = {"type": "object", "properties": {"count": {"type": "integer"}}}
    image = {"type": "image", "data": PNG, "mimeType": "image/jpeg"}
    sound = {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}
    tools = {
        **{name: {} for name in ("a.b", "a_b", "a-b", LONG)},
        "data": {"result": {"content": [text("")], "structuredContent": {"count": 4711}}},
        "lie": {"outputSchema": count, "result": {"content": [], "structuredContent": {"count": None}}},
        "media": {"result": {"content": [text(""), image, sound]}},
        "long": {"result": {"content": [text("baa\n" * 20_000 + "The last line.")]}},
    }
    unruly(project, tools, name="old_farm-2.0")

    def respond(request):
        offered = [name for name in request.tools if "farm" in name]
        return finish("DONE") if request.turn else Reply(calls=tuple((name, {}) for name in offered))

    server.respond = respond
    assert project.go().error is None
    first, last = server.requests
    assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in first.tools)
    assert sorted(project.read("server.log").split()) == sorted(["start", *tools])
    for words in (
        "<a.b ran>",
        "<a_b ran>",
        f"<{LONG} ran>",
        "4711",
        "Invalid structured content",
        "audio/wav",
        "The last line.",
    ):
        assert words in last.text
    sent = json.dumps(last.body)
    assert '"text": ""' not in sent and "image/jpeg" not in sent
    assert PNG[:12] in sent or project.executor == "pi"  # Its scripted model takes no images.
    assert project.processes() == [] and "Traceback" not in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("executor", ["builtin", pytest.param("claude", marks=pytest.mark.slow)])
def test_a_dead_or_stuck_server_is_started_again_and_no_call_is_repeated(project, server):
    fates = {"leave": "exit after", "crash": "exit before", "hang": "hang", "count": None}
    unruly(project, {name: {"fate": fate} for name, fate in fates.items()}, "timeout = 2")
    server.script(*(call(f"mcp__farm__{name}", {}) for name in fates), finish("DONE"))
    assert project.go().error is None
    told = ("<leave ran>", "went away during the call", "no answer in 2 seconds", "<count ran>")
    assert all(words in request.latest for words, request in zip(told, server.requests[1:], strict=True))
    assert project.read("server.log").split() == [line for name in fates for line in ("start", name)]
    assert project.processes() == []


class Guarded(Server):
    def start(self):
        self.launch(["env", "MEANING=sheep", sys.executable, NOTES, str(self.port), TOKEN], self.listens)


@pytest.mark.slow
def test_a_remote_server_gets_its_headers_also_after_a_restart_and_no_file_has_them(
    project, server, monkeypatch
):
    headers = 'headers = { Authorization = "Bearer ${FARM}" }'
    project.configure(f'[mcp.notes]\nurl = "http://127.0.0.1:$NOTES_PORT/mcp"\n{headers}')
    project.define("mcp: notes")
    assert "needs $FARM, $NOTES_PORT; set it" in project.refused().message

    def respond(request):
        if change := {1: notes.stop, 2: notes.start}.get(request.turn):
            change()
        return call("look_up", {"word": TOKEN}) if request.turn < 3 else finish("DONE")

    with running(Guarded) as notes:
        monkeypatch.setenv("NOTES_PORT", str(notes.port))
        monkeypatch.setenv("FARM", "wrong")
        run = project.go()
        assert "did not start: it answered with status 401" in run.error.message
        monkeypatch.setenv("FARM", f"{TOKEN}\n")
        server.respond = respond
        run = hc.run("chart.json")
    assert run.error is None and len(server.requests) == 4
    assert ["means sheep" in request.latest for request in server.requests[1:]] == [True, False, True]
    assert project.holders(TOKEN) == []


@pytest.mark.parametrize(
    ("hints", "vouched", "runs"),
    [
        ({"readOnlyHint": False}, True, 2),
        ({"destructiveHint": False}, True, 2),
        ({"readOnlyHint": True}, False, 1),
        (None, False, 2),
        (None, True, 1),
    ],
)
def test_a_result_is_not_cached_after_a_call_that_may_have_an_effect(project, server, hints, vouched, runs):
    unruly(project, {"shear": {"annotations": hints}, "sell": {"annotations": {"readOnlyHint": False}}})
    project.write("hyperchart.toml", project.read("hyperchart.toml") + "\nread_only = true" * vouched)
    project.chart({"cache": True})
    server.script(call("shear", {}), finish("DONE"))
    assert [hc.run("chart.json").status for _ in range(2)] == ["complete"] * 2
    assert project.read("server.log").split().count("shear") == runs


def test_a_finish_that_came_with_a_failed_call_is_not_taken(project, server):
    unruly(project, {"shear": {"result": {"content": [text("No shears.")], "isError": True}}})
    server.script(call("shear", {}) + finish("DONE"), finish("FAILED"))
    assert project.go().status == "failed" and "No shears." in server.requests[1].latest


def test_any_names_are_fitted_apart_whatever_their_order():
    rng = random.Random(1)

    def some(count):
        return sorted({"".join(rng.choices("a_-.é", k=rng.choice([1, 2, 3, 70]))) for _ in range(count)})

    for _ in range(100):
        taken, full = set(), []
        for server in names.for_servers([*some(4), names.RESERVED]).values():
            tools = some(12)
            backwards = names.for_tools(server, reversed(tools), set(taken))
            assert names.for_tools(server, tools, taken) == backwards and server != names.RESERVED
            full += [names.full_name(server, tool) for tool in backwards.values()]
        assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in full)
        assert len({re.sub("[-_]+", "_", name) for name in full}) == len(full)


@pytest.mark.parametrize(
    ("result", "content"),
    [
        ({"content": [text('{ "n": 1 }')], "structuredContent": {"n": 1}}, '{ "n": 1 }'),
        ({"content": [text("one")], "structuredContent": {"result": "one"}}, "one"),
        ({"content": [text("Found one.")], "structuredContent": {"n": 1}}, 'Found one.\n{"n": 1}'),
        ({"content": [text(" \n")]}, "The tool gave no text."),
        ({"content": [], "isError": True}, "The tool failed and gave no reason."),
        (
            {"content": [{"type": "image", "data": "%%%=a", "mimeType": "image/png"}]},
            "[The tool gave a file (image/png) that cannot be shown to you.]",
        ),
        (
            {"content": [text("Look."), {"type": "image", "data": PNG, "mimeType": "image/bmp"}]},
            ["Look.", Image("image/png", base64.b64decode(PNG))],
        ),
    ],
)
def test_a_result_says_each_thing_once_and_is_never_empty(result, content):
    assert results.for_model(types.CallToolResult.model_validate(result)).content == content
