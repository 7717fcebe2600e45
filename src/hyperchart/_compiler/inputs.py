"""Rules about transition inputs: every route into a state binds what it needs, and nothing else."""

from typing import Any

from hyperchart._chart import model
from hyperchart._compiler.context import CheckContext, is_opaque, local_path, name
from hyperchart._compiler.flow import exits, field_at, show_hops
from hyperchart._program import Node


def receivers(target: Node[Any]) -> list[Node[Any]]:
    """The states that get the bindings of a transition to `target`."""
    if is_opaque(target):
        return [target]
    if isinstance(target.state, model.Parallel):
        return [node for region in target.children.values() for node in receivers(region)]
    if isinstance(target.state, model.Compound) and target.initial:
        return receivers(target.initial)
    return [target]


def declared_inputs(node: Node[Any]) -> dict[str, model.Schema]:
    return node.state.input if isinstance(node.state, model.ActionState | model.Map) else {}


def has_default(schema: model.Schema) -> bool:
    return isinstance(schema, dict) and "default" in schema


def check_inputs(survey: CheckContext) -> None:
    for node in survey.nodes:
        if is_opaque(node):
            continue
        for way in exits(node):
            if target := node.sibling(way.transition.target):
                can_bind = way.field in ("transitions", "on_error")
                _check_bindings(survey, node, way.label, target, way.transition)
                _check_entry(survey, node, way.label, target, way.transition, can_bind=can_bind)
        # A compound passes on what it was entered with; these start their bodies with nothing.
        if node.initial and isinstance(node.state, model.Chart | model.Map | model.Subchart):
            entry = model.Transition(target=node.initial.id, at=field_at(node, "initial"))
            _check_entry(survey, node, "initial", node.initial, entry, can_bind=False)
        if isinstance(node.state, model.Map) and (target := node.children.get(node.state.on_conflict or "")):
            entry = model.Transition(target=target.id, at=field_at(node, "on_conflict"))
            _check_entry(survey, node, "on_conflict", target, entry, can_bind=False)


def _check_bindings(
    survey: CheckContext, source: Node[Any], label: str, target: Node[Any], transition: model.Transition
) -> None:
    if not transition.input:
        return
    nodes = receivers(target)
    if any(is_opaque(node) or isinstance(node.state, model.Compound) for node in nodes):
        return
    declared = {key: None for node in nodes for key in declared_inputs(node)}
    receiver = name(nodes[0] if len(nodes) == 1 else target)
    for key in transition.input:
        if key not in declared:
            survey.error(
                "UNKNOWN_INPUT",
                source,
                (*transition.at, "input", key),
                f"{label} of {name(source)} binds {key!r}, which {receiver} does not declare",
                survey.suggest(key, declared, f"declare it under `input` of {receiver}"),
            )


def _check_entry(
    survey: CheckContext,
    source: Node[Any],
    label: str,
    target: Node[Any],
    transition: model.Transition,
    *,
    can_bind: bool,
) -> None:
    for node in receivers(target):
        for key, schema in declared_inputs(node).items():
            if key in transition.input or has_default(schema):
                continue
            if is_opaque(node) or (*node.state.at, "input", key) in survey.garbled:
                continue
            if label == "initial" and source is target.namespace:
                witness = f"(start) --> {local_path(target)}"
            else:
                witness = show_hops([(source, label, target)])
            remedy = (
                f"bind {key!r} under `input` of that transition" if can_bind else f"{label} binds nothing"
            )
            survey.error(
                "MISSING_INPUT",
                node,
                transition.at,
                f"{name(node)} needs the input {key!r}, which {label} of {name(source)} leaves unbound",
                f"{remedy}{', or' if can_bind else ', so'} give the input a default",
                witness,
            )
