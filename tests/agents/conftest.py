import pytest
from support.agent_project import AgentProject
from support.model_server import ModelServer


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def executor():
    """Tests of the other executors parametrize this."""
    return "builtin"


@pytest.fixture
def project(tmp_path, server, executor, monkeypatch):
    project = AgentProject(tmp_path, server, executor)
    project.adopt(monkeypatch)
    return project
