"""`log` and `output`."""

from collections.abc import Iterable, Iterator

import click

from hyperchart._actions.agents.transcript import render_entry
from hyperchart._cli import console, formatting
from hyperchart._machine import facts
from hyperchart._runtime.engine import Engine
from hyperchart._runtime.views import log as logs
from hyperchart._runtime.views.output import Attempt, Attempts, Piece, Printed, pieces, transcribed
from hyperchart._values import safe, to_text


@click.command()
@click.argument("run")
@click.option("--follow", "-f", is_flag=True, help="Go on printing for as long as the run is at work.")
@click.option("--all", "rewound", is_flag=True, help="Include the facts that were rewound or redone.")
@console.json_option
def log(run: str, follow: bool, rewound: bool, as_json: bool) -> None:
    """Print RUN's facts, oldest first."""
    with Engine() as engine:
        run_id = engine.store.resolve(run, prefix=True)
        entries = logs.entries(engine.store, run_id, rewound=rewound, follow=follow)
        if as_json:
            # Nothing is printed until all is read, so that a refusal is still one JSON object.
            found = [console.to_json(logs.as_data(fact, void)) for fact, void in entries]
            console.write((f'{{"run_id": {console.to_json(run_id)}, "facts": [', ", ".join(found), "]}\n"))
        elif follow:
            for entry in entries:
                console.print_lines([_line(*entry)])
        else:
            console.print_lines(_line(*entry) for entry in entries)


def _line(fact: facts.Fact, void: bool) -> str:
    path = getattr(fact, "path", "")
    what = f"{'(rewound) ' * void}{path}{': ' * bool(path)}{formatting.clip(logs.describe(fact), 300)}"
    return f"{fact.seq:>4}  {formatting.moment(fact.at)}  {what}"


@click.command()
@click.argument("run")
@click.argument("path")
@click.option("--follow", "-f", is_flag=True, help="Go on printing for as long as the state is at work.")
@click.option("--all", "every", is_flag=True, help="Every visit and attempt, not only the latest.")
@console.json_option
def output(run: str, path: str, follow: bool, every: bool, as_json: bool) -> None:
    """Print what the script at PATH in RUN printed, or what its agent said and did."""
    with Engine() as engine:
        run_id = engine.store.resolve(run, prefix=True)
        attempts = Attempts(engine.store, run_id, path)
        chosen = attempts.chosen(every=every, follow=follow)
        following = attempts if follow else None
        if as_json:
            found = [transcribed(engine, run_id, attempt, following) for attempt in chosen]
            return console.print_json({"run_id": run_id, "path": found[0]["path"], "attempts": found})
        for attempt in chosen:
            console.note(f"{attempt.path}: visit {attempt.visit}, attempt {attempt.attempt}")
            for text in _texts(pieces(engine, run_id, attempt, following)):
                console.write([safe(text)])
            console.note(_ending(attempt))


def _texts(found: Iterable[Piece]) -> Iterator[str]:
    stream, at_start = "stdout", True
    for piece in found:
        if not isinstance(piece, Printed):
            text = f"{render_entry(piece)}\n"
        elif not (text := piece.text):
            continue
        elif piece.stream != stream:
            stream, text = piece.stream, f"{chr(10) * (not at_start)}--- {piece.stream}\n{text}"
        yield text
        at_start = text.endswith("\n")
    if not at_start:
        yield "\n"


def _ending(attempt: Attempt) -> str:
    said = f"{attempt.event or ''} {'' if attempt.output is None else to_text(attempt.output)}".strip()
    why = attempt.message or formatting.clip(said, 2_000)
    return formatting.hanging(
        f"{'not finished' if attempt.outcome == 'open' else attempt.outcome}{': ' * bool(why)}", why
    )
