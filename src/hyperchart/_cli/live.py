"""Progress on a terminal: the run's tree, drawn in place."""

import asyncio
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from hyperchart._cli import console, formatting, tree
from hyperchart._cli.progress import is_notable, news
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts
from hyperchart._runtime.views.live import LiveStates
from hyperchart._values import safe

_STYLES = {
    "running": "cyan",
    "validating": "cyan",
    "waiting": "yellow",
    "failed": "red",
    "done": "green",
}
_INTERVAL_S = 0.1


class LiveTree:
    def __init__(self, run: LiveStates) -> None:
        self._run = run
        self._console = Console(file=console.terminal(), highlight=False, markup=False, emoji=False)
        self._live: Live | None = None
        self._blocked: dict[str, str] = {}

    def show(self, new: Sequence[facts.Fact]) -> None:
        self._run.take(new)
        for fact in filter(is_notable, new):
            self._console.print(safe(news(fact)))

    async def keep_drawing(self) -> None:
        """Until it is cancelled. However large the run, drawing takes at most a tenth of the time."""
        self._open()
        try:
            while True:
                began = time.monotonic()
                self._draw()
                with suppress(HyperchartError):  # An outage of the store is the driver's to report.
                    self._blocked = await asyncio.to_thread(self._run.blocked)
                await asyncio.sleep(max(_INTERVAL_S, 9 * (time.monotonic() - began)))
        finally:
            self._close()

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Leave the tree as it is now, and the terminal to a question."""
        self._close()
        yield
        self._open()

    def _open(self) -> None:
        self._live = Live(console=self._console, auto_refresh=False)
        before = sys.stderr
        self._live.start()
        if sys.stderr is not before:  # It now prints above the tree, where nothing is drawn over.
            console.divert(sys.stderr)

    def _close(self) -> None:
        self._draw()
        if live := self._live:
            self._live = None
            console.divert(None)
            live.stop()

    def _draw(self) -> None:
        if self._live is None:
            return
        states, usage, at = self._run.look(self._blocked)
        rows = tree.rows(self._run.graph, states, at, self._run.calls)
        lines = [self._line(row) for row in tree.fitted(list(rows), max(self._console.height - 3, 3))]
        spent = formatting.spend(usage.input_tokens, usage.output_tokens, usage.cost_usd)
        lines.append(Text(f"{formatting.duration(at - self._run.began)}  {spent}".rstrip(), "dim"))
        self._live.update(Group(*lines), refresh=True)

    def _line(self, row: tree.Row) -> Text:
        line = Text.assemble(
            "  " * row.depth,
            (tree.MARKS[row.status], _STYLES.get(row.status, "dim")),
            (f" {safe(row.name)}", "" if row.status in _STYLES else "dim"),
            (f"  {safe(row.detail)}", "dim"),
            no_wrap=True,
            overflow="crop",
        )
        if not self._console.encoding.startswith("utf"):
            line.plain = line.plain.translate(_PLAIN)
        return line


_PLAIN = str.maketrans("▶◆◌✗·✓█░", ">*?x.+#-")
