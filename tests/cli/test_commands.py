import json
import re

import pytest
from support.cli import eventually
from support.documents import chart, each, function, gate, ref, sh, until_file
from support.manual import follow, page

from hyperchart._cli.app import COMMANDS

NAMES = [name for group in COMMANDS.values() for name in group]
HOSTILE = '\x1b]0;title\x07\x1b[31m[bold red]x[/] <b>"y"</b> --> z["'


def test_init_writes_a_chart_that_simulates_and_overwrites_nothing(project):
    project.write("hyperchart.toml", "# mine\n")
    assert project.json("init")["kept"] == ["hyperchart.toml"]
    assert project.read("hyperchart.toml") == "# mine\n"
    assert project.json("check", "hello")["diagnostics"] == []
    assert project.json("simulate", "hello")["outcome"] == "complete"
    assert "--model" in project.refusal("run", "hello")["message"]
    assert project.json("init")["written"] == []


def test_every_command_has_help_and_is_in_the_manual(project):
    listing, manual = project.run("--help").stdout, page("cli.md")
    from hyperchart._cli.app import cli

    for name in NAMES:
        assert f"  {name} " in listing and f"`{name}" in manual
        for parameter in cli.get_command(None, name).params:
            assert all(flag in manual for flag in parameter.opts if flag.startswith("--")), parameter.opts


@pytest.mark.parametrize("name", ["cli.md", "charts.md", "migrating.md", "settings.md", "secrets.md"])
def test_a_page_of_the_manual_can_be_followed(project, name):
    follow(page(name), project)


def test_bad_input_is_refused_with_a_code_and_changes_nothing(project):
    project.write("c.json", chart({"s": sh("true")}, args={"n": {"schema": {"type": "integer"}}}))
    project.write("bad.json", chart({"s": sh("true", "nowhere")}))
    refusals = {
        ("rum",): "USAGE",
        ("run", "c.json", "--max-cost", "nan"): "INVALID_OPTION",
        ("run", "none.json"): "CHART_NOT_FOUND",
        ("run", "bad.json"): "INVALID_CHART",
        ("run", "c.json"): "INVALID_ARGUMENTS",
        ("run", "c.json", "--arg", "n=many"): "INVALID_ARGUMENTS",
        ("run", "c.json", "--args-json", "[1]"): "INVALID_ARGUMENTS",
        ("run", "c.json", "--args-file", "none.yaml"): "INVALID_ARGUMENTS",
        ("run", "c.json", "--arg", "n=1", "--run-id", "../up"): "INVALID_RUN_ID",
        ("status", "last"): "RUN_NOT_FOUND",
        ("graph", "none"): "CHART_NOT_FOUND",
    }
    assert {command: project.refusal(*command)["code"] for command in refusals} == refusals
    assert project.json("runs") == {"runs": []}


def test_an_argument_is_text_unless_its_schema_or_default_says_otherwise(project):
    declared = {"text": {}, "n": {"schema": {"type": "integer"}}, "flag": {"default": False}, "file": {}}
    project.write(
        "c.json", chart({"s": sh("true")}, args=declared, output=[ref(f"arg('{n}')") for n in declared])
    )
    (project.root / "args.yaml").write_bytes("\ufefffile: NO\r\nn: 1\r\n".encode())
    given = ("--arg", "text=007", "--arg", "n=7", "--arg", "flag=true", "--args-file", "args.yaml")
    assert project.json("run", "c.json", *given, "--run-id", "a")["output"] == ["007", 7, True, "NO"]
    assert project.refusal("run", "c.json", *given, "--run-id", "a")["code"] == "RUN_EXISTS"
    again = project.json("restart", "a")
    assert again["output"] == ["007", 7, True, "NO"]
    assert [run["run_id"] for run in project.json("runs")["runs"]] == [again["run_id"], "a"]
    assert project.refusal("delete", "a")["code"] == "NOT_CONFIRMED"
    project.run("delete", "a", "--yes")
    assert project.refusal("status", "a")["code"] == "RUN_NOT_FOUND"


def test_what_user_code_prints_stays_off_stdout(project):
    project.write(
        "steps.py", "import os\nprint('at import')\ndef loud(): print('hi'); os.system('echo child')"
    )
    project.write("c.json", chart({"s": function("loud")}))
    done = project.run("run", "c.json", "--json")
    assert json.loads(done.stdout)["status"] == "complete"
    assert {"at import", "hi", "child"} <= set(done.stderr.splitlines())


def test_a_failed_run_says_where_why_and_what_to_type(project):
    project.write("c.json", chart({"s": sh("echo out; echo broken >&2; exit 7")}))
    printed = project.run("run", "c.json", "--run-id", "r", status=1).stdout
    assert "SCRIPT_FAILED at s" in printed and "broken" in printed and "hyperchart retry r" in printed
    assert project.run("output", "r", "s").stdout == "out\n--- stderr\nbroken\n"
    assert project.refusal("output", "r", "z")["code"] == "UNKNOWN_PATH"


def test_log_and_output_follow_a_live_run_to_its_end(project):
    project.write("c.json", chart({"s": sh(f"echo early; touch begun; {until_file('free')}; echo late")}))
    with project.start("run", "c.json"):
        project.wait_for_file("begun")
        with project.start("log", "last", "-f") as log, project.start("output", "last", "s", "-f") as output:
            assert output.stdout.readline() == "early\n"
            assert "started" in log.stdout.readline()
            project.write("free", "")
            assert output.stdout.read() == "late\n"
            assert log.stdout.read().endswith("run complete\n")


def test_cost_sums_the_attempts_of_a_state(project):
    project.write("c.json", chart({"m": each([1, 2], {"s": sh("sleep 0.1")})}))
    project.run("run", "c.json")
    (row,) = project.json("cost", "last")["states"]
    assert (row["path"], row["attempts"], row["cost_usd"]) == ("m.s", 2, None) and row["time_ms"] >= 200
    assert [row["path"] for row in project.json("cost", "last", "--instances")["states"]] == [
        "m#0.s",
        "m#1.s",
    ]


def test_status_log_and_graph_show_mailboxes_and_workers(project):
    worker = {
        "protocol": {"JOB": {"input": {"type": "integer"}}},
        "initial": "idle",
        "states": {
            "idle": {"kind": "receive", "on": {"JOB": "ask"}},
            "ask": gate(routes={"YES": "ack"}),
            "ack": {"kind": "reply", "target": "idle"},
        },
    }
    send = {"kind": "send_batch", "to": "p", "event": "JOB", "inputs": [1, 2, 3, 4, 5], "target": "done"}
    pool = {"actors": {"p": {"template": "W", "pool": 2}}, "actor_templates": {"W": worker}}
    project.write("c.json", chart({"send": send}, **pool))
    project.run("run", "c.json", status=3)
    (actor,) = project.json("status", "last")["actors"]
    assert (actor["queued"], [desk["message"]["input"] for desk in actor["workers"]]) == (3, [1, 2])
    assert "3 messages in its mailbox" in project.run("status", "last").stdout
    assert "worker 1 took message" in project.run("log", "last").stdout
    for form in ("mermaid", "dot"):
        assert "mailbox 3, 2 of 2 workers busy" in project.run("graph", "last", "--format", form).stdout
    statuses = {box["path"]: box["status"] for box in project.json("graph", "last")["states"]}
    assert (statuses["send"], statuses["@p.ask"]) == ("done", "waiting")


def test_escapes_and_markup_are_shown_as_text(project):
    say = sh('printf %s "$TEXT" # ' + HOSTILE, "ask", env={"TEXT": HOSTILE})
    project.write(
        "c.json", {**chart({"say": say, "ask": gate(HOSTILE, routes={HOSTILE: "done"})}), "id": HOSTILE}
    )
    shown = [project.run("run", "c.json", status=3)]
    for command in (("runs",), ("gates",), ("status", "last"), ("log", "last"), ("output", "last", "say")):
        shown.append(project.run(*command))
    shown.append(project.run("simulate", "c.json"))
    for done in shown:
        assert not re.search("[\x07\x1b]", done.stdout + done.stderr) and "[bold red]" in done.stdout
    mermaid = project.run("graph", "c.json").stdout
    assert "<b>" not in mermaid and mermaid.count("-->") == 3 and "#60;b#62;#34;y#34;" in mermaid
    assert r"<b>\"y\"</b>" in project.run("graph", "c.json", "--format", "dot").stdout


def test_simulate_names_the_actions_that_it_did_not_play(project):
    pause = {"action": {"kind": "wait", "delay_ms": 5}, "transitions": {"DONE": "ask"}}
    ask = gate(routes={"YES": "done", "NO": "more"})
    states = {"all": each([1], {"a": sh("true")}, "pause"), "pause": pause, "ask": ask}
    project.write("c.json", chart({**states, "more": each([1], {"b": sh("true")})}))
    assert "not played: more.b\n" in project.run("simulate", "c.json").stderr
    project.write("no.json", {"replies": {"ask": "NO"}})
    assert project.json("simulate", "c.json", "--scenario", "no.json")["not_played"] == []


def test_progress_names_an_exception_and_leaves_its_traceback_to_the_summary(project):
    project.write("steps.py", "def fail():\n    raise ValueError('no good')\n")
    project.write("c.json", chart({"a": function("fail")}))
    done = project.run("run", "c.json", status=1)
    assert "a: failed: FUNCTION_FAILED: ValueError: no good\n" in done.stderr
    assert "line 2, in fail" in done.stdout


def test_a_reader_that_goes_away_does_not_stop_the_run(project):
    project.write("c.json", chart({"a": sh(until_file("free"), "b"), "b": sh("touch ended")}))
    with project.start("run", "c.json") as driver:
        driver.stdout.close()
        driver.stderr.close()
        project.write("free", "")
        assert eventually(lambda: driver.poll() is not None) and driver.returncode == 0
    assert (project.root / "ended").exists()


def test_a_file_that_users_code_left_open_is_written_out_at_the_exit(project):
    code = """
        class Log:
            file = open("log.txt", "w")

        def note():
            Log.file.write("kept")
    """
    project.write("steps.py", code)
    action = {"kind": "function", "module": "./steps.py", "name": "note"}
    states = {"a": {"action": action, "transitions": {"DONE": "end"}}, "end": {"kind": "final"}}
    project.write("c.json", {"id": "c", "initial": "a", "states": states})
    project.run("run", "c.json")
    assert project.read("log.txt") == "kept"


def test_output_takes_the_path_of_a_state_in_every_item(project):
    echo = sh("echo $N", env={"N": "${{ item() }}"})
    project.write(
        "c.json", chart({"before": sh("echo no", "m"), "m": each(["x", "y"], {"s": echo}, concurrency=1)})
    )
    project.run("run", "c.json")
    assert project.run("output", "last", "m.s").stdout == "==> m#0.s\nx\n==> m#1.s\ny\n"
    assert [each["stdout"] for each in project.json("output", "last", "m.s")["attempts"]] == ["x\n", "y\n"]
