"""Refs, templates and values: the parts of a chart that are filled in while it runs."""

from collections.abc import Iterator
from typing import Literal, TypeAlias

from msgspec import Struct

from hyperchart._chart.source import At

Selector: TypeAlias = Literal[
    "arg",
    "result",
    "input",
    "event",
    "visit",
    "key",
    "item",
    "artifact_of",
    "join_artifact_of",
    "join_result_of",
    "failed_items",
    "actor_input",
    "message_input",
    "self",
]

ARTIFACT_SELECTORS = ("artifact_of", "join_artifact_of")


class Ref(Struct, frozen=True):
    """One `${{ selector(...) }}`."""

    selector: Selector
    target: str | None = None
    """The argument, state, input, map or message named. `arg()` and `input()` without one read them all."""
    path: tuple[str, ...] = ()
    """The dot-path into the value; for `artifact_of`, its `select`."""
    artifact: str | None = None
    skip_missing: bool = False
    as_json: bool = False
    """Whether it is wrapped in `json()`."""
    at: At = ()

    def __str__(self) -> str:
        """The call, spelt the same way however it was written."""
        arguments = [] if self.target is None else [repr(self.target)]
        if self.artifact is not None:
            arguments.append(f"artifact={self.artifact!r}")
        if self.path:
            positional = arguments or self.selector in ("event", "actor_input")
            keyword = "select=" if self.selector == "artifact_of" else "" if positional else "path="
            arguments.append(f"{keyword}{'.'.join(self.path)!r}")
        if self.skip_missing:
            arguments.append("skip_missing=True")
        call = f"{self.selector}({', '.join(arguments)})"
        return f"json({call})" if self.as_json else call


class Template(Struct, frozen=True):
    """Text with refs in it. It always gives text, even when it is one ref."""

    parts: tuple[str | Ref, ...]
    at: At = ()

    def __str__(self) -> str:
        """The template as a document holds it."""
        return "".join(
            part.replace("${{", "${{ '${{' }}") if isinstance(part, str) else f"${{{{ {part} }}}}"
            for part in self.parts
        )


Value: TypeAlias = "bool | int | float | str | Ref | Template | list[Value] | dict[str, Value] | None"
"""JSON with refs and templates at any depth. A `str` here is constant."""


def refs_in(value: Value) -> Iterator[Ref]:
    if isinstance(value, Ref):
        yield value
    elif isinstance(value, Template):
        yield from (part for part in value.parts if isinstance(part, Ref))
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from refs_in(item)
