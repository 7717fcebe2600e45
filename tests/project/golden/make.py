"""Writes the golden stores of a new journal format: `PYTHONPATH=tests python make.py EMPTY_FOLDER`.

The journals record that folder, so choose one that tells nothing of your machine and exists on no other.
Remove it afterwards, or the tests will read the edited charts in it.
"""

import json
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

from support.agent_clients import set_up
from support.cli import Project, eventually
from support.model_server import ModelServer, error, finish
from support.services import Postgres, running

from hyperchart._machine.facts import FORMAT

HERE = Path(__file__).parent
OUT = HERE / f"format-{FORMAT}"
SOURCES = (
    "every.yaml",
    "merged.yaml",
    "steps.py",
    "typed.py",
    "reused.yaml",
    "greetings.py",
    "agents/thinker.md",
)


def play(scratch, **variables):
    project, steered = Project(scratch, LOGNAME="author", **variables), threading.Event()
    for name in SOURCES:
        project.write(name, (HERE / name).read_text(encoding="utf-8"))
    with ModelServer(lambda request: steered.wait() and finish("DONE")) as server:
        env, settings = set_up("builtin", scratch / "user", server)
        project.env |= env
        project.write("hyperchart.toml", f'notify = "true"\n{settings}')
        for command in (
            "init",
            "add .",
            "-c user.name=author -c user.email=author@example.com commit -m all",
        ):
            subprocess.run(["git", *command.split()], cwd=project.root, env=project.env, check=True)
        project.run("run", "merged.yaml", "--run-id", "merged")
        project.run("run", "every.yaml", "--run-id", "every", status=-9)
        (doubt,) = project.json("resume", "every", status=3)["gates"]
        with project.start("respond", "every", doubt["seq_id"], "DONE") as driver:
            eventually(lambda: server.requests)
            project.run("steer", "every", "think", "Be brief.")
            eventually(lambda: "steered" in project.run("log", "every").stdout)
            steered.set()
            assert driver.wait() == 3
        server.respond = lambda request: error(503, "Overloaded.")
        project.run("run", "typed.py", "--run-id", "typed", "--tag", "tenant=north", status=-9)
        (doubt,) = project.json("resume", "typed", status=3)["gates"]
        project.run("respond", "typed", doubt["seq_id"], "RETRY", status=1)
        server.respond = lambda request: finish("DONE")
        project.run("retry", "typed", status=3)
        moved = project.root.rename(scratch / "moved")
        project.run("stop", "typed", cwd=moved, env={"HYPERCHART_HOME": str(moved / project.home.name)})
        moved.rename(project.root)
        project.run("resume", "typed", status=3)
    project.run("stop", "every")
    project.run("resume", "every", "--max-tokens", 100_000, status=3)
    project.run("redo", "every", "items#1", status=3)
    project.run("fork", "every", "--run-id", "anywhere", "--workdir", "/tmp")
    play_reuse(project)
    return project


def play_reuse(project):
    project.write("source.txt", "first")
    project.run("run", "reused.yaml", "--run-id", "edited", status=3)
    project.run("run", "reused.yaml", "--run-id", "reused", status=3)
    project.run("redo", "reused", "--arg", 'names=["cy", "Ann Lee"]', status=3)
    project.run("export", "reused", "reused.zip")
    project.run("import", "reused.zip", "--run-id", "renamed")
    project.write("source.txt", "second")
    project.write("greetings.py", project.read("greetings.py").replace("title()", "upper()"))
    project.run("respond", "edited", "approve", "AGAIN", status=3)
    project.run("redo", "edited", "each#bob", "--keep-stale", status=3)


def record(project, name):
    runs = [run["run_id"] for run in project.json("runs")["runs"]]
    printed = {
        run: {"status": project.json("status", run), "facts": project.facts(run, "--all")} for run in runs
    }
    (OUT / f"{name}.json").write_text(json.dumps(printed) + "\n")
    for folder in project.home.glob("*runs/*/worktrees"):
        shutil.rmtree(folder)
    shutil.make_archive(str(OUT / f"{name}-home"), "zip", project.home)


def main(scratch):
    OUT.mkdir()
    project = play(scratch / "sqlite")
    for run in ("every", "merged", "reused"):
        project.run("export", run, OUT / f"{run}.zip")
    record(project, "sqlite")
    with running(Postgres) as server:
        record(play(scratch / "postgres", HYPERCHART_STORE=server.address()), "postgres")
        dump = subprocess.check_output([server.programs / "pg_dump", "-Ox", server.address()])
    # Older versions of psql do not know these two commands.
    (OUT / "postgres.sql").write_bytes(re.sub(rb"(?m)^\\(un)?restrict .*\n", b"", dump))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
