"""The `hyperchart` command in a process that is forked with its imports done, so that it starts at once."""

import json
import multiprocessing
import os
import runpy
import sys
import time
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["support.warm"])


class Command:
    def __init__(self, project, output: Path, *args, delay_s: float = 0, prelude=None) -> None:
        """`prelude` is called in the new process, before the command."""
        self.args, self._output = [*map(str, args)], output
        self.process = _context.Process(
            target=_main, args=(project.root, project.env, output, self.args, delay_s, prelude)
        )
        with mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[1])):
            forkserver.ensure_running()
        self.process.start()

    def printed(self):
        """What it printed as JSON. None if it was killed first."""
        if self.process.exitcode < 0:
            return None
        text = self._output.read_text(encoding="utf-8")
        assert text, f"{self.args}: {self.complaints()}"
        return json.loads(text)

    def complaints(self):
        return self._output.with_suffix(".err").read_text(encoding="utf-8")


def _main(folder, environment, output, args, delay_s, prelude):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in ((1, output), (2, output.with_suffix(".err"))):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
    time.sleep(delay_s)
    if prelude:
        prelude()
    sys.argv = ["hyperchart", *args, "--json"]
    runpy.run_module("hyperchart", run_name="__main__")
