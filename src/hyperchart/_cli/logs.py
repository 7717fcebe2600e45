"""`log` and `output`."""

from collections.abc import Iterable, Iterator

import click

from hyperchart._cli import console, formatting
from hyperchart._machine import facts
from hyperchart._runtime.views import log as logs
from hyperchart._runtime.views.output import Attempt, Attempts, interleaved, pieces, transcribed
from hyperchart._runtime.views.output_text import OutputText
from hyperchart._service.client import Client
from hyperchart._values import safe, to_text


@click.command()
@click.argument("run")
@click.option("--follow", "-f", is_flag=True, help="Go on printing for as long as the run is at work.")
@click.option("--all", "rewound", is_flag=True, help="Include the facts that were rewound or redone.")
@console.json_option
def log(run: str, follow: bool, rewound: bool, as_json: bool) -> None:
    """Print RUN's facts, oldest first."""
    with Client.open() as client:
        run_id, found, seq = client.resolve(run, prefix=True), list[str](), 0

        def show(entries: Iterable[tuple[facts.Fact, bool]]) -> None:
            # With --json nothing is printed until all is read, so that a refusal is still one object.
            if as_json:
                found.extend(console.to_json(logs.as_data(*entry)) for entry in entries)
            else:
                console.print_lines(_line(*entry) for entry in entries)

        def so_far() -> Iterator[tuple[facts.Fact, bool]]:
            nonlocal seq
            for fact, void in client.entries(run_id, rewound=True):
                seq = fact.seq
                if rewound or not void:
                    yield fact, void

        async def from_now_on() -> None:
            from hyperchart._service import events

            async with events.watching(client.engine) as drivers:
                async for page in events.pages(drivers, run_id, after=seq, while_live=True):
                    show((fact, False) for fact in page if isinstance(fact, facts.Fact))

        show(so_far())
        if follow:
            import asyncio

            asyncio.run(from_now_on())
    if as_json:
        console.write((f'{{"run_id": {console.to_json(run_id)}, "facts": [', ", ".join(found), "]}\n"))


def _line(fact: facts.Fact, void: bool) -> str:
    path = getattr(fact, "path", "")
    what = f"{'(rewound) ' * void}{path}{': ' * bool(path)}{formatting.clip(logs.describe(fact), 300)}"
    return f"{fact.seq:>4}  {formatting.moment(fact.at)}  {what}"


@click.command()
@click.argument("run")
@click.argument("path", required=False)
@click.option(
    "--follow", "-f", is_flag=True, help="Go on printing for as long as the state or run is at work."
)
@click.option("--all", "every", is_flag=True, help="Every visit and attempt, not only the latest.")
@console.json_option
def output(run: str, path: str | None, follow: bool, every: bool, as_json: bool) -> None:
    """Print what the script at PATH in RUN printed, or what its agent said and did.

    With no PATH, print that of every action. A PATH without keys stands for that state in every item.
    """
    with Client.open() as client:
        engine, run_id = client.engine, client.resolve(run, prefix=True)
        attempts = Attempts(engine.store, run_id, path)
        if path is None or len(attempts.paths) > 1:
            return _many(client, run_id, path, attempts, every=every, follow=follow, as_json=as_json)
        chosen = attempts.chosen(every=every, follow=follow)
        following = attempts if follow else None
        if as_json:
            found = [transcribed(engine, run_id, attempt, following) for attempt in chosen]
            return console.print_json({"run_id": run_id, "path": found[0]["path"], "attempts": found})
        for attempt in chosen:
            console.note(f"{attempt.path}: visit {attempt.visit}, attempt {attempt.attempt}")
            if attempt.cached_from is not None:
                console.note(f"answered from the cache, by run {attempt.cached_from}, so nothing ran here")
            text = OutputText()
            for piece in pieces(engine, run_id, attempt, following, in_pieces=True):
                console.write([safe(text.add(piece))])
            console.write([text.end_line()])
            console.note(_ending(attempt))


def _many(
    client: Client,
    run_id: str,
    path: str | None,
    attempts: Attempts,
    *,
    every: bool,
    follow: bool,
    as_json: bool,
) -> None:
    """A heading names the path whenever it changes."""
    stream = interleaved(client.engine, run_id, attempts, every=every, follow=follow)
    if as_json:
        ended = [transcribed(client.engine, run_id, attempt) for attempt, piece in stream if piece is None]
        ended.sort(key=lambda attempt: attempt["invocation"])
        return console.print_json({"run_id": run_id, "path": path, "attempts": ended})
    shown, text = None, OutputText()
    for attempt, piece in stream:
        if piece is not None and attempt is not shown:
            again = f" (visit {attempt.visit}, attempt {attempt.attempt})" * (
                attempt.visit + attempt.attempt > 2
            )
            console.write([text.end_line(), safe(f"==> {attempt.path}{again}\n")])
            shown, text = attempt, OutputText()
        console.write([text.end_line() if piece is None else safe(text.add(piece))])
        if piece is None:
            console.note(f"{attempt.path}: {_ending(attempt)}")


def _ending(attempt: Attempt) -> str:
    said = f"{attempt.event or ''} {'' if attempt.output is None else to_text(attempt.output)}".strip()
    why = attempt.message or formatting.clip(said, 2_000)
    return formatting.hanging(
        f"{'not finished' if attempt.outcome == 'open' else attempt.outcome}{': ' * bool(why)}", why
    )
