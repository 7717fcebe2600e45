"""A model that an expression gives is held to the same rules as one that the chart spells."""

from dataclasses import replace

import pytest
from support.model_server import bash, finish

from hyperchart._machine import facts

LATE = "${{ arg('model') if visit() == 1 else 'inherit' }}"


@pytest.fixture(autouse=True)
def chosen_by_an_argument(project):
    project.define("tools: bash")
    project.chart(model="${{ arg('model') }}")


@pytest.mark.parametrize(("given", "asked"), [("openai-chat:other", "other"), ("inherit", "scripted")])
def test_it_is_the_one_that_is_asked(project, server, given, asked):
    server.script(finish("DONE"))
    assert project.go(args={"model": given}).status == "complete"
    assert [request.body["model"] for request in server.requests] == [asked]


@pytest.mark.parametrize(
    ("given", "limit", "said"),
    [("openai-chat:other", {"max_cost": 1}, "price of 'openai-chat:other'"), ("nowhere:any", {}, "nowhere")],
)
def test_a_bad_one_is_refused_as_soon_as_it_is_known(project, server, given, limit, said):
    error = project.refused(args={"model": given}, **limit)
    assert error.code == "AGENT_NOT_READY" and said in error.message
    project.chart(model=LATE)
    error = project.go(args={"model": given}, **limit).error
    assert (error.code, server.requests) == ("AGENT_NOT_READY", []) and said in error.message


def test_its_own_price_counts_against_the_limit(project, server):
    project.configure('[prices."openai-chat:dear"]\ninput = 1000000\noutput = 1000000')
    server.script(*(replace(reply, model="dear") for reply in (bash("true"), finish("DONE"))))
    run = project.go(args={"model": "openai-chat:dear"}, max_cost=1)
    assert (run.status, run.error.code, len(server.requests)) == ("stopped", "BUDGET", 1)
    assert [fact.usage.model for fact in project.journal(facts.Spent)] == ["openai-chat:dear"]


@pytest.mark.parametrize("definition", ["role: absent", "tools: absent", "executor: acp"])
def test_what_does_not_depend_on_the_model_is_still_refused_before_the_run(project, definition):
    project.define(definition)
    project.chart(model=LATE)
    assert project.refused(args={"model": "openai-chat:other"}).code == "AGENT_NOT_READY"
