"""An id names one run, in every host."""

import os
from contextlib import closing

import pytest
from support.hosting import chart, gate, hosted
from support.inspector import Served

import hyperchart as hc
from hyperchart._runtime.engine import Engine
from hyperchart._settings import load_settings
from hyperchart._web import serve_in_background


@pytest.fixture
def made_up(project, monkeypatch):
    """The id of a waiting run. This process works in its project too."""
    project.write("c.json", chart(ask=gate()))
    monkeypatch.setattr(os, "environ", dict(project.env))
    monkeypatch.chdir(project.root)
    return hc.run("c.json").id


def test_python_takes_a_whole_id_or_last(made_up):
    assert hc.open_run("last").id == hc.open_run(made_up).id
    with pytest.raises(hc.HyperchartError, match="no run"):
        hc.open_run(made_up[:-1])


def test_http_takes_a_whole_id_or_last_on_every_route(made_up):
    with closing(serve_in_background(load_settings())) as inspector:
        served = Served(inspector.address())
        for route, body in (("", None), ("/overview", None), ("/graph", None), ("/stop", {})):
            assert served.request(f"/api/runs/{made_up[:-1]}{route}", body=body).code == "RUN_NOT_FOUND"
            assert served.request(f"/api/runs/last{route}", body=body).status == 200


@pytest.mark.slow
def test_mcp_takes_no_prefix_even_where_it_starts_the_command(project, made_up):
    calls = {tool: {} for tool in ("status", "stop", "resume", "explain", "retry", "fork", "view")}
    calls |= {"redo": {"paths": ["ask"]}, "rewind": {"to": 1}, "respond": {"seq_id": 2, "event": "OK"}}
    with hosted(project) as host:
        for tool, arguments in calls.items():
            assert "RUN_NOT_FOUND" in host.refusal(tool, run=made_up[:-1], **arguments)
        assert host.call("explain", run="last")["run_id"] == made_up


def test_a_chosen_id_that_looks_generated_takes_no_prefix(made_up):
    stem, run = made_up[:-8], hc.open_run(made_up)
    run.export("run.zip")
    chosen = [
        hc.run("c.json", run_id=f"{stem}20260101"),
        run.fork(run_id=f"{stem}20260202"),
        hc.import_run("run.zip", run_id=f"{stem}20260303"),
    ]
    generated = chosen[0].fork().id
    run.delete()
    hc.import_run("run.zip")
    with Engine() as engine:
        for run_id in (made_up, generated):
            assert engine.store.resolve(run_id[:-1], prefix=True) == run_id
        for each in chosen:
            with pytest.raises(hc.HyperchartError, match="no run"):
                engine.store.resolve(each.id[:-1], prefix=True)
    with pytest.raises(hc.HyperchartError, match="reserved"):
        hc.run("c.json", run_id="last")


def test_a_delete_that_is_typed_twice_takes_one_run(project, made_up):
    for run_id in (made_up[:-4], "newest"):
        hc.run("c.json", run_id=run_id)
    for name in ("last", made_up[:-4]):
        project.run("delete", name, "--yes")
        assert project.refusal("delete", name, "--yes")["code"] == "NOT_CONFIRMED"
    assert project.json("status", made_up[:-4])["run_id"] == made_up
