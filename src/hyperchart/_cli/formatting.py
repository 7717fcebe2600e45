"""Numbers, times and tables as people read them."""

import os
import time
from collections.abc import Iterator, Sequence

from hyperchart import _values


def clip(text: str, width: int = 100) -> str:
    """One line of at most that many characters."""
    start = text[: 2 * (width + 1)]  # Enough even if every character is half of a line break.
    return _values.clip(start.replace("\r\n", " ").replace("\n", " "), width, "...")


def hanging(head: str, text: str, indent: int = 4) -> str:
    """Later lines are indented, so that none of them can pass for a line of the command's own."""
    return head + text.strip().replace("\n", "\n" + " " * indent)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(ms: float) -> str:
    seconds = max(ms, 0) / 1000
    if seconds < 10:
        return f"{seconds:.1f}s"
    minutes, seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours}h"
    return f"{hours}h {minutes:02}m" if hours else f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"


def moment(ms: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(ms / 1000))


def until(ms: int) -> str:
    left = ms - time.time() * 1000
    return f"{moment(ms)} ({f'in {duration(left)}' if left > 0 else 'passed'})"


def dollars(cost_usd: float | None) -> str:
    if cost_usd is None:
        return "unknown"
    if 0 < cost_usd < 0.0001:
        return "<$0.0001"
    return f"${cost_usd:,.4f}" if 0 < cost_usd < 1 else f"${cost_usd:,.2f}"


def spend(input_tokens: int, output_tokens: int, cost_usd: float | None) -> str:
    """Empty if nothing was used."""
    if not (input_tokens or output_tokens or cost_usd):
        return ""
    price = "cost unknown" if cost_usd is None else dollars(cost_usd)
    return f"{input_tokens:,} tokens in, {output_tokens:,} out, {price}"


def savings(hits: int, saved_usd: float) -> str:
    return count(hits, "hit") + (f", which saved {dollars(saved_usd)}" if saved_usd else "")


def near_path(path: str) -> str:
    """Relative to the current folder, if it lies inside."""
    try:
        return path.removeprefix(os.getcwd() + os.sep)
    except OSError:
        return path


def table(rows: Sequence[Sequence[str]], numbers: range = range(0)) -> Iterator[str]:
    """The columns in `numbers` are set to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.rjust(widths[i]) if i in numbers else cell.ljust(widths[i]) for i, cell in enumerate(row)
        )
        yield "  ".join(cells).rstrip()
