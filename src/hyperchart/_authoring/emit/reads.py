"""Writing refs, templates and values as a document spells them."""

from functools import partial, reduce
from typing import Any

from msgspec.structs import replace

from hyperchart._authoring.builders.actions import Artifact, reads_artifact
from hyperchart._authoring.builders.actors import Message
from hyperchart._authoring.builders.parts import Part
from hyperchart._authoring.builders.proxies import Bound, Pieces, Read, Step, Tree
from hyperchart._authoring.builders.templates import json_parts
from hyperchart._authoring.emit import assignability, checks
from hyperchart._authoring.emit.findings import Spot
from hyperchart._authoring.emit.scopes import Placed, Scope
from hyperchart._chart import refs
from hyperchart._chart.expressions import Constant, Expr, Selector, index, json_of
from hyperchart._usercode import pytypes
from hyperchart._values import Json

_NEVER_PLACED = {
    "result": "UNKNOWN_INPUT_RESULT",
    "join_result_of": "UNKNOWN_INPUT_RESULT",
    "artifact_of": "UNKNOWN_FILE_SOURCE",
    "join_artifact_of": "UNKNOWN_FILE_SOURCE",
    "visit": "INVALID_VISIT_REF",
    "failed_items": "INVALID_MAP_REF",
}
"""The code that a document gets for a name that is not there."""


def write_text(pieces: Pieces, spot: Spot) -> str:
    if pieces.site is not None:
        spot.findings.sites[spot.at] = pieces.site
    parts: list[str | Expr] = []
    for part in pieces.parts:
        if isinstance(part, Read) and (fault := assignability.not_text(part)):
            spot.report(*fault)
        elif isinstance(part, Read) and (fields := _outer_inputs(part, spot)) is not None:
            parts += (
                each if isinstance(each, str) else _whole(each, spot) or "" for each in json_parts(fields)
            )
        else:
            parts.append(part if isinstance(part, str) else _whole(part, spot) or "")
    return str(refs.Template(tuple(parts)))


def write_value(tree: Tree, spot: Spot) -> Json:
    if isinstance(tree, str):
        return str(refs.Template((tree,))) if "${{" in tree else tree
    if isinstance(tree, list):
        return [write_value(item, spot / place) for place, item in enumerate(tree)]
    if isinstance(tree, dict):
        return {key: write_value(item, spot / key) for key, item in tree.items()}
    if isinstance(tree, Bound):
        checks.check_bound(spot, tree)
        return write_value(tree.fields, spot)
    if isinstance(tree, Read):
        if (fields := _outer_inputs(tree, spot)) is not None:
            return write_text(Pieces((tree,)), spot) if tree.as_json else write_value(fields, spot)
        ref = _whole(tree, spot)
        return None if ref is None else str(refs.Template((ref,)))
    if isinstance(tree, Pieces):
        return _text_as_value(tree, spot)
    return tree


def _text_as_value(pieces: Pieces, spot: Spot) -> str:
    """Among values, a string that is one ref keeps that ref's type; but a template gives text."""
    match pieces.parts:
        case (Read() as read,):
            kinds = {form.kind for form in pytypes.forms(assignability.type_of(read))}
            if kinds <= {"bool", "int", "float"}:
                return write_text(replace(pieces, parts=(replace(read, as_json=True),)), spot)
            if kinds != {"str"} or reads_artifact(read):
                return "${{ '' }}" + write_text(pieces, spot)
    return write_text(pieces, spot)


def write_bindings(tree: Tree, spot: Spot, target: Scope | None) -> Json:
    """A transition's `input`. A record that is read whole binds one input for each of its fields."""
    if not isinstance(tree, Read):
        return write_value(tree, spot)
    declared = list(checks.input_types(target)) if target else []
    annotation = assignability.type_of(tree)
    record = pytypes.record_of(annotation)
    if record is None and all(f.kind not in ("any", "mapping", "record") for f in pytypes.forms(annotation)):
        message = f"{tree} is {pytypes.describe(annotation)}, so it names no input"
        spot.report("TYPE_MISMATCH", message, "write input={'name': value}")
        return {}
    names = declared if record is None else [field.key for field in pytypes.fields(record).values()]
    # A field may go unused only if no input is left waiting for one, which would point to a typo.
    names = declared if declared and set(declared) <= set(names) else names
    return write_value(_fields(tree, names), spot)


def _fields(read: Read, names: list[str]) -> dict[str, Read]:
    return {name: replace(read, steps=(*read.steps, Step(name)), as_json=False) for name in names}


def _outer_inputs(read: Read, spot: Spot) -> dict[str, Read] | None:
    """The fields of a whole `input(Model)`, where a bare `input()` would not be just those."""
    if read.source != "input" or read.steps or (record := pytypes.record_of(read.root())) is None:
        return None
    names = [field.key for field in pytypes.fields(record).values()]
    declaring = [
        found for scope in (spot.lender or spot.scope).outward() if (found := checks.input_types(scope))
    ]
    return None if [list(found) for found in declaring] == [names] else _fields(read, names)


def _whole(read: Read, spot: Spot) -> Expr | None:
    """What stands in one `${{ }}`. None if it has a mistake that leaves nothing to write."""
    if isinstance(read.source, str):
        return _ref(read, read.source, spot, alone=True)
    from hyperchart._authoring.emit.expressions import ExpressionWriter, Unwritable

    try:
        return ExpressionWriter(spot, partial(_operand, spot)).write(read, {})
    except Unwritable:
        return None


def _operand(spot: Spot, read: Read, selector: Selector) -> Expr | dict[str, Read] | None:
    return _outer_inputs(read, spot) or _ref(read, selector, spot, alone=False)


def _ref(read: Read, selector: Selector, spot: Spot, *, alone: bool) -> Expr | None:
    """A ref that stands `alone` has all its fields in its path: digests of stored runs depend on that."""
    spot.findings.ref_sites.append(read.site)
    path, _, fault, dotted = read.follow()
    if fault is not None:
        spot.report(*fault)
        return None
    if not checks.check_declared_type(spot, read, path):
        return None
    target: Any = read.target
    artifact = read.artifact
    if selector in ("arg", "input") and path and "." not in path[0]:
        target, path = path[0], path[1:]
    elif isinstance(target, Message):
        checks.check_message(spot, target, spot.scope.root.part)
        target = target._name
    elif isinstance(target, Part):
        if (placed := write_path(target, spot, _NEVER_PLACED[selector])) is None:
            return None
        target, artifact = placed.scope.path, placed.artifact or artifact
    elif target is not None and not isinstance(target, str):
        if (found := (spot.lender or spot.scope).map_over(target)) is None:
            _report_no_map(read, spot)
            return None
        target = found.path
    split = max(0, len(path) - dotted)
    if alone and not any("." in key for key in path):
        split = len(path)
    if (key := next((key for key in path[:split] if "." in key), None)) is not None:
        message = f"the field {key!r} has a dot in its JSON name, so no path can reach it"
        spot.report("UNKNOWN_REF_FIELD", message, "read it from the ref, and not in 'select'")
        return None
    ref: Expr = refs.Ref(selector, target, path[:split], artifact, read.skip_missing)
    ref = reduce(index, map(Constant, path[split:]), ref)
    return json_of(ref) if read.as_json else ref


def _report_no_map(read: Read, spot: Spot) -> None:
    if spot.scope.root.owner is not None:
        message = f"an actor reads {read.source}(), which belongs to the chart around it"
        spot.report("ACTOR_ISOLATION_VIOLATION", message, "pass it in the actor's input or in a message")
    else:
        message = f"{read.source}() is read outside any map with that 'over'"
        spot.report("INVALID_MAP_REF", message, "give it the same value as the map's 'over', inside that map")


def write_path(part: Part, spot: Spot, code: str) -> Placed | None:
    """Where the state or artifact is, as seen from this spot."""
    placed, owner = spot.scope.find(part), spot.scope.root.owner
    if placed is not None and placed.rival is None:
        return placed
    where = part._site.position()
    name = f"the {'artifact' if isinstance(part, Artifact) else 'state'} built on line {where.line}"
    if placed is not None and placed.rival is not None:
        message = f"{name} is placed as both '{placed.scope.path}' and '{placed.rival.path}'"
        spot.report("AMBIGUOUS_PLACEMENT", message, "build one for each place, or read it by its path")
    elif owner is not None and owner.find(part) is not None:
        message = f"an actor reads {name}, which belongs to the chart around it"
        spot.report("ACTOR_ISOLATION_VIOLATION", message, "pass it in the actor's input or in a message")
    else:
        container = "an action's 'artifacts'" if isinstance(part, Artifact) else "'states'"
        spot.report(
            code, f"{name} is read, but never placed in this chart", f"put that same object in {container}"
        )
    return None
