"""What can go wrong in a stream after its status has said that all is well."""

import pytest
from support.model_server import Reply, finish

from hyperchart._machine import facts

RESPONSES, CHAT = "openai:scripted", "openai-chat:scripted"
HEAD = {"id": "r", "object": "response", "created_at": 1, "model": "scripted", "output": []}
CREATED = {"type": "response.created", "response": {**HEAD, "status": "in_progress"}}
CHUNK = {"id": "r", "created": 1, "model": "scripted", "choices": [{"index": 0, "delta": {"content": "Hel"}}]}

CLAUDE, GEMINI = "anthropic:claude-sonnet-4-6", "google:gemini-3.8-flash"
MESSAGE = {"id": "r", "type": "message", "role": "assistant", "model": "claude-sonnet-4-6", "content": []}
CALL = {"type": "tool_use", "id": "call", "name": "finish", "input": {}}
ARGUMENTS = {"type": "input_json_delta", "partial_json": '{"event": "DONE"}'}
CLAUDES_START = (
    {"type": "message_start", "message": {**MESSAGE, "usage": {"input_tokens": 9, "output_tokens": 1}}},
    {"type": "content_block_start", "index": 0, "content_block": CALL},
    {"type": "content_block_delta", "index": 0, "delta": ARGUMENTS},
)
GEMINIS_START = {
    "candidates": [{"content": {"role": "model", "parts": [{"text": "Hel"}]}}],
    "usageMetadata": {"promptTokenCount": 9, "totalTokenCount": 9},
}


def refusal(code):
    failed = {**HEAD, "status": "failed", "error": {"code": code, "message": "No."}}
    return CREATED, {"type": "response.failed", "response": failed}


@pytest.mark.parametrize(
    ("model", "events", "code", "is_counted"),
    [
        (RESPONSES, refusal("insufficient_quota"), "PROVIDER_QUOTA", False),
        (RESPONSES, refusal("server_error"), "PROVIDER_UNAVAILABLE", False),
        (RESPONSES, refusal("invalid_prompt"), "PROVIDER_ERROR", False),
        (RESPONSES, (CREATED,), "PROVIDER_UNAVAILABLE", True),
        (CHAT, (CHUNK,), "PROVIDER_UNAVAILABLE", True),
        (CLAUDE, CLAUDES_START, "PROVIDER_UNAVAILABLE", True),
        (GEMINI, (GEMINIS_START,), "PROVIDER_UNAVAILABLE", True),
    ],
)
def test_it_is_the_providers_failure_and_only_a_begun_reply_is_counted(
    project, server, model, events, code, is_counted
):
    project.chart({"backoff": {"attempts": 1}})
    server.script(Reply(events=events))
    assert (project.go(model=model).error.code, len(server.requests)) == (code, 1)
    assert [fact.usage.estimated for fact in project.journal(facts.Spent)] == [True] * is_counted


@pytest.mark.slow
def test_a_server_that_cannot_stream_is_told_apart_and_can_be_used(project, server):
    project.chart({"backoff": {"attempts": 1}})
    server.respond = lambda request: Reply(events=()) if request.body.get("stream") else finish("DONE")
    run = project.go()
    assert "stream = false" in run.error.message
    project.configure("[executors.builtin]\nstream = false")
    assert project.json("retry", "r")["status"] == "complete"
