"""The server, as a client other than its page meets it."""

import json
import signal
import socket
import subprocess
import sys
from hashlib import sha256

import psutil
import pytest
from support import manual
from support.cli import Project, eventually
from support.inspector import FINAL, MARKUP, Served, batch, chart, review, shell, until
from support.services import Postgres, shared

from hyperchart._settings import load_settings
from hyperchart._web import serve_in_background

REPORT = f"{MARKUP}\nFeedback: none\n".encode()


@pytest.fixture(scope="module")
def waiting(tmp_path_factory):
    """One server for the tests that change nothing: `r` waits at its gate, and `other` has another report."""
    project = Project(tmp_path_factory.mktemp("waiting"))
    project.write("c.json", review())
    for run_id, text in (("other", "Private."), ("r", MARKUP)):
        project.write("text.md", f"{text}\n")
        project.run("run", "c.json", "--run-id", run_id, status=3)
    with project.start("view", "--no-open") as process:
        served = Served(process.stdout.readline().strip(), process)
        served.project = project
        yield served


@pytest.mark.parametrize(
    "path",
    ["", "/runs", "/runs/r", "/runs/r/overview", "/home", "/events", "/chart?name=c.json", "/none"],
)
def test_every_route_under_api_needs_the_token(waiting, path):
    for how in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer \xe9"}, {"body": {}}):
        reply = waiting.request(f"/api{path}", token=False, **how)
        assert (reply.status, reply.code) == (401, "UNAUTHORIZED")


def test_the_public_routes_give_what_the_commands_print(waiting):
    runs = waiting.json(f"/api/runs?token={waiting.token}", token=False)
    assert runs == waiting.project.json("runs") and len(runs["runs"]) == 2
    assert waiting.json("/api/runs/last") == runs["runs"][0]
    assert waiting.request("/api/runs/none").status == 404


def test_another_host_or_origin_is_refused_even_with_the_token(waiting):
    for path in ("/", "/api/runs"):
        for host in ("other.invalid", f"localhost.other.invalid:{waiting.port}", "127.0.0.1@other.invalid"):
            assert waiting.request(path, Host=host).code == "WRONG_HOST"
        assert waiting.request(path, Host=f"localhost:{waiting.port}").status == 200
    for origin in ("http://other.invalid", "null", f"http://127.0.0.1:{waiting.port + 1}"):
        reply = waiting.request("/api/runs/r/stop", body={}, Origin=origin)
        assert (reply.status, reply.code) == (403, "WRONG_ORIGIN")
    assert waiting.json("/api/runs/r", Origin=f"http://127.0.0.1:{waiting.port}")["status"] == "waiting"


def test_it_listens_only_on_loopback(waiting):
    sockets = psutil.Process(waiting.process.pid).net_connections()
    assert [tuple(s.laddr) for s in sockets if s.status == "LISTEN"] == [("127.0.0.1", waiting.port)]


def test_every_answer_has_a_strict_policy_and_the_page_has_no_token(waiting):
    for path in ("/", "/static/main.js", "/api/runs", "/none"):
        reply = waiting.request(path, token=False)
        policy = reply.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy and "*" not in policy and "http" not in policy
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
        assert waiting.token.encode() not in reply.body and "Set-Cookie" not in reply.headers


def test_only_a_runs_own_pinned_files_are_served_and_never_as_a_page(waiting):
    waiting.project.write("report.md", "Changed since.")
    reply = waiting.request(f"/api/runs/r/files/{sha256(REPORT).hexdigest()}")
    assert reply.body == REPORT
    assert reply.headers["Content-Type"] == "application/octet-stream"
    assert reply.headers["Content-Disposition"] == 'attachment; filename="report.md"'
    assert "sandbox" in reply.headers["Content-Security-Policy"]
    foreign = sha256(b"Private.\nFeedback: none\n").hexdigest()
    assert waiting.request(f"/api/runs/other/files/{foreign}").status == 200
    for path in (
        f"/api/runs/r/files/{foreign}",
        f"/api/runs/r/preview?sha256={foreign}",
        "/api/runs/r/files/..%2F..%2F..%2F..%2Ftext.md",
        "/api/runs/r/preview?path=text.md",
        "/api/runs/r/output?invocation=999",
        "/static/../routes.py",
        "/static/%2e%2e/routes.py",
    ):
        assert waiting.request(path).status == 404, path


def test_previews_are_bounded_and_only_bitmaps_are_images(project, serve):
    files = {"a.png": b"\x89PNG\r\n\x1a\n\0", "b.svg": b"<svg/>", "c.bin": b"\0", "d.md": b"x" * 300_000}
    for name, content in files.items():
        (project.root / f"{name}.in").write_bytes(content)
    line = f"for f in {' '.join(files)}; do cp $f.in $f; done; head -c 100000 d.md"
    work = shell(line, "end", artifacts={name[0]: name for name in files})
    project.write("c.json", chart({"work": work, "end": FINAL}))
    project.run("run", "c.json", "--run-id", "r")
    served = serve()
    png, svg, binary, long = (
        served.json(f"/api/runs/r/preview?path={name}&sha256={sha256(content).hexdigest()}")
        for name, content in files.items()
    )
    assert png["image"].startswith("data:image/png;base64,")
    assert svg == {"text": "<svg/>", "cut": False} and binary == {}
    assert long["cut"] and len(long["text"]) == 256 * 1024
    [stream] = served.json("/api/runs/r/output?invocation=2")["streams"]
    assert (stream["skipped"], len(stream["text"])) == (100_000 - 65_536, 65_536)


def test_a_chart_that_was_not_offered_is_neither_loaded_nor_started(waiting):
    waiting.project.write("stray.py", "open('loaded', 'w')")
    assert waiting.request("/api/chart?name=stray.py").code == "CHART_NOT_FOUND"
    assert waiting.request("/api/runs", body={"chart": "stray.py"}).code == "CHART_NOT_FOUND"
    assert not (waiting.project.root / "loaded").exists()


@pytest.mark.parametrize(
    ("path", "body", "code"),
    [
        ("overview?at=soon", None, "INVALID_REQUEST"),
        ("journal?offset=-1", None, "INVALID_REQUEST"),
        ("state?path=aprove", None, "UNKNOWN_PATH"),
        ("nothing", None, "ROUTE_NOT_FOUND"),
        ("delete", {}, "ACTION_NOT_FOUND"),
        ("respond", b"{", "INVALID_REQUEST"),
        ("respond", {"gate": 4.5, "event": "SHIP"}, "INVALID_REQUEST"),
        ("respond", {"gate": 4, "event": "SHIP", "output": {"note": 1}}, "INVALID_ANSWER"),
        ("steer", {"path": "draft", "message": "Hurry."}, "RUN_NOT_LIVE"),
        ("redo", {"paths": ["draft"], "planned_at": 2}, "PLAN_OUTDATED"),
    ],
)
def test_a_bad_request_is_refused_by_name_and_changes_nothing(waiting, path, body, code):
    before = waiting.json("/api/runs/r")
    reply = waiting.request(f"/api/runs/r/{path}", body=body)
    assert reply.status in (400, 404) and reply.code == code
    assert waiting.json("/api/runs/r") == before


def test_the_command_refuses_what_it_cannot_show(waiting):
    refusal = waiting.project.refusal
    assert refusal("view", "none")["code"] == "RUN_NOT_FOUND"
    assert refusal("view", "none.yaml")["code"] == "CHART_NOT_FOUND"
    assert refusal("view", "--port", waiting.port)["code"] == "PORT_UNAVAILABLE"
    assert refusal("view", "--html", "out.html")["code"] == "USAGE"


def test_a_missing_extra_is_named(project):
    hidden = "import sys; sys.modules['uvicorn'] = None; from hyperchart._cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", hidden, "view"],
        cwd=project.root,
        env=project.env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and "install 'hyperchart[view]'" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_run_that_it_started_outlives_it_and_an_open_page_does_not_hold_it_up(project, serve):
    project.write("charts/slow.json", chart({"work": shell(until("go"), "end"), "end": FINAL}))
    served = serve()
    assert served.json("/api/runs", body={"chart": "charts/slow.json"})["status"] == "running"
    with socket.create_connection(("127.0.0.1", served.port)) as page:
        page.sendall(f"GET /api/events?token={served.token} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        assert b"text/event-stream" in page.recv(4096)
        served.process.send_signal(signal.SIGINT)
        _, said = served.process.communicate(timeout=60)
    project.write("go", "")
    assert served.process.returncode == 0 and "Traceback" not in said
    project.wait_for_status("complete")


def test_a_run_read_fact_by_fact_is_the_run_read_afresh(project, serve):
    project.write("c.json", batch(["a", "b", "c"]))
    project.write("break-1", "")
    project.run("run", "c.json", "--run-id", "r")
    (project.root / "break-1").unlink()
    project.run("retry", "r")
    served = serve()
    facts = range(1, served.json("/api/runs/r/overview")["fact"]["seq"] + 1)
    forward = [served.json(f"/api/runs/r/overview?at={at}") for at in facts]
    backward = [served.json(f"/api/runs/r/overview?at={at}") for at in reversed(facts)]
    assert forward == backward[::-1]
    counts = [each["statuses"]["items"]["counts"] for each in forward]
    assert {"done": 2, "failed": 1} in counts and counts[-1] == {"done": 3}


def test_a_run_that_is_deleted_and_made_again_is_not_mistaken_for_the_old_one(project, serve):
    served = serve()
    for items in (["a"], ["a", "b"]):
        project.write("c.json", batch(items))
        project.run("run", "c.json", "--run-id", "r")
        assert served.json("/api/runs/r/instances?path=items")["total"] == len(items)
        project.run("delete", "r", "--yes")


def test_it_starts_shows_and_answers_a_run_in_postgres(project, serve):
    project.env["HYPERCHART_STORE"] = shared(Postgres).new_address()
    project.write("c.json", review())
    project.write("text.md", "Hello.\n")
    served = serve("c.json")
    served.json("/api/runs", body={"chart": "c.json", "run_id": "r"})
    [gate] = eventually(lambda: served.json("/api/runs/r")["gates"])
    [file] = served.json("/api/runs/r/state?path=approve")["gate"]["artifacts"]
    assert served.request(f"/api/runs/r/files/{file['sha256']}").body.startswith(b"Hello.")
    served.json(
        "/api/runs/r/respond", body={"gate": gate["seq_id"], "event": "SHIP", "output": {"note": "ok"}}
    )
    eventually(lambda: served.json("/api/runs/r/overview")["status"] == "complete")
    assert project.json("status", "r")["output"] == {"note": "ok"}
    assert not list(project.home.glob("*.sqlite*")) + list(project.home.glob("*.db"))


def test_a_host_can_serve_it_from_a_thread(waiting, monkeypatch, capfd):
    for name in ("HYPERCHART_STORE", "HYPERCHART_BLOBS"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "HYPERCHART_HOME"):
        monkeypatch.setenv(name, waiting.project.env[name])
    inspector = serve_in_background(load_settings(waiting.project.root))
    try:
        assert inspector.address(run="other").endswith("#/runs/other")
        assert inspector.address(chart=str(waiting.project.root / "c.json")).endswith("#/charts/c.json")
        assert json.loads(Served(inspector.address()).request("/api/chart?name=c.json").body)["runnable"]
    finally:
        inspector.close()
    assert capfd.readouterr() == ("", "")


def test_the_manual_can_be_followed(project):
    manual.follow(manual.page("inspector.md"), project)
