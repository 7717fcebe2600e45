"""A conversation that goes on after its project was copied."""

import shutil

import pytest
from support.model_server import bash, finish

import hyperchart as hc


@pytest.mark.parametrize("copied", [False, True])
def test_an_agent_is_told_of_its_new_working_directory(project, server, tmp_path, monkeypatch, copied):
    project.define("tools: bash")
    server.script(bash("true"), bash("pwd > where"), finish("DONE"))
    assert project.go(max_tokens=1).status == "stopped"
    place = shutil.copytree(project.root, tmp_path.resolve() / "copy") if copied else project.root
    monkeypatch.delenv("HYPERCHART_HOME")
    monkeypatch.chdir(place)
    assert hc.open_run("r").resume(max_tokens=10**6).status == "complete"
    assert (f"is now {place}." in server.requests[1].text) == copied
    assert list(tmp_path.rglob("where")) == [tmp_path / place.name / "where"]
    assert (place / "where").read_text() == f"{place}\n"
