"""What agents are not given, and that masking changes neither their files nor their results."""

import json
import re
import shutil
import sys
import zipfile
from pathlib import Path

import claude_agent_sdk
import pytest
from support.agent_clients import EXECUTORS
from support.cli import eventually
from support.model_server import KEY, bash, call, finish, read, say, write

from hyperchart._machine import facts

every_executor = pytest.mark.parametrize("executor", EXECUTORS)
SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in EXECUTORS[1:]]
others_when_slow = pytest.mark.parametrize("executor", ["builtin", *SLOW])
SECRET = "madeup7Hq2Lx9Vb4Nn6Zt"
WITHHELD = {
    "PGPASSWORD": "short",
    "NPM_AUTHTOKEN": SECRET,
    "X_KEY_2": "plain",
    "MYSQL_PWD": "plain",
    "DATABASE": "postgresql://ann:pw@127.0.0.1/shop",
    "npm_config_//127.0.0.1/:_authToken": SECRET,
    "CHOSEN": "plain",
}
GATE = {"action": {"kind": "user", "prompt": "Again?"}, "transitions": {"AGAIN": "work", "ENOUGH": "end"}}


def edit(request, file, old, new):
    """Each client has its own form."""
    tool = request.offered("edit_file") or request.offered("edit")
    forms = {
        "edit_file": {"path": str(file), "old_text": old, "new_text": new},
        "Edit": {"file_path": str(file), "old_string": old, "new_string": new},
        "edit": {"path": str(file), "edits": [{"oldText": old, "newText": new}]},
    }
    return call(tool, forms[tool])


def variables(text):
    return dict(line.partition("=")[::2] for line in text.splitlines())


def set_up(project, monkeypatch, env, options="", tables=""):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    header = "" if project.executor == "acp" else f"[executors.{project.executor}]\n"
    project.configure(f"{header}{options}\n{tables}")


@every_executor
def test_commands_and_servers_get_no_secret_but_those_passed_on(project, server, monkeypatch):
    notes = f"env > server.txt; exec {sys.executable} {Path(__file__).with_name('notes_server.py')}"
    set_up(
        project,
        monkeypatch,
        {**WITHHELD, "SHOWN_KEY": "a", "REGION": "north"},
        'env = { GIVEN_TOKEN = "$NPM_AUTHTOKEN" }',
        '[secrets]\nhide = ["CHO*"]\nshow = ["SHOWN_KEY"]\n'
        f'[mcp.notes]\ncommand = "sh"\nargs = {json.dumps(["-c", notes])}\nenv = {{ X_KEY_2 = "own" }}',
    )
    project.define("tools: Bash\nmcp: notes")
    server.script(bash("env > shell.txt; echo $GIVEN_TOKEN"), finish("DONE"))
    assert project.go().error is None
    shell, served = variables(project.read("shell.txt")), variables(project.read("server.txt"))
    closed = {*WITHHELD, "ANTHROPIC_API_KEY", "OPENAI_API_KEY"}
    assert not closed & shell.keys()
    assert (shell["GIVEN_TOKEN"], shell["SHOWN_KEY"], shell["REGION"]) == (SECRET, "a", "north")
    assert {name: served[name] for name in closed & served.keys()} == {"X_KEY_2": "own"}
    assert KEY in str(server.requests[0].headers)
    assert project.holders(SECRET) == []


@pytest.mark.slow
@pytest.mark.parametrize("executor", ["acp"])
def test_any_acp_agent_gets_only_its_own_keys_and_bash_drops_them(project, server, monkeypatch):
    agent = shutil.which("claude-agent-acp")
    project.write("agent.sh", f"env > client.txt; bash -c env > shell.txt; exec {agent}")
    settings = project.read("hyperchart.toml").replace(
        json.dumps(agent), '"bash", "-c", "exec bash agent.sh"'
    )
    project.write("hyperchart.toml", f'{settings}\nkeys = ["GATEWAY_KEY"]')
    for name in ("GATEWAY_KEY", "PGPASSWORD"):
        monkeypatch.setenv(name, SECRET)
    server.script(finish("DONE"))
    assert project.go().error is None
    keys = {"ANTHROPIC_API_KEY", "GATEWAY_KEY", "OPENAI_API_KEY", "PGPASSWORD"}
    assert keys & variables(project.read("client.txt")).keys() == {"ANTHROPIC_API_KEY", "GATEWAY_KEY"}
    assert not keys & variables(project.read("shell.txt")).keys()


@others_when_slow
def test_file_tools_read_only_the_env_files_that_the_action_names(project, server, monkeypatch, tmp_path):
    if project.executor == "pi":  # It needs ripgrep, which Claude Code's program is under that name.
        (tmp_path / "rg").symlink_to(Path(claude_agent_sdk.__file__).parent / "_bundled/claude")
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    for name in (".env", "app/.env.local", "app/prod.env", "app/.env.test"):
        project.write(name, "A=closed-1")
    for name, text in {
        ".env.example": "template-1",
        "app/a.txt": "ordinary-1",
    }.items():
        project.write(name, f"A={text}")
    project.write(".env.test", f"A=named-1\nexport SHOP_TOKEN='{SECRET}'")
    monkeypatch.setenv("HYPERCHART_HOME", str(home := project.root / "my runs"))
    project.home = home
    project.write("my runs/note.txt", "A=recorded-1")
    (project.root / "app/link.txt").symlink_to("../.env")
    project.define("tools: Read, Grep, Edit")
    project.chart(reads=[".env.test", "app"])
    names = (".env", "app/.env.local", "app/link.txt", "app/.env.test", ".env.test", ".env.example")

    def respond(request):
        if request.turn:
            return finish("DONE")
        reply = sum((read(project.root / name) for name in names), say(""))
        tool = request.offered("search_files") or request.offered("grep")
        known = request.tools[tool]["properties"] if tool else {}
        for where in ({}, {"path": "app"}, {"path": ".env"}, {"glob": ".env*", "include_glob": ".env*"}):
            arguments = {"pattern": "A=", "output_mode": "content", **where}
            reply += (
                call(tool, {key: arguments[key] for key in arguments if key in known}) if tool else say("")
            )
        return reply

    server.respond = respond
    assert project.go().error is None
    seen = server.requests[-1].text
    assert "closed-1" not in seen and project.holders("closed-1") == []
    assert SECRET in seen and project.holders(SECRET) == []
    assert "recorded-1" not in seen
    assert "named-1" in seen and "template-1" in seen
    assert "ordinary-1" in seen or project.executor == "acp"


@others_when_slow
def test_a_result_with_a_secret_is_sent_back_and_what_the_model_writes_is_written(
    project, server, monkeypatch
):
    set_up(project, monkeypatch, {"SHOP_TOKEN": SECRET, "SORT_KEY": "customer_id2"})
    project.define("tools: Write")
    project.chart(reply={"type": "object"})
    text, result = f"[hidden] {{ color: red }} /* {SECRET} */", {"by": "customer_id2", "css": "[hidden]"}
    server.script(
        write(project.root / "a.css", text), finish("DONE", {"token": SECRET}), finish("DONE", result)
    )
    assert project.go().output == result
    assert "secret" in server.requests[-1].latest
    assert project.read("a.css") == text
    assert project.holders(SECRET) == []


@pytest.mark.parametrize("executor", ["builtin", *SLOW[:2]])
def test_a_resumed_conversation_puts_no_placeholder_in_a_file_or_a_result(project, server, monkeypatch):
    set_up(project, monkeypatch, {"SHOP_TOKEN": SECRET})
    config = project.write("app.ini", f"token=<{SECRET}>\n")
    project.define("tools: Read, Write, Edit, Bash")
    again = {"transitions": {"DONE": "ask"}, "on_reenter": {"kind": "resume", "message": "Once more."}}
    project.chart(again, {"ask": GATE}, reply={"type": "object"})

    def respond(request):
        if request.turn < 2:
            return [read(config), finish("DONE", {})][request.turn]
        seen = re.search(r"token=<(.*?)>", request.text)[1]
        assert seen != SECRET
        return [
            write(project.root / "copy.ini", seen) + bash(f"echo '{seen}' > echoed.ini"),
            write(config, "token=<[hidden]>\n"),
            write(config, f"# checked\ntoken=<{seen}>\n"),
            edit(request, config, f"token=<{seen}>", f"token=<{seen}> # kept"),
            edit(request, config, "# checked", f"# checked {seen}"),
            finish("DONE", {"token": seen}),
            finish("DONE", {"token": None}),
        ][request.turn - 2]

    server.respond = respond
    run = project.go()
    for event in ("AGAIN", "ENOUGH"):
        run.respond(run.gates[0].seq_id, event)
    assert (run.error, run.output) == (None, {"token": None})
    # Claude Code looks for an edit's old text before it asks, and tells the model that it is not there.
    assert ("not found" in server.requests[-1].text) == (project.executor == "claude")
    kept = "" if project.executor == "claude" else " # kept"
    assert config.read_text() == f"# checked {SECRET}\ntoken=<{SECRET}>{kept}\n"
    assert sorted(project.root.glob("*.ini")) == [config]
    assert project.holders(SECRET) == []


@pytest.mark.slow
def test_a_steering_message_reaches_the_model_whole_and_no_export(project, server):
    project.env["SHOP_TOKEN"] = SECRET
    project.define("tools: Bash")
    server.script(bash("echo $DOOR; until [ -f go ]; do sleep 0.1; done"), finish("DONE"))
    project.env["DOOR"] = "sesame"
    with project.start("run", "chart.json", "--run-id", "r") as driver:
        eventually(lambda: server.requests)
        project.run("steer", "r", "work", f"Use {SECRET}.")
        eventually(lambda: project.journal(facts.Steered))
        project.write("go", "")
        assert driver.wait() == 0
    assert SECRET in server.requests[1].latest and project.holders("sesame")
    project.configure('[secrets]\nhide = ["DOOR"]')
    project.run("export", "r", "r.zip")
    with zipfile.ZipFile("r.zip") as archive:
        assert b"Use [hidden:SHOP_TOKEN]." in archive.read("journal.txt")
        exported = b"".join(map(archive.read, archive.namelist()))
    assert SECRET.encode() not in exported and b"sesame" not in exported


def test_a_model_without_tools_cannot_give_a_placeholder_as_an_artifact(project, server, monkeypatch):
    set_up(project, monkeypatch, {"SHOP_TOKEN": SECRET}, 'finish = "json"')
    project.chart(artifacts={"ini": "app.ini"})
    answers = (
        {"event": "DONE", "artifacts": {"ini": text}} for text in ("[hidden:SHOP_TOKEN]", "$SHOP_TOKEN")
    )
    server.script(*(say(json.dumps(answer)) for answer in answers))
    assert project.go().error is None
    assert "stands for a secret" in server.requests[1].latest and project.read("app.ini") == "$SHOP_TOKEN"
