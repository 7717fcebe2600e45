"""What an editor shows. Each checker runs once, over every correct chart and every mistake."""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from support.manual import page, python_files
from support.python_mistakes import IN_THE_EDITOR
from support.services import require

ROOT = Path(__file__).parents[2]
CORRECT = {
    **{file.name: file.read_text(encoding="utf-8") for file in ROOT.glob("tests/authoring/charts/*.py")},
    **{
        f"{file.parent.name}_example.py": file.read_text("utf-8") for file in ROOT.glob("examples/*/chart.py")
    },
    **{f"{file.stem}_starter.py": file.read_text("utf-8") for file in ROOT.glob("examples/*/charts/*.py")},
    **python_files(page("python.md")),
}
WRONG = {name: f"wrong_{re.sub('[^a-z]', '_', name.lower())}.py" for name in IN_THE_EDITOR}


def output_of(folder, *command, env=None):
    done = subprocess.run(
        [sys.executable, "-m", *command], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout


def mypy(folder):
    for line in output_of(folder, "mypy", "--strict", "--output=json", ".").splitlines():
        if (found := json.loads(line))["severity"] == "error":
            yield found["file"], found["line"], found["message"]


def pyright(folder):
    # Without Node on PATH, the wrapper would download one.
    env = {**os.environ, "PATH": f"{Path(require('node', 'Node.js')).parent}{os.pathsep}{os.environ['PATH']}"}
    (folder / "pyrightconfig.json").write_text('{"typeCheckingMode": "strict"}')
    # With JSON output, the wrapper does not ask whether there is a newer version.
    report = json.loads(output_of(folder, "pyright", "--outputjson", "--pythonpath", sys.executable, env=env))
    for found in report["generalDiagnostics"]:
        yield found["file"], found["range"]["start"]["line"] + 1, found["message"]


@pytest.mark.slow
@pytest.mark.parametrize("checker", [mypy, pyright])
def test_a_type_checker_accepts_every_correct_chart_and_rejects_every_mistake(tmp_path, checker):
    for name, text in (CORRECT | {WRONG[name]: each.text for name, each in IN_THE_EDITOR.items()}).items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    errors = defaultdict(list)
    for file, line, message in checker(tmp_path):
        errors[Path(file).name].append((line, message))
    assert {name: errors[name] for name in CORRECT if errors[name]} == {}
    missed = [
        name
        for name, mistake in IN_THE_EDITOR.items()
        if not any(line in mistake.statement for line, _ in errors[WRONG[name]])
    ]
    assert missed == []
