import json
from contextlib import ExitStack
from itertools import count

import pytest
from playwright.sync_api import expect, sync_playwright
from support.cli import TIMEOUT_S, Project
from support.inspector import Served
from support.pages import Desk
from support.services import require

expect.set_options(timeout=TIMEOUT_S * 1000 / 2)
_numbers = count()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def serve(project):
    """Starts `hyperchart view`. Runs that are still at work are stopped when the test ends."""
    with ExitStack() as stack:

        def start(*args):
            process = stack.enter_context(project.start("view", *args, "--no-open"))
            line = process.stdout.readline()
            assert line.startswith("http://127.0.0.1:"), process.stderr.read()
            served = Served(line.strip(), process)
            stack.callback(stop_runs, served)
            return served

        def stop_runs(served):
            if served.process.poll() is None:
                for run in json.loads(served.request("/api/runs").body)["runs"]:
                    if run["status"] == "running":
                        served.request(f"/api/runs/{run['run_id']}/stop", body={})

        yield start


@pytest.fixture(scope="module")
def browser():
    # Playwright keeps an event loop running in this thread, which no other module's tests may find there.
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require("chromium", "Chromium", setup=""))
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A test fails if its page logs an error, opens an alert or asks another host for anything."""
    context = browser.new_context(viewport={"width": 1440, "height": 900})
    context.set_default_timeout(TIMEOUT_S * 1000 / 2)
    page = context.new_page()
    page.complaints = complaints = []
    own = ("http://127.0.0.1:", "file:", "data:", "blob:")
    page.on("console", lambda said: said.type in ("error", "warning") and complaints.append(said.text))
    page.on("pageerror", lambda error: complaints.append(error.stack))
    page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith(own) or complaints.append(request.url))
    yield page
    found = list(complaints)
    context.close()
    assert not found


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A project with its inspector, for all the tests of a module."""
    project = Project(tmp_path_factory.mktemp("shared"))
    project.write("hyperchart.toml", "")
    with project.start("view", "--no-open") as process:
        yield project, Served(process.stdout.readline().strip(), process)


@pytest.fixture
def desk(shared, page, monkeypatch):
    project, served = shared
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("HYPERCHART_HOME", str(project.home))
    yield Desk(project, served, page, f"r{next(_numbers)}")
    for run in served.json("/api/runs?status=running")["runs"]:
        served.request(f"/api/runs/{run['run_id']}/stop", body={})
