"""`examples/digest`: a later run pays only for the documents that changed."""

import pytest
from support import digest
from support.agent_project import AgentProject
from support.model_server import ModelServer

import hyperchart as hc


@pytest.mark.timeout(900)
@pytest.mark.parametrize("size", [5, pytest.param(2_000, marks=pytest.mark.slow)])
def test_after_thirteen_edits_the_next_run_makes_twelve_requests(tmp_path, monkeypatch, size):
    with ModelServer(digest.summarise) as server:
        project = AgentProject(tmp_path, server)
        project.adopt(monkeypatch)
        digest.fill(folder := project.root / "documents", size)
        assert hc.run(digest.CHART).output == {"documents": size}
        assert len(server.requests) == size
        digest.edit(folder)
        assert hc.run(digest.CHART).cache.hits == 3 * (size - 2)
        assert len(server.requests) == size + digest.REQUESTS_AFTER_EDITS
    assert project.read("DIGEST.md") == digest.expected(folder)
