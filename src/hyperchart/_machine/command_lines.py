"""Filling in a script's arguments."""

from collections.abc import Callable

from hyperchart._chart import model
from hyperchart._chart.hints import describe
from hyperchart._chart.interpreters import Word, find_injection
from hyperchart._chart.refs import Template, Value
from hyperchart._errors import HyperchartError
from hyperchart._values import Json, to_text


def arguments_of(script: model.Script, value_of: Callable[[Value], Json]) -> tuple[str, ...] | None:
    """None if the chart spells them all. An expression that stands alone may give a list of them."""
    if all(isinstance(entry, str) for entry in script.args):
        return None
    words, entries = [Word(script.command)], [0]
    for number, entry in enumerate(script.args):
        if isinstance(entry, str):
            words.append(Word(entry))
        elif isinstance(entry, Template):
            first = entry.parts[0]
            words.append(Word(value_of(entry), len(first) if isinstance(first, str) else 0))
        elif isinstance(value := value_of(entry), list):
            words += (Word(_text(item, f"element {n} of {entry}", number), 0) for n, item in enumerate(value))
        else:
            words.append(Word(_text(value, str(entry), number), 0))
        entries += [number] * (len(words) - len(entries))
    if found := find_injection(words):
        given = f"`args.{entries[found.position]}` gives {describe(words[found.position].text)}"
        if found.as_option:
            message = (
                f"{given}, which {found.program} would take as an option of its own, and an option can run "
                "code; write its options in the chart, and '--' after them"
            )
        else:
            message = (
                f"{given}, which {found.program} would run as code; "
                f"pass the value in `env` as VALUE, and read it as in {found.env_form}"
            )
        raise HyperchartError("EXPRESSION_FAILED", message)
    return tuple(word.text for word in words[1:])


def _text(value: Json, what: str, number: int) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool | int | float):
        return to_text(value)
    found, fix = (
        ("null", "for no argument, give an empty list")
        if value is None
        else (describe(value), "write json(...) to pass it as JSON")
    )
    raise HyperchartError(
        "EXPRESSION_FAILED",
        f"in `args.{number}`, {what} is {found}, and an argument is text, a number or a boolean; {fix}",
    )
