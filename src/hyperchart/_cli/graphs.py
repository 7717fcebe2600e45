"""`graph`: a chart or a run as Mermaid, DOT or JSON."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import click
from msgspec import structs

from hyperchart._cli import console, formatting
from hyperchart._errors import HyperchartError, ignoring
from hyperchart._runtime.views.graph import Arrow, Box, Graph
from hyperchart._runtime.views.states import Occurrence, Written
from hyperchart._service.queries import draw
from hyperchart._settings import load_settings
from hyperchart._values import safe

_FILLS = {
    "running": "#bfdbfe",
    "validating": "#ddd6fe",
    "waiting": "#fde68a",
    "failed": "#fecaca",
    "stale": "#e7e5e4",
    "cancelled": "#e5e7eb",
    "done": "#bbf7d0",
}
_BRACKETS = {"final": ("([", "])"), "failed": ("([", "])"), "choice": ("{", "}")}
"""The kinds that are no plain box, in Mermaid."""
_OUTLINES = {"final": " peripheries=2", "failed": " peripheries=2", "choice": " shape=diamond style=filled"}
"""The same in DOT."""


class _Picture(NamedTuple):
    graph: Graph
    run_id: str | None = None
    statuses: dict[str, Written] = {}  # noqa: RUF012 - never changed
    actors: tuple[Occurrence, ...] = ()


@click.command()
@click.argument("target", metavar="FILE|RUN")
@click.option("--format", "form", type=click.Choice(["mermaid", "dot", "json"]), default="mermaid")
@console.json_option
def graph(target: str, form: str, as_json: bool) -> None:
    """Draw the chart in FILE, or RUN with the status of each state."""
    picture = _picture(target)
    if as_json or form == "json":
        drawn, statuses = picture.graph, picture.statuses
        states = [
            structs.asdict(box) | (structs.asdict(statuses[box.path]) if statuses else {})
            for box in drawn.states
        ]
        run = {"run_id": picture.run_id, "actors": picture.actors} if picture.run_id else {}
        console.print_json(structs.asdict(drawn) | {"states": states} | run)
    else:
        console.print_lines((_Mermaid if form == "mermaid" else _Dot)(picture).lines())


def _picture(target: str) -> _Picture:
    try:
        return _Picture(draw(target, load_settings()))
    except HyperchartError as error:
        if error.code != "CHART_NOT_FOUND":
            raise
        with ignoring("RUN_NOT_FOUND"):
            return _run_picture(target)
        raise HyperchartError(error.code, f"{error.message}\nNor is it the id of a run.") from None


def _run_picture(name: str) -> _Picture:
    from hyperchart._service.client import Client

    with Client.open() as client:
        summary, drawn, states, _ = client.states(client.resolve(name, prefix=True))
    actors = tuple(actor for path in states.actors() if (actor := states.actor(path)))
    return _Picture(drawn, summary.run_id, states.written(), actors)


class _Drawing:
    """Boxes get made-up names, so that an id is only ever a label."""

    def __init__(self, picture: _Picture) -> None:
        self.graph, self.statuses = picture.graph, picture.statuses
        self.names = {box.path: f"s{index}" for index, box in enumerate(self.graph.states)}
        self.children: dict[str, list[Box]] = {}
        for box in self.graph.states:
            self.children.setdefault(box.parent, []).append(box)
        self._actors: dict[str, list[Occurrence]] = {}
        for actor in picture.actors:
            self._actors.setdefault(actor.state, []).append(actor)

    def label(self, box: Box) -> list[str]:
        lines = [box.id, f"{box.kind} {formatting.clip(box.detail, 40)}".strip()]
        if written := self.statuses.get(box.path):
            many = box.kind == "map" or sum(written.counts.values()) > 1
            counts = ", ".join(f"{number} {status}" for status, number in written.counts.items())
            lines.append(f"{written.status} ({counts})" if many and counts else written.status)
        if actors := self._actors.get(box.path):
            desks = [desk for actor in actors for desk in actor.workers]
            busy = sum(desk.message is not None for desk in desks)
            lines.append(f"mailbox {sum(a.queued for a in actors)}, {busy} of {len(desks)} workers busy")
        return lines

    def fill(self, box: Box) -> str | None:
        return _FILLS.get(self.statuses[box.path].status) if self.statuses else None


def _dashed(edge: Arrow) -> bool:
    return edge.kind in ("send", "wait")


def _label(edge: Arrow) -> str:
    return formatting.clip(edge.label, 120)


class _Mermaid(_Drawing):
    def lines(self) -> Iterator[str]:
        yield "flowchart TD"
        yield from self._scope("", self.graph.initial, "  ")
        for edge in self.graph.edges:
            label = f'|"{self._text(_label(edge))}"|' if edge.label else ""
            arrow = "-.->" if _dashed(edge) else "-->"
            yield f"  {self.names[edge.source]} {arrow}{label} {self.names[edge.target]}"
        for box in self.graph.states:
            if fill := self.fill(box):
                yield f"  style {self.names[box.path]} fill:{fill},color:#111"

    def _scope(self, path: str, initial: str | None, indent: str) -> Iterator[str]:
        for box in self.children.get(path, ()):
            name, lines = self.names[box.path], map(self._text, self.label(box))
            if box.path in self.children:
                yield f'{indent}subgraph {name}["{" | ".join(lines)}"]'
                yield from self._scope(box.path, box.initial, indent + "  ")
                yield f"{indent}end"
            else:
                left, right = _BRACKETS.get(box.kind, ("[", "]"))
                yield f'{indent}{name}{left}"{"<br>".join(lines)}"{right}'
        if initial:
            yield f'{indent}to_{self.names[initial]}((" ")) --> {self.names[initial]}'

    @staticmethod
    def _text(text: str) -> str:
        """Whatever Mermaid, Markdown or HTML could take for syntax becomes an entity."""
        return re.sub(r"[^\w ,.@()/'=-]|(?<![^\W_])_|_(?![^\W_])", lambda m: f"#{ord(m[0])};", safe(text))


class _Dot(_Drawing):
    def lines(self) -> Iterator[str]:
        yield f'digraph "{self._text(self.graph.chart)}" {{'
        yield "  compound=true"
        yield '  node [shape=box, style="rounded,filled", fillcolor=white]'
        yield from self._scope("", self.graph.initial, "  ")
        for edge in self.graph.edges:
            yield f"  {self._arrow(edge.source, edge.target, _label(edge), dashed=_dashed(edge))}"
        yield "}"

    def _scope(self, path: str, initial: str | None, indent: str) -> Iterator[str]:
        if path or initial:
            # An edge cannot end at a cluster, so it ends at this point, and is cut at the cluster's edge.
            look = "fillcolor=black" if initial else "style=invis"
            yield f"{indent}{self.names.get(path, 'start')} [shape=point {look}]"
        for box in self.children.get(path, ()):
            name, label = self.names[box.path], r"\n".join(map(self._text, self.label(box)))
            look = f'label="{label}" fillcolor="{self.fill(box) or "white"}"'
            if box.path in self.children:
                yield f"{indent}subgraph cluster_{name} {{"
                yield f'{indent}  graph [{look} style="rounded,filled"]'
                yield from self._scope(box.path, box.initial, indent + "  ")
                yield f"{indent}}}"
            else:
                yield f"{indent}{name} [{look}{_OUTLINES.get(box.kind, '')}]"
        if initial:
            yield indent + self._arrow(path, initial)

    def _arrow(self, source: str, target: str, label: str = "", *, dashed: bool = False) -> str:
        tail, head = self.names.get(source, "start"), self.names[target]
        how = [f'label="{self._text(label)}"', *["style=dashed"] * dashed]
        if source and source in self.children and not f"{target}.".startswith(f"{source}."):
            how.append(f"ltail=cluster_{tail}")
        if target in self.children and not f"{source}.".startswith(f"{target}."):
            how.append(f"lhead=cluster_{head}")
        return f"{tail} -> {head} [{' '.join(how)}]"

    @staticmethod
    def _text(text: str) -> str:
        return re.sub(r'[\\"]', r"\\\g<0>", safe(text)).replace("&", "&amp;").replace("\n", " ")
