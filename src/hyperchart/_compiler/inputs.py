"""Rules about transition inputs: every route into a state binds what it needs, and nothing else."""

from hyperchart._chart import model
from hyperchart._compiler.context import CheckContext, is_opaque, local_path, name
from hyperchart._compiler.flow import show_hops
from hyperchart._program import Edge, Node
from hyperchart._program.edges import conflicts, entries, receivers


def check_inputs(context: CheckContext) -> None:
    for node in context.nodes:
        if is_opaque(node):
            continue
        # A compound or parallel passes on what it was entered with; these start their bodies with nothing.
        starts = entries(node) if isinstance(node.state, model.Chart | model.Map | model.Subchart) else ()
        for edge in (*node.exits, *starts, *conflicts(node)):
            if target := edge.find_target():
                _check_bindings(context, edge, target)
                _check_entry(context, edge, target)


def _check_bindings(context: CheckContext, edge: Edge, target: Node) -> None:
    source, label, transition = edge.source, edge.label, edge.transition
    if not transition.input:
        return
    nodes = receivers(target)
    if any(is_opaque(node) or isinstance(node.state, model.Compound | model.Parallel) for node in nodes):
        return
    declared = {key: None for node in nodes for key in node.inputs}
    receiver = name(nodes[0] if len(nodes) == 1 else target)
    for key in transition.input:
        if key not in declared:
            context.error(
                "UNKNOWN_INPUT",
                source,
                (*transition.at, "input", key),
                f"{label} of {name(source)} binds {key!r}, which {receiver} does not declare",
                context.suggest(key, declared, f"declare it under `input` of {receiver}"),
            )


def _check_entry(context: CheckContext, edge: Edge, target: Node) -> None:
    source, field, label, transition = edge.source, edge.field, edge.label, edge.transition
    can_bind = field in ("transitions", "on_error", "on_done", "on_failed", "choices")
    for node in receivers(target):
        for key, schema in node.inputs.items():
            if key in transition.input or (isinstance(schema, dict) and "default" in schema):
                continue
            if is_opaque(node) or (*node.state.at, "input", key) in context.garbled:
                continue
            if field == "initial" and source is target.namespace:
                witness = f"(start) --> {local_path(target)}"
            else:
                witness = show_hops([(source, label, target)])
            remedy = (
                f"bind {key!r} under `input` of that transition" if can_bind else f"{label} binds nothing"
            )
            context.error(
                "MISSING_INPUT",
                node,
                transition.at,
                f"{name(node)} needs the input {key!r}, which {label} of {name(source)} leaves unbound",
                f"{remedy}{', or' if can_bind else ', so'} give the input a default",
                witness,
            )
