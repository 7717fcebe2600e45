"""A changed file at a gate, through the command line and the real MCP client."""

from pathlib import Path

import pytest
from mcp.types import ElicitResult
from support.hosting import hosted
from support.reviews import publishing


def parked(project, **ask):
    project.write("c.json", publishing(**ask))
    return project.json("run", "c.json", "--run-id", "r", status=3)["gates"][0]["seq_id"]


def test_the_tool_passes_the_choice_on_and_says_where_a_discarded_file_went(project):
    which = {"run": "r", "seq_id": parked(project), "event": "YES"}
    project.write("a.txt", "mine\n")
    with hosted(project) as host:
        assert "ARTIFACT_CHANGED" in host.refusal("respond", **which)
        (saved,) = host.call("respond", **which, edits="discard")["saved"]
        assert host.call("wait", run="r")["status"] == "complete"
    assert (project.read("published"), Path(saved["saved_as"]).read_text()) == ("draft\n", "mine\n")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_form_asks_about_a_file_that_was_changed_while_the_last_one_was_open(project, mode):
    reply = {"type": "object", "properties": {"edits": {"type": "integer"}}}
    which, forms = {"run": "r", "seq_id": parked(project, reply=reply)}, []

    def person(form):
        forms.append(form)
        project.write("a.txt", "mine\n")
        choice = {"files.edits": "keep"} if "files.edits" in form.requested_schema["required"] else {}
        return ElicitResult(action="accept", content={"event": "YES", "edits": 2, **choice})

    with hosted(project, person, mode=mode) as host:
        if mode == "legacy":  # Otherwise the SDK sees that the question has changed, and asks it again.
            assert "ARTIFACT_CHANGED" in host.refusal("respond", **which)
        host.call("respond", **which)
        assert host.call("wait", run="r")["status"] == "complete"
    assert ["a.txt (changed)" in form.message for form in forms] == [False, True]
    assert project.read("published") == "mine\n"
    (answer,) = (fact for fact in project.facts("r") if "by" in fact)
    assert (answer["output"], answer["by"]["edits"]) == ({"edits": 2}, "keep")
