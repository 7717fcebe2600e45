"""Following a page of the manual as its reader would, in a scratch project.

- A block whose fence has `title="NAME"` is saved as that file.
- In a `console` block, each `$ ` line is run by `sh`. The lines under it must appear in what it prints
  (stdout and stderr), in order, whatever their spacing; `...` stands for any text.
- Any other `python` block is run as a script.
"""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from support.cli import TIMEOUT_S, Project

ROOT = Path(__file__).parents[2]


class Block(NamedTuple):
    language: str
    title: str | None
    text: str


def page(name: str) -> str:
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(text: str) -> list[Block]:
    found = re.findall(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', text, flags=re.M | re.S)
    return [Block(language, title or None, body) for language, title, body in found]


def follow(text: str, project: Project) -> None:
    ran = False
    for block in blocks(text):
        if block.title:
            project.write(block.title, block.text)
        elif block.language == "python":
            done = _run([sys.executable, project.write("example.py", block.text)], project)
            assert done.returncode == 0, f"{block.text}\n{done.stdout}"
            ran = True
        elif block.language == "console":
            for entry in re.split(r"^\$ ", block.text, flags=re.M)[1:]:
                command, *expected = entry.splitlines()
                _expect(command, expected, _run(["sh", "-c", command], project))
                ran = True
    assert ran, "the page has nothing to run"


def _run(command, project):
    return subprocess.run(
        command,
        cwd=project.root,
        env=project.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=TIMEOUT_S,
    )


def _expect(command, expected, done):
    report = f"$ {command}\n{done.stdout}"
    expected = [" ".join(line.split()) for line in expected if line.strip() not in ("", "...")]
    assert expected or done.returncode == 0, report
    printed = (" ".join(line.split()) for line in done.stdout.splitlines())
    for line in expected:
        pattern = ".*".join(map(re.escape, line.split("...")))
        assert any(re.fullmatch(pattern, each) for each in printed), f"missing {line!r} in:\n{report}"


def python_files(text: str) -> dict[str, str]:
    return {b.title: b.text for b in blocks(text) if b.title and b.title.endswith(".py")}
