"""A limit holds, or the run stops, whatever a provider or a client leaves unsaid."""

import threading
from dataclasses import replace

import pytest
from support.agent_clients import REQUEST_USD
from support.cli import eventually
from support.model_server import bash, call, finish, read, say

import hyperchart as hc
from hyperchart._actions.agents.models import cost_of
from hyperchart._machine import facts
from hyperchart._settings import Price, Settings

SONNET = "anthropic:claude-sonnet-4-6"
GATE = {"kind": "user", "prompt": "Well?"}


def slow(*names):
    return [pytest.param(name, marks=pytest.mark.slow) for name in names]


def three_steps(server, **changes):
    server.script(*(replace(reply, **changes) for reply in (bash("true"), bash(":"), finish("DONE"))))


def charging(text):
    return {"headers": {"x-litellm-response-cost": text}}


def spent(project):
    return [fact.usage for fact in project.journal(facts.Spent)]


@pytest.fixture(autouse=True)
def with_a_shell(project):
    project.define("tools: bash")


@pytest.mark.parametrize("limit", [{"max_cost": 1}, {"max_tokens": 9000}], ids=["cost", "tokens"])
@pytest.mark.parametrize("usage", [None, {}], ids=["absent", "zero"])
def test_a_reply_with_no_usage_stops_the_run_until_the_settings_say_what_it_counts_for(
    project, server, limit, usage
):
    three_steps(server, usage=usage, input_tokens=0, output_tokens=0)
    run = project.go(**limit)
    assert (run.status, run.error.code, len(server.requests)) == ("stopped", "BUDGET", 1)
    assert '[assumed_usage."openai-chat:scripted"]' in run.error.message
    assert (run.resume().error.code, len(server.requests)) == ("BUDGET", 1)
    project.configure('[assumed_usage."openai-chat:scripted"]\ninput = 1000\noutput = 100')
    assert run.resume().status == "complete"
    assert (run.usage.input_tokens, run.usage.cost_usd) == (3000, pytest.approx(3 * REQUEST_USD))


@pytest.mark.parametrize("executor", slow("claude", "pi"))
def test_a_client_that_gets_no_usage_is_stopped_and_only_that_reply_is_assumed(project, server):
    three_steps(server, input_tokens=0, output_tokens=0)
    run = project.go(max_tokens=9000)
    assert "came with no usage" in run.error.message and len(server.requests) == 1
    three_steps(server)
    project.configure(f'[assumed_usage."{spent(project)[0].model}"]\ninput = 7\noutput = 0')
    assert (run.resume().status, run.usage.input_tokens) == ("complete", 2007)


def each_of(project, size, **more):
    work = {"action": {"kind": "agent", "name": "worker", "task": "Count."}, "transitions": {"DONE": "ok"}}
    each = {"kind": "map", "over": list(range(size)), "initial": "work", "on_done": "end", **more}
    states = {"each": {**each, "states": {"work": work, "ok": {"kind": "final"}}}, "end": {"kind": "final"}}
    project.write("chart.json", {"id": "c", "initial": "each", "states": states})


def test_a_run_stays_stopped_until_every_model_that_gave_no_usage_is_counted(project, server):
    each_of(project, 2)
    names, together = iter(["ewe", "ram"]), threading.Barrier(2)
    server.respond = lambda request: (together.wait(60), replace(read("a"), usage=None, model=next(names)))[1]
    run = project.go(max_tokens=9000)
    server.script(finish("DONE"))
    table = "[assumed_usage.{}]\ninput = 5\noutput = 0\n".format
    first, last = (usage.model.partition(":")[2] for usage in spent(project))
    project.configure(table(last))
    assert first in run.resume().error.message and len(server.requests) == 2
    project.configure(table("ewe") + table("ram"))
    assert (run.resume().status, run.usage.input_tokens) == ("complete", 2010)


def test_agents_that_share_a_client_each_pay_only_their_own_charge(project, server):
    each_of(project, 3)
    charges, together = iter(["1", "2", "4"]), threading.Barrier(3)
    server.respond = lambda request: (together.wait(60), replace(finish("DONE"), **charging(next(charges))))[
        1
    ]
    assert project.go().status == "complete"
    assert sorted(usage.cost_usd for usage in spent(project)) == [1, 2, 4]


def test_a_map_of_agents_passes_a_limit_by_at_most_a_request_each_and_repeats_none(project, server):
    each_of(project, 12, concurrency=4)
    server.script(read("a"), finish("DONE"))
    run = project.go(max_tokens=5500)
    assert run.error.code == "BUDGET" and 5 <= len(server.requests) <= 8
    assert (run.resume(max_tokens=10**6).status, len(server.requests)) == ("complete", 24)
    assert run.usage.input_tokens == 24_000


def test_with_no_limit_a_reply_with_no_usage_only_makes_the_cost_unknown(project, server):
    three_steps(server, usage=None)
    run = project.go()
    assert (run.status, run.usage.cost_usd) == ("complete", None)


@pytest.mark.parametrize("executor", ["builtin", *slow("claude", "pi")])
def test_another_model_with_no_price_stops_the_run_and_what_it_used_counts_once_it_has_one(project, server):
    three_steps(server, model="stand-in")
    run = project.go(max_cost=1)
    assert (run.status, run.error.code, len(server.requests)) == ("stopped", "BUDGET", 1)
    assert f'[prices."{spent(project)[0].model}"]' in run.error.message
    assert run.resume(max_cost=2).status == "stopped"
    project.configure('[prices."stand-in"]\ninput = 3000\noutput = 0')
    assert "spent $3.0000 of $2" in run.resume().error.message and len(server.requests) == 1
    assert run.resume(max_cost=10).status == "complete"
    assert run.usage.cost_usd == project.json("cost", "r")["usage"]["cost_usd"] == pytest.approx(9)


@pytest.mark.parametrize(
    ("asked", "changes", "cost"),
    [
        ("openai-chat:scripted", {"model": "scripted-2026-01-31"}, REQUEST_USD),
        ("openai-chat:scripted", {"model": "claude-opus-4-1"}, 0.0225),
        ("anthropic:claude-haiku-4-5", {"model": "claude-opus-4-1"}, 0.0225),
        ("openai-chat:scripted", {"usage": {"cost": 0.5}}, 0.5),
        ("openai-chat:scripted", {"usage": {"cost": 0.001}}, REQUEST_USD),
        ("openai:gpt-4o", {"usage": {"logfire_ai_gateway": {"cost": "0.25"}}}, 0.25),
        (SONNET, {}, REQUEST_USD),
        *((asked, charging("0.5"), 0.5) for asked in ("openai:gpt-4o", SONNET, "google:gemini-3.8-flash")),
        ("openai-chat:scripted", {**charging("7.5e-1"), "usage": {"cost": 0.5}}, 0.75),
        *(("openai-chat:scripted", charging(text), REQUEST_USD) for text in ("1e-05", "None", "nan")),
    ],
)
def test_the_price_is_that_of_the_model_that_answered_or_a_gateways_higher_charge(
    project, server, asked, changes, cost
):
    server.script(replace(finish("DONE"), **changes))
    assert project.go(model=asked).usage.cost_usd == pytest.approx(cost)


@pytest.mark.parametrize("executor", ["builtin", *slow("claude")])
def test_a_cache_write_for_an_hour_is_journaled_and_priced_as_one(project, server):
    project.write("hyperchart.toml", f'executor = "{project.executor}"')
    split = {"ephemeral_1h_input_tokens": 600, "ephemeral_5m_input_tokens": 400}
    server.script(
        replace(finish("DONE"), usage={"cache_creation_input_tokens": 1000, "cache_creation": split})
    )
    run = project.go(model="anthropic:claude-sonnet-4-6")
    assert run.usage.cost_usd == pytest.approx((1000 * 3 + 600 * 6 + 400 * 3.75 + 100 * 15) / 1e6)


@pytest.mark.parametrize(("more", "cost"), [({}, 4), ({"cache_write": 5}, 5), ({"cache_write_1h": 3}, 3)])
def test_the_users_price_for_an_hours_cache_is_twice_that_of_input_unless_given(tmp_path, more, cost):
    usage = facts.Usage(
        model=SONNET, input_tokens=10**6, cache_write_tokens=10**6, cache_write_1h_tokens=10**6
    )
    prices = {SONNET: Price(input=2, output=10, **more)}
    assert cost_of(usage, Settings(project=tmp_path, home=tmp_path, prices=prices)) == cost


@pytest.mark.parametrize("executor", ["builtin", *slow("claude", "pi")])
@pytest.mark.parametrize("ending", ["broken", "cancelled"])
def test_the_tokens_of_a_stream_that_never_ended_count(project, server, ending):
    if project.executor == "pi":
        project.write(
            project.user / ".pi/agent/models.json", {"providers": {"anthropic": {"baseUrl": server.url}}}
        )
    project.chart({"backoff": {"attempts": 2, "initial_ms": 1}})

    def breaks():
        threading.Event().wait(1)  # Nothing shows when a client has read a part of a stream.
        if ending == "cancelled":
            hc.open_run("r").stop()

    server.script(replace(say("baa " * 500), breaks=breaks))
    run = project.go(model=SONNET, max_tokens=1200)
    first = spent(project)[0]
    assert (run.status, first.input_tokens, first.output_tokens) == ("stopped", 1000, 500)
    # Claude Code may have asked again by the time that the break is known.
    assert first.estimated and len(server.requests) <= 1 + (project.executor == "claude")
    assert run.usage.input_tokens >= 1000 * len(server.requests)


@pytest.mark.parametrize("executor", ["builtin", *slow("claude", "pi")])
def test_under_a_limit_a_request_that_is_cancelled_before_any_answer_is_estimated(project, server):
    project.chart(task="baa " * 5000)
    stopped = threading.Event()
    server.respond = lambda request: (hc.open_run("r").stop(), stopped.wait(60), finish("DONE"))[2]
    run = project.go(max_tokens=10**6)
    stopped.set()
    assert 5000 < run.usage.input_tokens < 6000 and run.usage.cost_usd
    assert spent(project)[0].estimated


@pytest.mark.slow
@pytest.mark.parametrize("executor", ["claude"])
@pytest.mark.parametrize("limit", [4000, 10**6])
def test_a_subagents_requests_count_once_and_as_they_are_made(project, server, limit):
    project.define("tools: Agent, bash")
    task = {"description": "Graze", "prompt": "Graze well.", "subagent_type": "general-purpose"}

    def respond(request):
        if "Count the sheep." in request.text:
            return finish("DONE") if request.turn else call("Agent", task)
        return bash(f"echo {request.turn}") if request.turn < 6 else say("Grazed.")

    server.respond = respond
    run = project.go(max_tokens=limit)
    assert (run.status, len(server.requests)) == (("stopped", 4) if limit == 4000 else ("complete", 9))
    assert (run.usage.input_tokens, run.usage.output_tokens) == (
        1000 * len(server.replies),
        100 * len(server.replies),
    )


@pytest.mark.slow
def test_options_given_with_an_answer_reach_a_live_driver_before_the_answer(project, server):
    ask = {"action": GATE, "transitions": {"YES": "work"}}
    project.chart({"transitions": {"DONE": "end"}}, {"ask": ask})
    project.write("chart.json", project.read("chart.json").replace('"initial": "work"', '"initial": "ask"'))
    three_steps(server)
    with project.start("run", "chart.json", "--run-id", "r", "--wait") as driver:
        [gate] = eventually(lambda: project.json("status", "r", status=None).get("gates"))
        run = hc.open_run("r")
        with pytest.raises(hc.HyperchartError):
            run.respond(gate["seq_id"], "MAYBE", max_tokens=1)
        run.respond(gate["seq_id"], "YES", max_tokens=2000, model="openai-chat:other")
        driver.wait(60)
    assert "2,200 tokens of 2,000" in run.refresh().error.message
    assert [request.model for request in server.requests] == ["other", "other"]
    assert len(project.journal(facts.Configured)) == 1


def test_a_limit_that_is_raised_with_an_answer_lets_a_paused_agent_go_on(project, server):
    def region(action, event):
        states = {"s": {"action": action, "transitions": {event: "end"}}, "end": {"kind": "final"}}
        return {"kind": "compound", "initial": "s", "states": states}

    keeps_driver = {"kind": "script", "command": "sh", "args": ["-c", "until test -f go; do sleep .05; done"]}
    regions = {
        "work": region({"kind": "agent", "name": "worker"}, "DONE"),
        "ask": region(GATE, "YES"),
        "idle": region(keeps_driver, "DONE"),
    }
    states = {"all": {"kind": "parallel", "states": regions, "on_done": "end"}, "end": {"kind": "final"}}
    project.write("chart.json", {"id": "c", "initial": "all", "states": states})
    server.script(read("a"), finish("DONE"))

    def answer():
        eventually(lambda: server.requests and project.journal(facts.RetryScheduled))
        run = hc.open_run("r")
        run.respond(run.gates[0].seq_id, "YES", max_tokens=9000)
        project.write("go", "")

    answerer = threading.Thread(target=answer)
    answerer.start()
    assert project.go(max_tokens=500).status == "complete"
    answerer.join()
