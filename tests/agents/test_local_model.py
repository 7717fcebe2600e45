"""The default executor on a real model, through the real command."""

import pytest
from support.action_bench import shell
from support.cli import Project
from support.local_model import Llama
from support.services import running

pytestmark = [pytest.mark.local_model, pytest.mark.timeout(900)]

SETTINGS = """
    model = "openai-chat:smollm2"

    [executors.builtin]
    finish = "json"
    settings = { temperature = 0, max_tokens = 400 }
"""
PROMPT = """
    You name capitals, and the event is always DONE.
    For Spain, you answer {"event": "DONE", "output": {"capital": "Madrid"}}
    For Italy, you answer {"event": "DONE", "output": {"capital": "Rome"}}
"""
REPLY = {
    "type": "object",
    "properties": {"capital": {"type": "string", "minLength": 1, "maxLength": 20}},
    "required": ["capital"],
    "additionalProperties": False,
}


def test_a_real_model_finishes_is_rejected_goes_on_and_is_metered(tmp_path):
    work = {
        "action": {"kind": "agent", "name": "geographer", "task": "Name France's capital.", "reply": REPLY},
        "validate": shell("test -f seen || { touch seen; echo Say it once more. >&2; exit 1; }"),
        "retries": 1,
        "transitions": {"DONE": "end"},
    }
    states = {"work": work, "end": {"kind": "final"}}
    with running(Llama) as llama:
        project = Project(tmp_path, OPENAI_BASE_URL=f"{llama.url}/v1", OPENAI_API_KEY="none")
        project.write("hyperchart.toml", SETTINGS)
        project.write("agents/geographer.md", PROMPT)
        project.write(
            "c.json", {"id": "c", "initial": "work", "output": "${{ result('work') }}", "states": states}
        )
        run = project.json("run", "c.json")
        generated = llama.tokens_generated()

    assert run["status"] == "complete" and run["output"]["capital"]
    first, second = (fact["usage"] for fact in project.facts() if fact["kind"] == "spent")
    assert second["input_tokens"] > first["input_tokens"] + first["output_tokens"] // 2
    assert run["usage"]["output_tokens"] == generated > 0 and run["usage"]["cost_usd"] is None
    shown = project.run("output", "last", "work").stdout
    assert "Say it once more." in shown and "finish   DONE" in shown
