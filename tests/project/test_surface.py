"""What users' programs may rely on. `python tests/project/test_surface.py` writes `surface.txt` anew."""

import asyncio
import inspect
import typing
from pathlib import Path

import click
from msgspec import Struct

import hyperchart
import hyperchart.testing
from hyperchart import _settings
from hyperchart._chart import forms, ref_syntax
from hyperchart._cli.app import COMMANDS, cli
from hyperchart._machine import facts
from hyperchart._mcp.server import build_server
from hyperchart._runtime.revise.explain import Explanation
from hyperchart._runtime.revise.plans import Plan
from hyperchart._runtime.run.summary import Summary
from hyperchart._runtime.views.cost import Cost
from hyperchart._runtime.views.graph import Graph
from hyperchart._runtime.views.output import Attempt
from hyperchart._runtime.views.states import Occurrence, State, Written
from hyperchart._service.handle import Editing

FILE = Path(__file__).with_name("surface.txt")
PRINTED = (Summary, Plan, Explanation, Cost, Graph, Attempt, State, Written, Occurrence)


def call(name, function):
    parameters = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in inspect.signature(function).parameters.values()
    ]
    return name + str(inspect.Signature(parameters)).replace("Ellipsis", "...")


def python():
    for module in (hyperchart, hyperchart.testing):
        for name in module.__all__:
            found, name = getattr(module, name), f"{module.__name__}.{name}"
            yield call(name, found) if inspect.isfunction(found) else name
            if inspect.isclass(found):
                members = {m for base in found.__mro__ if "hyperchart" in base.__module__ for m in vars(base)}
                for member in sorted(m for m in members | set(inspect.get_annotations(found)) if m[0] != "_"):
                    value = getattr(found, member, None)
                    yield call(f"{name}.{member}", value) if inspect.isfunction(value) else f"{name}.{member}"
    yield f"driving keywords: {' '.join(Editing.__annotations__)}"


def commands():
    for name in (name for group in COMMANDS.values() for name in group):
        words = (
            "/".join(each.opts) if isinstance(each, click.Option) else each.name.upper()
            for each in cli.get_command(None, name).params
        )
        yield f"hyperchart {name} {' '.join(words)}"


def records(label, kinds):
    """The fields of these structs, and of those inside them."""
    pending, seen = list(kinds), set()
    while pending:
        kind = pending.pop(0)
        pending += typing.get_args(kind)
        if inspect.isclass(kind) and issubclass(kind, Struct) and kind not in seen:
            seen.add(kind)
            pending += typing.get_type_hints(kind).values()
            name = kind.__struct_config__.tag or kind.__name__
            yield f"{label} {name}: {' '.join(kind.__struct_fields__)}"


def surface():
    yield from python()
    yield from commands()
    yield from records("json", PRINTED)
    yield from records("fact", [facts.AnyFact])
    yield from records("settings", [_settings.Settings])
    yield from (f"document {name}: {' '.join(fields)}" for name, fields in forms.FORMS.items())
    yield from (f"ref {name}({', '.join(given)})" for name, given in ref_syntax.SIGNATURES.items())
    for tool in asyncio.run(build_server().list_tools()):
        yield f"tool {tool.name}: {' '.join(tool.input_schema['properties'])}"


def test_the_public_surface_is_the_one_that_was_promised():
    assert list(surface()) == FILE.read_text(encoding="utf-8").splitlines()


if __name__ == "__main__":
    FILE.write_text("".join(f"{line}\n" for line in surface()), encoding="utf-8")
