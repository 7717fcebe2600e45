"""Filling in a script's arguments."""

from collections.abc import Callable, Iterator

from hyperchart._chart import model
from hyperchart._chart.expressions import Expr
from hyperchart._chart.hints import describe
from hyperchart._chart.interpreters import Word, find_injection, spellings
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
        else:
            value_at = None if spellings(entry) else 0
            words += (Word(text, value_at) for text in _texts(value_of(entry), entry, number))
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


def _texts(value: Json, entry: Expr, number: int) -> Iterator[str]:
    for position, item in enumerate(value if isinstance(value, list) else [value]):
        if isinstance(item, str | int | float):
            yield item if isinstance(item, str) else to_text(item)
            continue
        what = f"element {position} of {entry}" if isinstance(value, list) else entry
        fix = "for no argument, give an empty list" if item is None else "write json(...) to pass it as JSON"
        problem = f"{what} is {describe(item)}, and an argument is text, a number or a boolean"
        raise HyperchartError("EXPRESSION_FAILED", f"in `args.{number}`, {problem}; {fix}")
