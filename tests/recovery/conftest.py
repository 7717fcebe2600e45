import pytest
from support.agent_project import AgentProject
from support.model_server import ModelServer


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def project(tmp_path, server, monkeypatch):
    """A scratch project that both the command and this process work in."""
    project = AgentProject(tmp_path, server)
    project.adopt(monkeypatch)
    return project
