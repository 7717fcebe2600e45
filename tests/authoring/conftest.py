import os
import sys
from textwrap import dedent

import pytest

from hyperchart._chart.source import ChartError
from hyperchart._compiler import check
from hyperchart._loading.charts import load_file


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Runs go to a home of their own, and the folders of loaded charts do not stay on the path."""
    for name in [name for name in os.environ if name.startswith("HYPERCHART_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("HYPERCHART_HOME", str(tmp_path / ".hyperchart"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(dedent(text), encoding="utf-8")
        return file

    return write


@pytest.fixture
def checked(write):
    """What `hyperchart check` finds in a Python file with this text."""

    def checked(text, name="chart.py"):
        try:
            return check(load_file(write(name, text))).diagnostics
        except ChartError as error:
            return error.diagnostics

    return checked
