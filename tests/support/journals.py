"""Small facts and child processes for the tests of storage."""

import os
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from hyperchart._errors import HyperchartError
from hyperchart._machine.facts import ActionCompleted, ChartVersion, Fact, RunStarted
from hyperchart._settings import Settings


def started() -> RunStarted:
    pin = ChartVersion(document={"id": "demo"}, directory="/charts")
    return RunStarted(seq=1, at=1000, pin=pin, args={}, workdir="/job", host="here", salt="s")


def claim(seq: int, output: object = None) -> ActionCompleted:
    return ActionCompleted(seq=seq, at=1000 + seq, path="work", invocation=1, event="DONE", output=output)


def history(length: int) -> list[Fact]:
    return [started(), *(claim(seq, {"total": 7000 + seq}) for seq in range(2, length + 1))]


@contextmanager
def refused(code: str, *words: str) -> Iterator[None]:
    with pytest.raises(HyperchartError) as caught:
        yield
    assert caught.value.code == code, caught.value.message
    for word in words:
        assert word in caught.value.message


_PRELUDE = """
import os, signal, sys, time
from hyperchart._errors import HyperchartError
from hyperchart._journal import open_files, open_store
from hyperchart._settings import load_settings
from hyperchart._machine.facts import ActionCompleted

def claim(seq, output=None):
    return ActionCompleted(seq=seq, at=1000 + seq, path="work", invocation=1, event="DONE", output=output)

def die():
    os.kill(os.getpid(), signal.SIGKILL)

settings = load_settings()
store = open_store(settings)
"""


@contextmanager
def child(settings: Settings, code: str) -> Iterator[subprocess.Popen[str]]:
    """Another process, with `store` open on the same settings. It is killed at the end of the block."""
    environment = {
        **os.environ,
        "XDG_CONFIG_HOME": str(settings.project),
        "HYPERCHART_HOME": str(settings.home),
        "HYPERCHART_STORE": settings.store or "",
        "HYPERCHART_BLOBS": settings.blobs or "",
    }
    command = [sys.executable, "-u", "-c", _PRELUDE + textwrap.dedent(code)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=settings.project, env=environment, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def said(process: subprocess.Popen[str]) -> str:
    return process.stdout.readline().strip()


def tell(process: subprocess.Popen[str]) -> None:
    process.stdin.write("\n")
    process.stdin.flush()


def files_in(folder: Path) -> list[str]:
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())
