"""Refusing a script whose arguments would let a value run as code."""

from collections.abc import Iterator

from hyperchart._chart.cursor import Cursor
from hyperchart._chart.expressions import Expr
from hyperchart._chart.hints import quote
from hyperchart._chart.interpreters import Injection, Word, find_injection, spellings
from hyperchart._chart.refs import Template, expressions_in


def refuse_values_as_code(
    program: str, entries: tuple[str | Template | Expr, ...], args: list[Cursor]
) -> None:
    for words, numbers in _command_lines(program, entries):
        if found := find_injection(words):
            _refuse(found, entries[numbers[found.position]], args[numbers[found.position]])
            return


def _command_lines(
    program: str, entries: tuple[str | Template | Expr, ...]
) -> Iterator[tuple[list[Word], list[int]]]:
    """Its words, and the entry of each: with blanks, then with each choice among constants made both ways."""
    yield [Word(program), *map(_word, entries)], [0, *range(len(entries))]
    choices = [None if isinstance(entry, str | Template) else spellings(entry) for entry in entries]
    for pick in (0, -1) if any(choices) else ():
        words, numbers = [Word(program)], [0]
        for number, (entry, spelt) in enumerate(zip(entries, choices, strict=True)):
            words += map(Word, spelt[pick]) if spelt else [_word(entry)]
            numbers += [number] * (len(words) - len(numbers))
        yield words, numbers


def _refuse(found: Injection, entry: str | Template | Expr, part: Cursor) -> None:
    if found.as_option:
        problem = f"lets a value spell an option of {quote(found.program)}, and an option can run code"
        part.fault("VALUE_AS_CODE", problem, "write the whole name of the option in the chart")
        return
    written = next(expressions_in(entry))
    problem = f"puts {written} into the program text of {quote(found.program)}, which would run it as code"
    variable = f"${{{{ {written} }}}}".replace("\\", "\\\\").replace('"', '\\"')
    fix = (
        f'pass it in env, as in {found.env_form}, env: {{VALUE: "{variable}"}}; '
        "for the characters ${{ themselves, write ${{ '${{' }}"
    )
    part.fault("VALUE_AS_CODE", problem, fix)


def _word(entry: str | Template | Expr) -> Word:
    """The entry with a blank for each expression."""
    if isinstance(entry, str):
        return Word(entry)
    parts = entry.parts if isinstance(entry, Template) else (entry,)
    text = "".join(part if isinstance(part, str) else "\0" for part in parts)
    return Word(text, text.index("\0"))
