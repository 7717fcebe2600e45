"""The example charts with agents, through the real command."""

import json
import re
import subprocess
import threading
from pathlib import Path

import pytest
from support.agent_clients import REQUEST_USD
from support.cli import eventually
from support.model_server import bash, call, error, finish, read, write

from hyperchart._machine import facts

EXAMPLES = Path(__file__).parents[2] / "examples"
NAMES = [f"m{number:02}" for number in range(12)]
CLASHING, THROTTLED, REFUSED = ("m02", "m03"), "m05", "m07"


def git(project, *args):
    done = subprocess.run(["git", *args], cwd=project.root, env=project.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


class Fixer:
    """The model. It falls silent after so many replies, so that what a kill leaves unbilled is known."""

    def __init__(self):
        self.billed, self.allowed, self.throttled = 0, 0, False
        self.lock, self.killed = threading.Lock(), threading.Event()

    def __call__(self, request):
        with self.lock:
            killed = self.killed
            if self.billed < self.allowed:
                reply = self.reply(request)
                self.billed += reply.status == 200
                return reply
        killed.wait()
        return error(500, "nobody hears this")

    def reply(self, request):
        if "conflict markers" in request.system:
            resolved = "[exit status 0]" in request.latest
            return (
                finish("RESOLVED") if resolved else bash("sed -i.old '/^[<=>]/d' CHANGES && rm CHANGES.old")
            )
        name = re.search(r"src/(m\d\d)\.py", request.text)[1]
        if name == REFUSED:
            return error(400, "This module is beyond me.")
        if name == THROTTLED and not self.throttled:
            self.throttled = True
            return error(429, "Too many requests.", {"retry-after": "1"})
        if request.turn and "interrupted" not in request.latest and "rejected" not in request.latest:
            return finish("FIXED", {"summary": f"{name} adds up."})
        edit = {"path": f"src/{name}.py", "old_text": "1 - 1", "new_text": "1 + 1"}
        reply = call("edit_file", edit)
        return reply + write("CHANGES", f"{name}\n") if name in CLASHING else reply


@pytest.mark.slow
def test_fix_repo_survives_a_conflict_a_failure_a_rate_limit_and_two_kills(project, server):
    for name in NAMES:
        project.write(f"src/{name}.py", "assert 1 - 1 == 2\n")
    project.write("CHANGES", "none\n")
    git(project, "init", "-qb", "main")
    git(project, "add", ".")
    git(project, "-c", "user.name=Test", "-c", "user.email=test@localhost", "commit", "-qm", "Start")
    base = git(project, "rev-parse", "HEAD")
    server.respond = model = Fixer()

    start = ["run", EXAMPLES / "fix_repo/chart.py", "--run-id", "r", "--max-cost", 1]
    start += ["--arg", "modules=src/*.py", "--arg", 'test=python -S "$MODULE"']
    for command, model.allowed in ((start, 7), (["resume", "r"], 17)):
        with project.start(*command) as driver:
            eventually(lambda: model.billed == model.allowed or driver.poll() is not None)
            assert driver.poll() is None, driver.communicate()
            eventually(lambda: len(project.journal(facts.Spent)) == model.billed)
            driver.kill()
        with model.lock:
            model.killed.set()
            model.killed = threading.Event()
    model.allowed = 1000
    waiting = project.json("resume", "r", status=3)
    [gate] = waiting["gates"]
    assert "11 of 12 modules are fixed" in gate["prompt"] and "- src/m11.py: m11 adds up." in gate["prompt"]
    assert re.search(r"NOT FIXED src/m07.py: .*This module is beyond me", gate["prompt"])
    run = project.json("respond", "r", gate["seq_id"], "APPROVE")

    assert run["status"] == "complete" and [item["path"] for item in run["failed_items"]] == ["modules#7"]
    assert run["usage"]["cost_usd"] == pytest.approx(model.billed * REQUEST_USD)
    assert len(project.journal(facts.Conflicted)) == len(project.journal(facts.RetryScheduled)) == 1
    fixed = [f"src/{name}.py" for name in NAMES if name != REFUSED]
    assert git(project, "diff", "--name-only", base, "hyperchart/r").split() == ["CHANGES", *fixed]
    assert {git(project, "show", f"hyperchart/r:{file}") for file in fixed} == {"assert 1 + 1 == 2"}
    assert sorted(git(project, "show", "hyperchart/r:CHANGES").split()) == list(CLASHING)
    assert git(project, "status", "--porcelain", "--branch") == "## main"
    assert git(project, "rev-parse", "HEAD") == base


def test_research_is_planned_researched_written_revised_and_published(project, server):
    def respond(request):
        if "You plan" in request.system:
            return finish("PLANNED", {"questions": ["What is a WAL?", "When is it synced?", "Who knows?"]})
        if "You answer" in request.system:
            if "Who knows?" in request.text:
                return call("finish", {"event": "FAILED", "reason": "Nobody knows."})
            notes = re.search(r"notes/\d\.md", request.text)[0]
            return finish("ANSWERED") if request.turn else write(notes, f"The notes in {notes}.")
        if "You write" in request.system:
            if "Lead with the log." in request.text:
                return write("article.md", "The log comes first.") + finish("WRITTEN")
            draft = "Short." if "under 1,500 words" in request.latest else "word " * 2000
            return write("article.md", draft) + finish("WRITTEN")
        if not request.turn:
            return read("article.md") + read("notes/1.md")
        assert "The notes in notes/1.md." in request.latest
        return (
            finish("PASS", {})
            if "first" in request.latest
            else finish("REVISE", {"feedback": "Lead with the log."})
        )

    server.respond = respond
    done = project.run(
        *("run", EXAMPLES / "research/chart.yaml", "--arg", "topic=How SQLite commits"),
        *("--model", "anthropic:claude-sonnet-4-6", "--answer", "approve=PUBLISH", "--json"),
    )
    run = json.loads(done.stdout)
    assert run["notify"]["artifacts"] == [str(project.root / "article.md")]
    assert project.read("article.md") == "The log comes first."
    assert run["failed_items"] == [{"path": "research#2", "message": "Nobody knows."}]
    assert run["usage"]["cost_usd"] == pytest.approx(len(server.replies) * REQUEST_USD)
    assert "pydantic" not in done.stderr.lower() and "Warning" not in done.stderr
