"""Each token of an ACP agent counts once, in whichever forms it is reported."""

import json
import sys
from pathlib import Path

import pytest

from hyperchart._actions.agents.executors.acp_usage import tokens_in
from hyperchart._machine import facts

AGENT = str(Path(__file__).with_name("reporting_agent.py"))


def usage(total, given=None, made=None, **more):
    return {"totalTokens": total, "inputTokens": given, "outputTokens": made, **more}


@pytest.mark.parametrize(
    ("report", "tokens"),
    [
        (usage(1000, 900, 100, cachedReadTokens=600, cachedWriteTokens=200), (900, 100, 600, 200)),
        (usage(1000, 100, 100, cachedReadTokens=600, cachedWriteTokens=200), (900, 100, 600, 200)),
        (usage(1000, 900, 100, thoughtTokens=40), (900, 100, 0, 0)),
        (usage(1000, 900, 60, thoughtTokens=40, cachedReadTokens=500), (900, 100, 500, 0)),
        (usage(1000, made=100), (900, 100, 0, 0)),
        (usage(1000), (0, 1000, 0, 0)),
        (usage(-1, "many"), (0, 0, 0, 0)),
        (None, (0, 0, 0, 0)),
    ],
)
def test_the_total_says_whether_cached_tokens_and_thoughts_are_within_the_other_counts(report, tokens):
    assert tokens_in(report) == tokens


ONE, TWO = usage(110, 100, 10), usage(220, 200, 20)
BY_REQUEST = {"sessionUpdate": "token_usage", "usage": ONE, "model": "ewe"}
SO_FAR = {"sessionUpdate": "usage_update", "used": 1, "size": 9}
SPLIT = {
    "quota": {"model_usage": [{"model": "ewe", "token_count": ONE}, {"model": "lamb", "token_count": TWO}]}
}


def go(project, turn, **how):
    command = json.dumps([sys.executable, AGENT, json.dumps(turn)])
    project.write("hyperchart.toml", f'executor = "acp"\n[executors.acp]\ncommand = {command}')
    return project.go(**how)


@pytest.mark.parametrize(
    ("turn", "journaled"),
    [
        ({"answer": {"usage": ONE}}, [("acp", 100, None)]),
        ({"answer": {"usage": ONE, "_meta": SPLIT}}, [("ewe", 100, None), ("lamb", 200, None)]),
        ({"updates": [SO_FAR | {"cumulativeUsage": TWO}], "answer": {"usage": ONE}}, [("acp", 200, None)]),
        ({"updates": [BY_REQUEST], "answer": {"usage": TWO}}, [("ewe", 100, None), ("acp", 100, None)]),
        (
            {
                "updates": [BY_REQUEST, BY_REQUEST, SO_FAR | {"cumulativeUsage": TWO}],
                "answer": {"usage": TWO},
            },
            [("ewe", 100, None)] * 2,
        ),
        (
            {"updates": [SO_FAR | {"cost": {"amount": 0.5, "currency": "USD"}}], "answer": {"usage": ONE}},
            [("acp", 100, 0.5)],
        ),
    ],
)
def test_the_fullest_report_of_a_turn_is_journaled(project, turn, journaled):
    assert go(project, turn, max_tokens=100).error.code == "BUDGET"
    used = [fact.usage for fact in project.journal(facts.Spent)]
    assert [(each.model, each.input_tokens, each.cost_usd) for each in used] == journaled


def test_under_a_limit_a_turn_with_no_usage_stops_the_run(project):
    assert '[assumed_usage."acp"]' in go(project, {}, max_tokens=100).error.message
    assert len(project.journal(facts.Spent)) == 1
