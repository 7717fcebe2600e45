"""An agent's result goes through its Python type, like any other reply."""

import json

from support.model_server import finish

import hyperchart as hc

CHART = r"""
from typing import Annotated
from uuid import uuid4

from pydantic import AfterValidator, BaseModel, Field

import hyperchart as hc


class Finding(BaseModel):
    word: Annotated[str, Field(pattern=r"^\w+$"), AfterValidator(str.upper)]
    id: str = Field(default_factory=lambda: uuid4().hex)


found = hc.state(hc.agent("worker", task="Find it.", reply=Finding), transitions={"DONE": "done"})
output = {"whole": hc.result(found), "word": hc.result(found).word, "id": hc.result(found).id}
chart = hc.chart(id="typed", initial="a", output=output, states={"a": found, "done": hc.final()})
"""


def test_an_agent_is_told_what_the_type_refuses_and_its_result_is_stored_as_validated(project, server):
    project.define()
    project.write("typed.py", CHART)
    steps = [finish("DONE", {"word": "two words"}), finish("DONE", {"word": "café"})]
    server.respond = lambda request: steps[request.turn]
    got = hc.run(project.root / "typed.py", model="openai-chat:scripted").output
    assert (got["whole"].word, got["word"], got["whole"].id) == ("CAFÉ", "CAFÉ", got["id"])
    assert len(server.requests) == 2
    assert "x-python-type" not in json.dumps(server.requests[0].tools)
