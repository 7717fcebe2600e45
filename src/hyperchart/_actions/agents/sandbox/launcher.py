"""Runs one command under bubblewrap: `launcher.py PLAN COMMAND...`. `bubblewrap.py` writes the plan.

A mount needs something to stand on, so the mounts are chosen as each command starts. Two things cannot be
said with mounts at all, and are done when it ends: that one ref of a folder may change, and that a file may
not be made. This program is run by its path, and imports nothing of Hyperchart.
"""

import glob
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any

_NOTE = "note.json"


def mounts(rules: dict[str, str], stand_ins: dict[str, str], empty: str) -> list[str]:
    """Bubblewrap's options for these rules. A later mount covers an earlier one."""
    pins, binds, seals = {}, [], []
    modes = {"/": rules.get("/", "read")}
    for path in sorted(filter(os.path.exists, rules.keys() - {"/"}), key=lambda path: path.split("/")):
        between = [os.path.dirname(path)]
        while between[-1] not in modes:
            between.append(os.path.dirname(between[-1]))
        mode, around = rules[path], modes[between.pop()]
        if mode == around and path not in stand_ins:
            continue
        modes[path] = mode
        if around == "write":
            # To rename a folder would take what it holds away from its rule, but a mount point cannot be
            # renamed. These mounts are covered by the next, so files still move freely between the folders.
            pins.update(dict.fromkeys(between))
        if path in stand_ins:
            binds += ["--ro-bind", stand_ins[path], path]
        elif mode == "write":
            binds += ["--dev-bind" if path.startswith("/dev/") else "--bind", path, path]
        elif mode == "read":
            binds += ["--ro-bind", path, path]
        elif os.path.isdir(path):
            binds += ["--tmpfs", path]
            seals += ["--remount-ro", path]
        else:
            binds += ["--ro-bind", empty, path]
    root = ["--bind" if modes["/"] == "write" else "--ro-bind", "/", "/"]
    pinned = [word for path in sorted(pins) for word in ("--bind", path, path)]
    return [*root, *pinned, "--dev", "/dev", "--proc", "/proc", *binds, *seals]


class Branch:
    """Lets a command move one ref and no other.

    Git replaces a ref through a new file beside it. So the command gets a copy of the ref's folder, and
    only this ref is taken from the copy.
    """

    def __init__(self, git: str, common: str, ref: str) -> None:
        self._git = [git, f"--git-dir={common}", "-c", "core.hooksPath=/dev/null"]
        self._ref = ref
        self._folder, self._name = os.path.split(os.path.join(common, ref))
        self._log = os.path.join(common, "logs", ref)

    def lend(self, loan: str) -> list[str]:
        """Make the copy in this folder, and give the options that mount it."""
        for needed in (self._folder, os.path.dirname(self._log)):
            os.makedirs(needed, exist_ok=True)
        open(self._log, "ab").close()
        copy = os.path.join(loan, "copy")
        with suppress(shutil.Error):  # Other worktrees' lock files come and go.
            shutil.copytree(self._folder, copy)
        with suppress(FileNotFoundError):  # The ref may be packed.
            shutil.copy(os.path.join(copy, self._name), os.path.join(loan, "before"))
        return ["--bind", copy, self._folder, "--bind", self._log, self._log]

    def take_back(self, loan: str) -> None:
        before = _commit_in(os.path.join(loan, "before"))
        after = _commit_in(os.path.join(loan, "copy", self._name))
        if after and after != before:
            env = {name: text for name, text in os.environ.items() if not name.startswith("GIT_")}
            update = ["update-ref", "--no-deref", "-m", "hyperchart", self._ref, after]
            subprocess.run([*self._git, *update, *filter(None, [before])], env=env)


def _commit_in(file: str) -> str | None:
    if os.path.islink(file) or not os.path.isfile(file):
        return None
    with suppress(OSError, ValueError), open(file, "rb") as stream:
        return bytes.fromhex(stream.read(100).decode()).hex()
    return None


def run(bubblewrap: list[str], command: list[str]) -> int:
    info, writing = os.pipe()
    watcher, lifeline = _watch(info)
    os.set_inheritable(writing, True)
    process = subprocess.Popen([*bubblewrap, "--info-fd", str(writing), "--", *command], close_fds=False)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, frame: process.kill())
    if (status := process.wait()) >= 0:
        os.kill(watcher, signal.SIGKILL)
    os.close(lifeline)
    with suppress(ChildProcessError):
        os.waitpid(watcher, 0)
    return status if status >= 0 else 128 - status


def _watch(info: int) -> tuple[int, int]:
    """Start a process that kills the sandbox once a pipe closes. Gives its id, and that pipe's end.

    While it sets up, the sandbox's first process leaves our process group, and only later arranges to die
    with bubblewrap. So the watcher is outside the group too. Bubblewrap names that process on `info` before
    it lets it begin.
    """
    waiting, lifeline = os.pipe()
    if (watcher := os.fork()) == 0:
        try:
            os.close(lifeline)
            os.read(waiting, 1)
            os.set_blocking(info, False)
            if first := re.search(rb'"child-pid": *(\d+)', os.read(info, 4096)):
                os.kill(int(first[1]), signal.SIGKILL)
        finally:
            os._exit(0)
    os.setpgid(watcher, watcher)
    return watcher, lifeline


def read_plan(file: str) -> dict[str, Any]:
    with open(file, "rb") as stream:
        return dict(json.load(stream))


def absent(paths: list[str]) -> list[str]:
    return [path for path in paths if not os.path.lexists(path)]


def set_aside(paths: list[str]) -> list[str]:
    """Rename each that exists, and say what was done. It is not deleted, since a person may have made it."""
    said = []
    for path in filter(os.path.lexists, paths):
        # A folder on the way may have become a link, and what that leads to is not the command's.
        while os.path.realpath(folder := os.path.dirname(path)) != folder:
            path = folder
        names = (f"{path}.refused{number or ''}" for number in itertools.count())
        name = next(name for name in names if not os.path.lexists(name))
        with suppress(OSError):
            os.rename(path, name)
            said.append(f"an agent's command may not make {path}, so it was renamed to {name}")
    return said


def tidy(plan: dict[str, Any], loans: list[str]) -> list[str]:
    """After a command. If this program was killed with it, the driver calls this."""
    said = []
    for loan in loans:
        with suppress(OSError, ValueError):
            said += set_aside(read_plan(os.path.join(loan, _NOTE))["absent"])
        if plan["branch"]:
            Branch(**plan["branch"]).take_back(loan)
        shutil.rmtree(loan, ignore_errors=True)
    return said


def main(plan: dict[str, Any], command: list[str]) -> int:
    rules = plan["rules"] | {path: "hide" for pattern in plan["hidden"] for path in glob.glob(pattern)}
    os.makedirs(loan := os.path.join(plan["loans"], os.urandom(8).hex()))
    with open(os.path.join(loan, _NOTE), "w") as stream:
        json.dump({"absent": absent(plan["not_to_make"])}, stream)
    options = mounts(rules, plan["stand_ins"], plan["empty"])
    if plan["branch"]:
        options += Branch(**plan["branch"]).lend(loan)
    try:
        return run([*plan["start"], *options], command)
    finally:
        for line in tidy(plan, [loan]):
            print(f"sandbox: {line}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main(read_plan(sys.argv[1]), sys.argv[2:]))
