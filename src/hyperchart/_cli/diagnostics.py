"""Showing a chart's mistakes, each with the line that it is on."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from hyperchart import _limits
from hyperchart._chart.source import Diagnostic
from hyperchart._cli.formatting import clip, near_path


def diagnostic_lines(diagnostics: Iterable[Diagnostic]) -> Iterator[str]:
    files: dict[str, list[str]] = {}
    for each in diagnostics:
        where = f"{near_path(each.file)}:{f'{each.line}:' if each.line else ''} " if each.file else ""
        yield f"{where}{'warning: ' if each.severity == 'warning' else ''}{each.code}: {each.message}"
        if each.line and each.file not in files:
            files[each.file] = _lines_of(each.file)
        if 0 < each.line <= len(files.get(each.file, ())):
            yield f"  {each.line} | {clip(files[each.file][each.line - 1].rstrip(), 160)}"
        if each.witness:
            yield f"  route: {each.witness}"
        if each.fix:
            yield f"  fix: {each.fix}"


def _lines_of(file: str) -> list[str]:
    path = Path(file)
    with suppress(OSError):  # The diagnostic stands without its line.
        if path.is_file() and path.stat().st_size <= _limits.DOCUMENT_BYTES:
            return path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    return []
