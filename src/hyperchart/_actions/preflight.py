"""Loading all the Python that a chart names, so that nothing is found missing halfway through a run."""

import posixpath
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from hyperchart import _usercode
from hyperchart._actions.functions.signatures import Callee, Code, callee_of
from hyperchart._chart import model
from hyperchart._chart.schemas import has_contract
from hyperchart._errors import HyperchartError
from hyperchart._program import Node, Program
from hyperchart._values import to_text


def source_key(node: Node, code: Code) -> str:
    """The name of a function or guard in a pin's `sources`."""
    if code.module.startswith("."):
        return f"{posixpath.normpath(posixpath.join(node.base, code.module))}:{code.name}"
    return f"{code.module}:{code.name}"


def offer_key(node: Node, tool: model.Tool) -> str:
    """The name in a pin's `sources` of what the model is shown of a tool. A source has no docstring."""
    return f"{source_key(node, tool)}({', '.join(sorted(tool.args))})"


def preflight(program: Program, chart_dir: Path, only: Collection[str] | None = None) -> dict[str, str]:
    """The source of every function and guard, by `source_key`. One error lists all that cannot be used.

    `only` has the paths of the states that matter, if not all do.
    """
    nodes = (node for path, node in program.nodes.items() if only is None or path in only)
    sources, problems = load_code(nodes, chart_dir)
    if problems:
        lines = (f"'{path}': {error.message}" if path else error.message for path, error in problems)
        raise HyperchartError(problems[0][1].code, "\n".join(lines))
    return sources


def load_code(
    nodes: Iterable[Node], chart_dir: Path
) -> tuple[dict[str, str], list[tuple[str, HyperchartError]]]:
    """The sources that can be had, and why each of the others cannot, by the first state that needs it."""
    sources: dict[str, str] = {}
    callees: dict[tuple[Node, type, str, str], Callee | None] = {}  # None if it cannot be loaded.
    contracts: set[tuple[str, str, str]] = set()
    problems: list[tuple[str, HyperchartError]] = []
    for node in nodes:
        for code in code_in(node):
            key = node.chart, type(code), code.module, code.name
            try:
                if key not in callees:
                    callees[key] = None
                    callees[key] = loaded = callee_of(code, node, chart_dir, afresh=True)
                    sources[source_key(node, code)] = _usercode.source_of(loaded.function)
                if (callee := callees[key]) is None:
                    continue
                callee.check(code.args)
                if isinstance(code, model.Tool):
                    from hyperchart._actions.functions.tools import signature_of

                    shown = signature_of(code, node, chart_dir)
                    sources[offer_key(node, code)] = f"{shown.description}\n{to_text(shown.schema)}"
            except HyperchartError as error:
                problems.append((node.path, error))
        for base, schema in schemas_in(node):
            if has_contract(schema):
                contract = schema["contract"]
                if (named := (base, contract["module"], contract["name"])) not in contracts:
                    contracts.add(named)
                    try:
                        _usercode.contract_type(contract, chart_dir / base)
                    except HyperchartError as error:
                        problems.append((node.path, error))
    return sources, problems


def code_in(node: Node) -> Iterator[Code]:
    if isinstance(state := node.state, model.ActionState):
        for part in (state.action, state.validate):
            if isinstance(part, model.Function | model.ImportGuard):
                yield part
            elif isinstance(part, model.Agent):
                yield from part.functions


def schemas_in(node: Node) -> Iterator[tuple[str, model.Schema]]:
    """Each schema that may hold a contract, with the folder of the document that it is in."""
    state = node.body or node.state
    found: list[model.Schema] = []
    if isinstance(state, model.Chart):
        found = [state.args_schema, *(argument.schema for argument in state.args.values())]
        found += (signal.schema for signal in state.signals.values())
    elif isinstance(state, model.ActionState):
        for part in filter(None, (state.action, state.validate)):
            found += [part.reply, *(artifact.shape for artifact in part.artifacts.values())]
    elif isinstance(state, model.ActorTemplate):
        found = [state.input]
        for message in state.protocol.values():
            found += [message.input, message.reply, *(message.replies or {}).values()]
    return ((node.inner_base, schema) for schema in found)
