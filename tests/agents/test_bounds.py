"""No reply of a model can keep an agent going round for ever."""

import pytest
from support.agent_clients import EXECUTORS
from support.model_server import Reply, bash, call, cut_off, filtered, finish, read, say, write

from hyperchart import _limits

PROTOCOLS = ("openai-chat:gpt-4o", "openai:gpt-4o", "anthropic:claude-sonnet-4-6", "gemini-3.8-flash")
every_protocol_and_client = pytest.mark.parametrize(
    ("executor", "model"),
    [*(("builtin", model) for model in PROTOCOLS), *((name, None) for name in EXECUTORS[1:])],
)
others_when_slow = pytest.mark.parametrize(
    "executor", ["builtin", *(pytest.param(name, marks=pytest.mark.slow) for name in EXECUTORS[1:])]
)
AGAIN = {"on_error": "work", "on_reenter": {"kind": "resume", "message": "Once more."}}


@every_protocol_and_client
@pytest.mark.slow
def test_a_reply_that_is_cut_off_is_told_so_and_is_a_bad_ending(project, server, model):
    server.script(cut_off(say("One sheep, two sheep, thr")))
    run = project.go(model=model)
    assert run.error.code == "REPLY_CUT_OFF" and "token" in server.requests[1].latest
    # In each turn, Claude Code goes on three times by itself. Its SDK reports each reply, but it may be
    # interrupted only after those three; its ACP adapter reports only the last.
    least = _limits.AGENT_FINISHES
    assert (
        least <= len(server.requests) <= {"claude": least + 3, "acp": least * 4}.get(project.executor, least)
    )


@pytest.mark.parametrize(("executor", "model"), [*(("builtin", model) for model in PROTOCOLS), ("pi", None)])
def test_a_call_in_a_reply_that_is_cut_off_is_not_run(project, server, model):
    project.define("tools: write")
    server.script(cut_off(write("half", "def f(") + finish("DONE")), write("whole", "ok"), finish("DONE"))
    assert project.go(model=model).status == "complete" and "token" in server.requests[1].latest
    assert project.read("whole") == "ok" and not (project.root / "half").exists()
    assert [entry["type"] for entry in project.transcript()].count("feedback") == 1


@pytest.mark.parametrize("executor", ["claude"])
def test_claude_code_is_stopped_when_calls_keep_being_cut_off(project, server):
    project.define("tools: write")
    server.script(cut_off(write("part", "def f(")))
    assert project.go().error.code == "REPLY_CUT_OFF" and "cut off" in server.requests[1].latest


def test_arguments_that_stop_halfway_are_not_sent_back(project, server):
    project.define("tools: write")
    server.script(cut_off(call("write_file", '{"path": "a", "content": "one sheep, tw')), finish("DONE"))
    assert project.go().status == "complete" and "one sheep" not in server.requests[1].text


@every_protocol_and_client
def test_a_refusal_fails_at_once_with_the_providers_reason(project, server, model):
    server.script(filtered("Wolves are unavailable as a topic."))
    run = project.go(model=model)
    assert (run.error.code, len(server.requests)) == ("PROVIDER_ERROR", 1)
    reasons = ("Wolves are unavailable", "content_filter", "SAFETY", "can't help with this")
    assert "refused" in run.error.message and any(reason in run.error.message for reason in reasons)
    assert run.usage.input_tokens == 1000 or project.executor == "acp"


@pytest.mark.slow
@others_when_slow
@pytest.mark.parametrize("make", [say, lambda text: finish("DONE", text)], ids=["text", "finish"])
def test_an_oversized_reply_is_not_sent_back_even_by_a_later_visit(project, server, make):
    project.chart(AGAIN)
    replies = [make("b" * (_limits.REPLY_BYTES + 5000))]
    server.respond = lambda request: replies.pop() if replies else finish("DONE")
    assert project.go().status == "complete"
    assert [(request.turn, len(request.text) < 100_000) for request in server.requests] == [(0, True)] * 2
    [failure] = [entry for entry in project.transcript() if entry["type"] == "error"]
    assert "write it to an artifact" in failure["text"]


def test_an_output_just_over_the_limit_fails_at_once(project, server, monkeypatch):
    monkeypatch.setattr(_limits, "REPLY_BYTES", 1000)
    server.script(finish("DONE", "b" * 1001))
    assert (project.go().error.code, len(server.requests)) == ("REPLY_TOO_LARGE", 1)


@others_when_slow
@pytest.mark.parametrize(
    "reply", [call("shear", {}), call("finish", '{"event": ')], ids=["unknown", "finish"]
)
def test_calls_that_all_fail_end_the_attempt(project, server, reply):
    server.script(reply)
    assert project.go().error.code in ("AGENT_STUCK", "INVALID_REPLY", "UNHANDLED_EVENT")
    assert len(server.requests) <= _limits.AGENT_FAILED_REPLIES + 2


@pytest.mark.parametrize("reply", [call("read_file", '{"path": '), call("read_file", {}), read("/nowhere")])
def test_malformed_and_refused_calls_are_bounded(project, server, reply):
    project.define("tools: read")
    server.script(reply)
    assert (project.go().error.code, len(server.requests)) == ("AGENT_STUCK", _limits.AGENT_FAILED_REPLIES)


@others_when_slow
def test_empty_replies_are_bounded(project, server):
    server.script(Reply())
    assert project.go().error.code == "MISSING_EVENT" and len(server.requests) <= 4 * _limits.AGENT_FINISHES


@others_when_slow
def test_failing_commands_and_failures_between_successes_are_work(project, server, monkeypatch):
    monkeypatch.setattr(_limits, "AGENT_FAILED_REPLIES", 3)
    project.define("tools: bash, read")
    missing, found = read(project.root / "missing"), read(project.root / "chart.json")
    server.script(*[bash("false")] * 4, missing, missing, found, missing, missing, finish("DONE"))
    assert project.go().error is None


def test_many_failed_calls_in_one_reply_count_once(project, server):
    project.define("tools: read")
    server.script(sum((read(f"missing{number}") for number in range(30)), Reply()), finish("DONE"))
    assert project.go().error is None


def test_calls_that_succeed_have_a_bound_too(project, server, monkeypatch):
    monkeypatch.setattr(_limits, "AGENT_TOOL_CALLS", 7)
    project.define("tools: read")
    server.script(read("chart.json"))
    assert (project.go().error.code, len(server.requests)) == ("AGENT_STUCK", 7)
