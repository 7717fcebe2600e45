"""Rules about every template and value in a chart: each must suit the place that it goes to."""

from collections.abc import Iterable
from typing import assert_never

from msgspec import UNSET

from hyperchart._chart import model
from hyperchart._chart.refs import ARTIFACT_SELECTORS, Ref, Template, Value, refs_in
from hyperchart._chart.schemas import constant_mismatch, is_typed
from hyperchart._chart.source import At
from hyperchart._compiler import types
from hyperchart._compiler.actors import message_of
from hyperchart._compiler.context import CheckContext, body_of, is_opaque, local_path, name
from hyperchart._compiler.dominance import check_dominance
from hyperchart._compiler.flow import Flow
from hyperchart._compiler.inputs import has_default
from hyperchart._compiler.reads import Reads, RefPosition, reading
from hyperchart._compiler.sources import FAILURE, arguments_of, output_of
from hyperchart._compiler.types import Type
from hyperchart._program import Edge, Node
from hyperchart._program.edges import receivers
from hyperchart._program.expressions import requested


def check_values(context: CheckContext, flow: Flow, handled: dict[Node, list[str]]) -> None:
    values = _Values(context, flow, handled)
    for node in context.nodes:
        if not is_opaque(node):
            values.check(node)
    for subchart in context.each(model.Subchart):
        _check_arguments_read(context, subchart, values.reads.arguments_read.get(subchart, ()))
    check_dominance(context, flow, values.reads.needs)


class _Values:
    def __init__(self, context: CheckContext, flow: Flow, handled: dict[Node, list[str]]) -> None:
        self._context = context
        self._flow = flow
        self._handled = handled
        self._computed: dict[Node, Type] = {}
        self.reads = Reads(context, flow, handled, self._compute)

    def check(self, node: Node) -> None:
        site = RefPosition(node, self._flow.enter(node))
        match state := node.state:
            case model.ActionState():
                self._action(state.action, site)
                self._template(state.on_reenter, site)
                if state.validate:
                    self._action(state.validate, RefPosition(node, site.point, in_guard=True))
            case model.Map():
                self._map(node.of(model.Map), site)
            case model.Final():
                if state.notify:
                    self._notify(state.notify, site)
            case model.Send():
                self._send(node.of(model.Send), site)
            case model.Reply():
                self._reply(node.of(model.Reply), site)
            case model.ActorDecl():
                self._placement(node.of(model.ActorDecl))
            case model.Chart():
                self._compute(node)
            case model.Subchart():
                self._compute(node)
                self._subchart_arguments(node.of(model.Subchart), site)
            case model.Compound() | model.Parallel() | model.Choice() | model.Receive() | model.Unreadable():
                pass
            case _:
                assert_never(state)
        for edge in node.exits:
            if edge.transition.input:
                self._bindings(node, edge)

    def _compute(self, node: Node) -> Type:
        """The type of a map's `over` or a chart's `output`. It is checked when first asked for."""
        if node not in self._computed:
            if isinstance(node.state, model.Map):
                self._computed[node] = self._value(node.state.over, RefPosition(node, self._flow.enter(node)))
            elif (output := body_of(node).output) is UNSET:
                self._computed[node] = types.NULL
            else:
                # An output sees what a top-level final of its chart sees.
                site = RefPosition(Node("", model.Final(), node), self._flow.end(node))
                given = self._value(output, site)
                garbled = node.at("output") in self._context.garbled
                # A type may add fields to what it is given, and change others.
                converted = is_typed(body_of(node).output_schema)
                self._computed[node] = types.UNKNOWN if garbled or converted else given
        return self._computed[node]

    def _value(self, value: Value, site: RefPosition, *, may_select: bool = False) -> Type:
        if isinstance(value, Ref):
            return self._ref(value, site, may_select=may_select)
        if isinstance(value, Template):
            self._template(value, site)
            return types.TEXT
        if isinstance(value, list):
            return types.sequence([self._value(item, site, may_select=may_select) for item in value])
        if isinstance(value, dict):
            return types.record({k: self._value(v, site, may_select=may_select) for k, v in value.items()})
        return Type({"const": value})

    def _ref(self, ref: Ref, site: RefPosition, *, may_select: bool = False) -> Type:
        given = self.reads.type_of(ref, site)
        if ref.selector in ARTIFACT_SELECTORS and ref.path and (ref.as_json or not may_select):
            self._context.error(
                "MISPLACED_SELECT",
                site.node,
                ref.at,
                f"{reading(ref, site)}, but no file is opened to fill in text, messages or inputs",
                "let it stand alone in env, reads or a function's args, or put the field in a reply",
            )
            return types.UNKNOWN
        return types.TEXT if ref.as_json else given

    def _template(self, template: Template | None, site: RefPosition) -> None:
        for ref in refs_in(template):
            given = self._ref(ref, site)
            kinds, fix = given.kinds, f"write json({ref}), or read one of its fields"
            if kinds and not kinds & types.PRINTABLE:
                message = f"{reading(ref, site)} into text, but it is {given}"
                self._context.error("NOT_TEXT", site.node, ref.at, message, fix)
            elif kinds - types.PRINTABLE and kinds != types.KINDS:
                message = (
                    f"{reading(ref, site)} into text, which fails the run for some values: it is {given}"
                )
                self._context.warn("MAYBE_NOT_TEXT", site.node, ref.at, message, f"write json({ref})")

    def _action(self, action: model.Action | model.Guard, site: RefPosition) -> None:
        self._value(requested(action), site, may_select=True)

    def _map(self, node: Node[model.Map], site: RefPosition) -> None:
        state, over = node.state, self._compute(node)
        if isinstance(state.over, Ref) and over.kinds and not over.kinds & types.COLLECTIONS:
            message = f"{name(node)} is a map over {state.over}, which is {over}"
            fix = "read a list or a record"
            self._context.error("NOT_A_COLLECTION", node, (*state.at, "over"), message, fix)
        inside = RefPosition(node, site.point, scope=node)
        self._template(state.on_reenter, inside)
        if state.worktree and state.worktree.setup:
            self._action(state.worktree.setup, inside)

    def _notify(self, notify: model.Notify, site: RefPosition) -> None:
        node = site.node
        if notify.scope is not None:
            if (scope := node.find(notify.scope)) is None:
                paths = [local_path(each) for each in node.namespace.children.values()]
                message = f"notify of {name(node)} has the scope {notify.scope!r}, which is no state"
                fix = self._context.suggest(notify.scope, paths, "give the path of an action or a map")
                self._context.error("UNKNOWN_NOTIFICATION_SCOPE", node, (*notify.at, "scope"), message, fix)
            if scope is None or is_opaque(scope):
                return
            site = RefPosition(node, site.point, scope=None if scope is node else scope)
        self._value([notify.prompt, *notify.artifacts], site, may_select=True)

    def _fit(
        self, value: Value, given: Type, schema: model.Schema, site: RefPosition, at: At, what: str
    ) -> None:
        if schema is not None:
            is_constant = _is_constant(value)
            self._refuse(
                constant_mismatch(schema, value) if is_constant else types.conflict(given, Type(schema)),
                site,
                at,
                what,
            )

    def _refuse(self, reason: str | None, site: RefPosition, at: At, what: str) -> None:
        # A value that the parser refused, or missed, is read as null.
        if reason and site.node.state.at not in self._context.garbled:
            message = f"{name(site.node)} gives {what} a value that cannot fit: {reason}"
            self._context.error("SCHEMA_MISMATCH", site.node, at, message, "change the value, or that schema")

    def _bindings(self, node: Node, edge: Edge) -> None:
        point, event = self._flow.leave(edge), FAILURE
        if edge.field != "on_error":
            # A container's transition may be taken by any action inside it.
            event = types.either(output_of(link.source.node, edge.label) for link in point.incoming)
        # A map's transition is taken from within one of its items.
        scope = node if isinstance(node.state, model.Map) else None
        site = RefPosition(node, point, event if event.options else types.UNKNOWN, scope=scope)
        target = edge.find_target()
        nodes = receivers(target) if target else []
        for key, value in edge.transition.input.items():
            given, at = self._value(value, site), (*edge.transition.at, "input", key)
            for receiver in nodes:
                what = f"the input {key!r} of {name(receiver)}"
                self._fit(value, given, receiver.inputs.get(key), site, at, what)

    def _send(self, node: Node[model.Send], site: RefPosition) -> None:
        state, contract = node.state, message_of(node)
        schema, what = contract.input if contract else None, f"the message {state.event!r}"
        if not state.batch:
            self._fit(state.input, self._value(state.input, site), schema, site, (*state.at, "input"), what)
        elif isinstance(state.input, list):
            for index, item in enumerate(state.input):
                self._fit(item, self._value(item, site), schema, site, (*state.at, "inputs", index), what)
        elif isinstance(state.input, Ref):
            given, at = self._value(state.input, site), (*state.at, "inputs")
            if given.kinds and "array" not in given.kinds:
                message = f"{name(node)} sends {state.input} as a batch, but it is {given}"
                self._context.error("NOT_A_COLLECTION", node, at, message, "read a list, or send one message")
            else:
                self._fit(state.input, given.element(), schema, site, at, what)

    def _reply(self, node: Node[model.Reply], site: RefPosition) -> None:
        state, template = node.state, node.namespace.template
        if state.output is UNSET or template is None:
            return
        given, events = self._value(state.output, site), self._handled.get(node, [])
        if len(events) == 1 and (contract := template.protocol.get(events[0])):
            schema = contract.replies.get(state.event or "") if contract.replies else contract.reply
            self._fit(state.output, given, schema, site, (*state.at, "output"), f"the reply to {events[0]!r}")

    def _placement(self, node: Node[model.ActorDecl]) -> None:
        state = node.state
        if node.parent and node not in self._context.unplaced_nodes:
            site = RefPosition(node, self._flow.enter(node.parent))
            schema, what = node.template.input if node.template else None, f"the input of {state.template}"
            self._fit(state.input, self._value(state.input, site), schema, site, (*state.at, "input"), what)

    def _subchart_arguments(self, node: Node[model.Subchart], site: RefPosition) -> None:
        state, at = node.state, (*node.state.at, "args")
        declared = {key: each for key, each in state.chart.args.items() if each.schema is not None}
        required = [
            key for key, each in declared.items() if each.default is UNSET and not has_default(each.schema)
        ]
        wanted = Type({"allOf": [arguments_of(state.chart)], "required": required})
        given = self._value(state.args, site)
        if isinstance(state.args, dict):
            # Defaults are filled in before the arguments are validated together.
            filled = {key: types.UNKNOWN for key in declared if key not in required}
            given = types.record(filled | {key: given.field(key) for key in state.args})
        self._refuse(types.conflict(given, wanted), site, at, f"the arguments of {state.chart.id!r}")


def _check_arguments_read(context: CheckContext, node: Node[model.Subchart], keys: Iterable[str]) -> None:
    """Arguments with no schema are not checked on entry, so a missing one fails the run where it is read."""
    state = node.state
    if isinstance(state.args, dict) and state.chart.args_schema is None:
        for key in keys:
            if key not in state.args and state.chart.args.get(key, model.Argument()).schema is None:
                message = f"the sub-chart of {name(node)} reads arg({key!r}), which it is not given"
                context.warn("MISSING_ARGUMENT", node, (*state.at, "args"), message, f"add {key!r} to `args`")


def _is_constant(value: Value) -> bool:
    if isinstance(value, list | dict):
        return all(map(_is_constant, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, Ref | Template)
