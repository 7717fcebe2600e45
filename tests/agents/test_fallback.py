"""`fallback`: other models for when a provider is down or out of quota."""

import json

import pytest
from support.agent_clients import EXECUTORS
from support.model_server import bash, error, finish

from hyperchart._machine import facts

OWN, SECOND, THIRD = "openai-chat:scripted", "openai:gpt-6.1-sol", "anthropic:claude-sonnet-4-6"
DOWN = error(503, "Down.")


def asked(server):
    return [request.model for request in server.requests]


def answer(server, **replies):
    """Each model gives the reply under the first word of its name, or else finishes."""
    server.respond = lambda request: replies.get(request.model.partition("-")[0], finish("DONE"))


@pytest.mark.parametrize(
    "outage",
    [DOWN, error(429, "Slow down."), error(429, "No credit.", code="insufficient_quota"), error(402, "Pay.")],
    ids=["down", "rate", "quota", "unpaid"],
)
def test_they_are_tried_in_order_and_the_one_that_answered_is_named(project, server, outage):
    project.chart(fallback=[SECOND, THIRD])
    answer(server, scripted=outage, gpt=outage)
    assert project.go().status == "complete"
    assert asked(server) == ["scripted", "gpt-6.1-sol", "claude-sonnet-4-6"]
    assert [fact.usage.model for fact in project.journal(facts.Spent)] == [THIRD]
    assert not project.journal(facts.RetryScheduled)


@pytest.mark.parametrize(
    "executor", ["builtin", *(pytest.param(name, marks=pytest.mark.slow) for name in EXECUTORS[1:])]
)
def test_the_conversation_goes_on_and_no_tool_runs_twice(project, server, executor):
    provider = "anthropic"
    if executor == "pi":  # It reaches the test's server only through a provider of its own settings.
        provider, file = "loopback", project.user / ".pi/agent/models.json"
        known = json.loads(file.read_text())
        known["providers"][provider]["models"].append({"id": "claude-haiku-5-5"})
        file.write_text(json.dumps(known))
    project.define(f"tools: bash\nfallback: {provider}:claude-haiku-5-5")

    def respond(request):
        if "haiku" in request.model:
            return finish("DONE") if "baa" in request.text else error(400, "It has forgotten.")
        return DOWN if request.turn else bash("echo baa | tee -a log")

    server.respond = respond
    assert (project.go().status, project.read("log")) == ("complete", "baa\n")
    models = [each["model"] for each in project.json("cost", "r")["models"]]
    assert len(models) == 2 and "claude-haiku-5-5" in models[1]


@pytest.mark.parametrize(
    ("role", "action", "expected"),
    [
        ("", None, ["gpt-6.1-sol", "claude-sonnet-4-6"]),
        (f'fallback = ["{THIRD}"]', None, ["claude-sonnet-4-6"]),
        (f'fallback = ["{THIRD}"]', [SECOND], ["gpt-6.1-sol"]),
        ("", [], []),
    ],
)
def test_the_action_comes_before_the_role_and_that_before_the_definition(
    project, server, role, action, expected
):
    project.configure(f"[roles.careful]\n{role}")
    project.define(f"role: careful\nfallback: [{SECOND}, {THIRD}]")
    project.chart(**({} if action is None else {"fallback": action}))
    server.script(error(402, "Pay."))
    assert project.go().status == "failed"
    assert asked(server) == ["scripted", *expected]


def test_an_error_that_is_no_outage_is_not_passed_on(project, server):
    project.chart(fallback=[SECOND])
    answer(server, scripted=error(400, "Malformed."))
    assert (project.go().error.code, asked(server)) == ("PROVIDER_ERROR", ["scripted"])


@pytest.mark.slow
def test_when_all_fail_the_run_waits_for_the_soonest_and_begins_with_its_own(project, server):
    project.chart(fallback=[SECOND, THIRD])
    soon, late = (error(429, "Wait.", {"retry-after-ms": ms}) for ms in ("20", "3600000"))
    replies = [finish("DONE"), soon, error(401, "Bad key."), late]
    server.respond = lambda request: replies.pop()
    assert project.go(wait=True).status == "complete"
    assert asked(server) == ["scripted", "gpt-6.1-sol", "claude-sonnet-4-6", "scripted"]
    [wait] = project.journal(facts.RetryScheduled)
    assert all(model in wait.message for model in (OWN, SECOND, THIRD))


def test_one_that_could_not_be_used_or_priced_is_refused_before_the_run(project):
    project.chart(fallback=["nowhere:thing"])
    assert "with its fallback 'nowhere:thing'" in project.refused().message
    project.chart(fallback=["openai-chat:unheard-of"])
    assert "price of 'openai-chat:unheard-of' is unknown" in project.refused(max_cost=1).message


def test_to_add_one_leaves_finished_work_standing(project, server):
    ask = {"action": {"kind": "user", "prompt": "Well?"}, "transitions": {"YES": "end"}}
    project.chart({"transitions": {"DONE": "ask"}}, {"ask": ask})
    server.script(finish("DONE"))
    run = project.go()
    project.chart({"transitions": {"DONE": "ask"}}, {"ask": ask}, fallback=[SECOND])
    project.define(f"fallback: {THIRD}")
    assert (run.respond("ask", "YES").status, len(server.requests)) == ("complete", 1)
