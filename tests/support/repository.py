"""A scratch git repository, and charts whose maps work in worktrees."""

import os
import subprocess

from support.action_bench import shell
from support.cli import Project, eventually

import hyperchart as hc

FINAL = {"kind": "final"}
KEY = {"K": "${{ key() }}"}
PERSON = {
    f"GIT_{role}_{part}": text
    for role in ("AUTHOR", "COMMITTER")
    for part, text in {"NAME": "Reviewer", "EMAIL": "reviewer@localhost"}.items()
}
BRANCH = "hyperchart/r"
COUNT = 'echo $K >> "$SIDE/ran"; n=$(grep -c "^$K$" "$SIDE/ran"); '
"""Sets `n` to the number of times that this item's script has run."""


class Repository(Project):
    def __init__(self, scratch):
        self.side = scratch.resolve() / "side é"
        self.side.mkdir()
        super().__init__(scratch, SIDE=str(self.side), GIT_CONFIG_NOSYSTEM="1")
        self.write("shared.txt", "start\n")
        self.write("sub/kept.txt", "kept\n")
        self.write(".gitignore", "ignored/\n")
        self.git("init", "-qb", "main")
        self.git("config", "user.useConfigOnly", "true")
        self.git("add", ".")
        self.git("-c", "user.name=Test", "-c", "user.email=test@localhost", "commit", "-qm", "Start")
        self.base = self.git("rev-parse", "HEAD")

    def git(self, *args):
        done = subprocess.run(["git", *args], cwd=self.root, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def chart(self, keys, body, *, before=None, after=None, more=None, **fields):
        """A map with worktrees. `body` is its states, or the script of its only action."""
        states = {"work": step(body)} if isinstance(body, str) else body
        items = {
            "kind": "map",
            "over": dict.fromkeys(keys, 0),
            "worktree": True,
            "initial": next(iter(states)),
            "states": {**states, "done": FINAL},
            "on_done": "after" if after else "done",
            **fields,
        }
        top = {
            name: state for name, state in {"before": before, "items": items, "after": after}.items() if state
        }
        self.write(
            "chart.json",
            {"id": "c", "initial": next(iter(top)), "states": {**top, **(more or {}), "done": FINAL}},
        )

    def go(self, **how):
        return self.json("run", self.root / "chart.json", "--run-id", "r", **how)

    def adopt(self, monkeypatch):
        """Give this process the project's folder and environment, and no other, so that `begin` works."""
        for name in set(os.environ) - {"PYTEST_CURRENT_TEST"}:
            monkeypatch.delenv(name)
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(self.root)
        return self

    def begin(self):
        """Run the chart in this process."""
        return hc.run("chart.json", run_id="r")

    def worktree(self, name="run", run="r"):
        return self.home / "runs" / run / "worktrees" / name

    def sh(self, script, cwd=None):
        """As a person would, who has a git identity."""
        done = subprocess.run(
            ["sh", "-ec", script], cwd=cwd or self.root, env=self.env | PERSON, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def changed(self, branch=BRANCH):
        names = self.git("diff", "--name-only", self.base, branch).splitlines()
        return {name: self.git("show", f"{branch}:{name}") for name in names}

    def branches(self):
        return self.git("branch", "--format=%(refname:short)").splitlines()

    def ran(self):
        return sorted((self.side / "ran").read_text().split())

    def assert_untouched(self):
        assert self.git("status", "--porcelain") == "?? chart.json"
        assert (self.git("rev-parse", "HEAD"), self.git("branch", "--show-current")) == (self.base, "main")
        assert not list((self.root / ".git").rglob("*.lock")) + list((self.root / ".git").rglob("locked"))

    def kill_at(self, marker, *args):
        with self.start(*(args or ("run", "chart.json", "--run-id", "r"))) as driver:
            eventually((self.side / marker).exists)
            driver.kill()


def step(script, to="done", env=KEY, artifacts=None, **fields):
    return {
        "action": shell(script, env=env, artifacts=artifacts or {}),
        "transitions": {"DONE": to},
        **fields,
    }


def gate(to="done"):
    return {"action": {"kind": "user", "prompt": "Go on?", "options": ["GO"]}, "transitions": {"GO": to}}
