"""What differs between two versions of a chart, state by state."""

from collections.abc import Iterator

from msgspec import Struct

from hyperchart._actions import reached
from hyperchart._chart import model
from hyperchart._chart.refs import Template
from hyperchart._program import Node, is_a
from hyperchart._runtime.run.versions import LoadedChart, definition, describe, identity
from hyperchart._values import Json, digest, to_text

_NESTED = ("states", "actors", "actor_templates", "chart")
"""Fields whose content is compared as nodes of their own."""
_LINE = 200
"""A list whose text is longer is compared item by item."""


class Change(Struct, frozen=True):
    path: str
    """The state as it is written; empty for the chart itself."""
    field: str
    """Such as `action.task`, `agent.prompt` or `pool`; empty if the whole state came or went."""
    diff: str


def changes_between(old: LoadedChart, new: LoadedChart) -> Iterator[Change]:
    for path in old.program.nodes | new.program.nodes:
        yield from changes_at(path, old, new)


def changes_at(path: str, old: LoadedChart, new: LoadedChart) -> Iterator[Change]:
    before, after = old.program.nodes.get(path), new.program.nodes.get(path)
    if before is None or after is None:
        if before or after:
            yield Change(path, "", "- the state was removed" if before else "+ the state is new")
        return
    was, now = _fields(before, old), _fields(after, new)
    for field in was | now:
        if was.get(field) != now.get(field):
            yield Change(path, field, _diff(was.get(field, ""), now.get(field, "")))
    if all(was.get(field) == now.get(field) for field in ("function", "guard_function")) and (
        lines := reached.changes(old.pin.reach or {}, new.pin.reach or {}, reached.keys_of(after))
    ):
        yield Change(path, "code", "\n".join(lines))


def reguarded(old: LoadedChart, new: LoadedChart) -> dict[str, str]:
    """The old definition of each guarded state whose action is the same in both."""

    def action(parts: dict[str, Json]) -> dict[str, Json]:
        return {name: part for name, part in parts.items() if not name.startswith("guard")}

    parts_of = definition if old.pin.reach is None else identity
    now = {node.path: action(parts_of(node, new.pin)) for node in new.program.actions()}
    was = {node.path: parts_of(node, old.pin) for node in old.program.actions() if node.state.validate}
    return {path: digest(parts) for path, parts in was.items() if action(parts) == now.get(path)}


def _fields(node: Node, loaded: LoadedChart) -> dict[str, str]:
    fields = {"kind": type(node.state).__name__} | describe(node.state, without=_NESTED)
    if node.template is not None:
        fields["template"] = describe(node.template, without=_NESTED)
    elif isinstance(node.state, model.Subchart):
        fields["chart"] = describe(node.state.chart, without=_NESTED)
    elif is_a(node, model.ActionState):
        fields |= {key: part for key, part in definition(node, loaded.pin).items() if key != "guard"}
        for field, code in ("action", node.state.action), ("validate", node.state.validate):
            if isinstance(code, model.Script) and code.args:
                # So that the characters `${{` differ from an expression, which an edit may make of them.
                written = [Template((each,)) if isinstance(each, str) else each for each in code.args]
                fields[field] |= {"args": describe(written)}
    return dict(_flat("", fields))


def _flat(name: str, value: Json) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _flat(f"{name}.{key}" if name else key, item)
    elif isinstance(value, str):
        yield name, value
    elif len(text := to_text(value)) > _LINE and isinstance(value, list):
        yield name, "\n".join(map(to_text, value))
    else:
        yield name, text


def _diff(before: str, after: str) -> str:
    from difflib import unified_diff

    lines = list(unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=1))[2:]
    return "\n".join(f"{line[0]} {line[1:]}" for line in lines if not line.startswith("@@")) or "(line ends)"


def change_lines(changes: tuple[Change, ...], indent: str, most: int = 40) -> Iterator[str]:
    for change in changes[:most]:
        yield f"{indent}{change.path or 'the chart'}{f': {change.field}' if change.field else ''}"
        yield from (f"{indent}  {line}" for line in change.diff.split("\n"))
    if len(changes) > most:
        yield f"{indent}and {len(changes) - most:,} more changes"
