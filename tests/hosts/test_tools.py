"""The tools, through the real MCP client."""

import json
import subprocess
import sys
from urllib.parse import parse_qs, urlsplit
from urllib.request import ProxyHandler, build_opener

import pytest
from support.agent_clients import set_up
from support.cli import Project, eventually
from support.hosting import DONE, chart, gate, held_until, hosted, shell
from support.inspector import Served
from support.manual import page
from support.model_server import ModelServer, bash, finish

from hyperchart._mcp import replies


def test_the_manual_lists_every_tool_and_hosts_see_only_real_parameters(project):
    with hosted(project) as host:
        tools = host.tools()
        assert host.call("runs") == {"runs": []}
        assert "RUN_NOT_FOUND" in host.refusal("wait", run="nope")
    assert [name for name in tools if f"`{name}`" not in page("hosts.md")] == []
    assert list(tools["wait"].input_schema["properties"]) == ["run", "seconds"]
    assert list(tools["respond"].input_schema["properties"]) == [
        *("run", "seq_id", "event", "output_json", "output", "edits"),
        *("model", "executor", "max_cost", "max_tokens", "no_cache", "temporal"),
    ]
    assert not project.home.exists()


@pytest.mark.slow
def test_a_run_outlives_its_host_and_another_host_stops_and_resumes_it(project):
    project.write("c.json", chart(work=held_until("go", "done")))
    with hosted(project) as host:
        host.call("run", file="c.json", run_id="r")
        project.wait_for_file("started")
    with hosted(project) as host:
        assert host.call("wait", run="r", seconds=0.2)["status"] == "running"
        assert host.call("stop", run="r")["status"] == "stopped"
        assert host.call("resume", run="r")["status"] == "running"
    project.write("go", "")
    project.wait_for_status("complete")


@pytest.mark.slow
def test_a_python_chart_is_read_afresh_and_cannot_disturb_the_server(project):
    project.write(
        "charts/demo.py",
        """
        import hyperchart as hc
        from _names import TARGET

        print("not a message of the protocol")
        ask = hc.state(hc.user(prompt="Go?"), transitions={"GO": TARGET})
        chart = hc.chart(id="demo", initial="ask", states={"ask": ask, "done": hc.final()})
        """,
    )
    with hosted(project) as host:
        assert [each["name"] for each in host.call("charts")["charts"]] == ["demo"]
        project.write("charts/_names.py", "TARGET = 'nowhere'")
        found = host.call("check", file="demo")
        assert not found["ok"] and "nowhere" in found["diagnostics"][0]["message"]
        assert "nowhere" in host.refusal("run", file="demo")
        project.write("charts/_names.py", "import os; os._exit(7)")
        assert "status 7" in host.refusal("check", file="demo")
        project.write("charts/_names.py", "TARGET = 'done'")
        assert host.call("check", file="demo")["ok"]
        played = host.call("simulate", file="demo", scenario={"replies": {"ask": [{"event": "GO"}]}})
        assert (played["outcome"], played["invocations"][0]["prompt"]) == ("complete", "Go?")
        assert host.call("explore", file="demo")["findings"] == []
        assert "CHART_NOT_FOUND" in host.refusal("check", file="--help")
        assert "CHART_NOT_FOUND" in host.refusal("check", file="a\0b")


@pytest.mark.slow
def test_a_failed_run_is_read_retried_redone_forked_and_rewound(project):
    states = {"a": shell("echo a >> trail", "b"), "b": shell("echo no luck >&2; test -e mended", "done")}
    project.write("c.json", chart(**states))
    project.write("hyperchart.toml", 'notify = "sleep 1"')  # The driver stays on after the ending.
    with hosted(project) as host:
        host.call("run", file="c.json", run_id="r")
        assert host.call("wait", run="r")["error"]["path"] == "b"
        assert "[stderr]\nno luck" in host.call("output", run="r", path="b")["text"]
        assert "run failed" in host.call("log", run="r")["facts"][1]
        project.write("mended", "")
        assert host.call("retry", run="r")["plan"]["keeps"] == 1
        assert host.call("wait", run="r")["status"] == "complete"
        project.write("c.json", chart(**states | {"a": shell("echo A >> trail", "b")}))
        assert [each["path"] for each in host.call("explain", run="r")["states"]] == ["a"]
        plan = host.call("redo", run="r", stale=True, dry_run=True)
        assert [each["path"] for each in plan["runs_again"]] == ["a", "b"]
        assert "dry_run" in host.refusal("redo", run="r", stale=True, offset=1)
        assert project.read("trail") == "a\n"
        host.call("redo", run="r", stale=True)
        assert host.call("wait", run="r")["status"] == "complete"
        assert project.read("trail") == "a\nA\n"
        assert host.call("fork", run="r", run_id="copy")["run_id"] == "copy"
        assert host.call("rewind", run="r", before="b")["error"]["code"] == "REWOUND"
        assert [each["run_id"] for each in host.call("runs")["runs"]] == ["copy", "r"]


def test_long_lists_and_texts_come_in_pages_that_lose_nothing(project):
    each = {"kind": "map", "over": "${{ arg('items') }}", "initial": "ask", "on_done": "done"}
    each["states"] = {"ask": gate("${{ item() }}"), "done": DONE}
    project.write("c.json", {**chart(each=each), "args": {"items": {"schema": {"type": "array"}}}})
    items = [f"{number} " + "word " * 2000 + "end" for number in range(45)]
    with hosted(project) as host:

        def pages(tool, **arguments):
            offset = 0
            while offset is not None:
                reply = host.call(tool, **arguments, offset=offset)
                assert len(json.dumps(reply, ensure_ascii=False)) < replies.REPLY_CHARS + 200
                offset = reply.get("next_offset")
                yield reply

        host.call("run", file="c.json", run_id="r", args={"items": items})
        assert host.call("wait", run="r")["totals"] == {"gates": 45}
        paths = [each["path"] for reply in pages("status", run="r") for each in reply["gates"]]
        assert paths == [f"each#{number}.ask" for number in range(45)]
        assert items[44] in "".join(reply["text"] for reply in pages("output", run="r", path=paths[44]))


@pytest.mark.slow
def test_steering_reaches_the_agent(tmp_path):
    def model(request):
        return finish("DONE") if "Wrap it up" in request.text else bash("sleep 0.1")

    with ModelServer(model) as server:
        env, settings = set_up("builtin", tmp_path / "user", server)
        project = Project(tmp_path, **env)
        project.write("hyperchart.toml", settings)
        project.write("agents/worker.md", "---\ndescription: Works\ntools: bash\n---\nYou work.")
        work = {
            "action": {"kind": "agent", "name": "worker", "task": "Work."},
            "transitions": {"DONE": "done"},
        }
        project.write("c.json", chart(work=work))
        with hosted(project) as host:
            host.call("run", file="c.json", run_id="r")
            eventually(lambda: server.requests)
            host.call("steer", run="r", path="work", message="Wrap it up")
            ended = host.call("wait", run="r")
    assert ended["status"] == "complete" and ended["usage"]["cost_usd"] > 0


def test_view_gives_the_address_of_one_live_inspector(project):
    project.write("c.json", chart(approve=gate()))
    project.run("run", "c.json", "--run-id", "r", status=3)
    with hosted(project) as host:
        url = host.call("view", run="last")["url"]
        address = urlsplit(url)
        assert address.hostname == "127.0.0.1" and parse_qs(address.query)["token"] and url.endswith("/r")
        with build_opener(ProxyHandler({})).open(url) as answer:
            assert b"<html" in answer.read()
        assert urlsplit(host.call("view", file="c.json")["url"]).port == address.port
        assert "RUN_NOT_FOUND" in host.refusal("view", run="nope")


def test_without_the_extra_both_commands_say_what_to_install(project):
    program = "import sys; sys.modules['mcp'] = None; from hyperchart._cli import main; main()"
    for args in (["mcp"], ["install", "pi"]):
        done = subprocess.run(
            [sys.executable, "-c", program, *args], env=project.env, input="", capture_output=True, text=True
        )
        assert (done.returncode, done.stdout) == (2, "")
        assert "MISSING_EXTRA" in done.stderr and "hyperchart[mcp]" in done.stderr


def test_a_chart_that_the_inspector_imports_leaves_the_server_in_its_project(project, caplog):
    project.write("c.json", chart(approve=gate()))
    project.write("moves.py", "import os\nos.chdir('..')\nprint('noise')\nopen('imported', 'w').close()\n")
    with hosted(project) as host:
        served = Served(host.call("view", file="moves.py")["url"])
        assert not (project.root.parent / "imported").exists()
        assert served.json("/api/chart?name=moves.py")["diagnostics"]
        assert (project.root.parent / "imported").exists()
        assert host.call("check", file="c.json")["ok"]
    assert "Failed to parse" not in caplog.text
