"""Rules about every template and value in a chart: each must suit the place that it goes to."""

from collections.abc import Iterable
from typing import assert_never

from msgspec import UNSET, structs

from hyperchart._chart import model
from hyperchart._chart.expressions import Expr, Ref
from hyperchart._chart.parse_data import lone_expression
from hyperchart._chart.refs import Template, Value, expressions_in, refs_in
from hyperchart._chart.schemas import constant_mismatch, is_typed
from hyperchart._chart.source import At
from hyperchart._compiler import types
from hyperchart._compiler.actors import message_of
from hyperchart._compiler.context import CheckContext, body_of, is_opaque, local_path, name, shortened
from hyperchart._compiler.dominance import check_dominance
from hyperchart._compiler.flow import Flow, reads_values
from hyperchart._compiler.inference import Inference
from hyperchart._compiler.narrowing import Known, assume
from hyperchart._compiler.reads import Reads, RefPosition, reading
from hyperchart._compiler.sources import FAILURE, arguments_of, output_of
from hyperchart._compiler.types import Type
from hyperchart._program import Edge, Node
from hyperchart._program.edges import receivers
from hyperchart._program.expressions import requested
from hyperchart._program.nodes import Route

_SETTINGS: dict[str, tuple[str, dict[str, str | int]]] = {
    "delay_ms": ("delay_ms", {"type": "integer", "minimum": 0}),
    "deadline_ms": ("after.delay_ms", {"type": "integer", "minimum": 1}),
    "retries": ("retries", {"type": "integer", "minimum": 0}),
    "concurrency": ("concurrency", {"type": "integer", "minimum": 1}),
    "model": ("model", {"type": "string"}),
    "until": ("until", {"type": "string"}),
}
"""For each setting that may come from data: its field in a document, and what it takes."""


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
        self._inference = Inference(context, self.reads)

    def check(self, node: Node) -> None:
        site = RefPosition(node, self._flow.enter(node))
        match state := node.state:
            case model.ActionState():
                self._action(state.action, site)
                self._template(state.on_reenter, site)
                if state.commit:
                    self._template(state.commit, RefPosition(node, site.point, output_of(node)))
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
                if state.worktree:
                    self._worktree(state.worktree, RefPosition(Node("", model.Final(), node), site.point))
            case model.Subchart():
                self._compute(node)
                self._subchart_arguments(node.of(model.Subchart), site)
            case model.Compound() | model.Parallel() | model.Choice() | model.Receive() | model.Unreadable():
                pass
            case _:
                assert_never(state)
        for setting, value in node.settings.items():
            self._setting(setting, value, site)
        reading = filter(reads_values, node.exits)
        for field, label in dict.fromkeys((edge.field, edge.label) for edge in reading):
            self._route(node.routes[label] if field == "transitions" else node.route(field))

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
        if value is None or isinstance(value, str | int | float):
            return types.literal(value)
        if isinstance(value, Template):
            self._template(value, site)
            return types.TEXT
        if isinstance(value, list):
            return types.sequence([self._value(item, site, may_select=may_select) for item in value])
        if isinstance(value, dict):
            return types.record({k: self._value(v, site, may_select=may_select) for k, v in value.items()})
        return self._inference.type_of(value, site, may_select=may_select)

    def _template(self, template: Template | None, site: RefPosition) -> None:
        for expr in expressions_in(template):
            self._printable(expr, self._value(expr, site), site, "into text")

    def _printable(self, expr: Expr, given: Type, site: RefPosition, use: str, what: str = "it") -> None:
        kinds = given.kinds
        if not kinds - types.PRINTABLE or kinds == types.KINDS:
            return
        start, fix = f"{reading(expr, site)} {use}", f"write json({shortened(expr)})"
        if kinds & types.PRINTABLE:
            message = f"{start}, which fails the run for some values: {what} is {given}"
            self._context.warn("MAYBE_NOT_TEXT", site.node, expr.at, message, fix)
        else:
            message = f"{start}, but {what} is {given}"
            self._context.error("NOT_TEXT", site.node, expr.at, message, f"{fix}, or read one of its fields")

    def _action(self, action: model.Action | model.Guard, site: RefPosition) -> None:
        if isinstance(action, model.Script):
            for argument in action.args:
                if not isinstance(argument, str):
                    self._argument(argument, site)
            for variable in action.env.values():
                if isinstance(variable, Ref) and variable.default is not None:
                    default = self._value(variable.default, site, may_select=True)
                    self._printable(variable, types.either([types.TEXT, default]), site, "into text")
            action = structs.replace(action, args=()) if action.args else action
        if isinstance(action, model.READERS) and action.reads:
            self._files(action.reads, site)
            action = structs.replace(action, reads=())
        for value in requested(action):
            if value is not None:
                self._value(value, site, may_select=True)

    def _files(self, entries: Iterable[Template | Ref], site: RefPosition) -> None:
        """An entry that is one expression may give a list of files, and None for no file."""
        for entry in entries:
            lone = entry if isinstance(entry, Ref) else lone_expression(entry)
            given = self._value(entry if lone is None else lone, site, may_select=True)
            if lone is None or not given.is_known or (isinstance(entry, Ref) and entry.path):
                continue
            if (paths := _spread(given)).is_known:
                self._printable(lone, paths.only(types.KINDS - {"null"}), site, "as files", "one")

    def _argument(self, argument: Template | Expr, site: RefPosition) -> None:
        """An entry of a script's `args` is one argument, or a list of them."""
        given = self._value(argument, site)
        if not isinstance(argument, Template) and given.is_known:
            self._printable(
                argument, _spread(given), site, "as arguments", "one" if "array" in given.kinds else "it"
            )

    def _setting(self, setting: str, value: Template | Expr, site: RefPosition) -> None:
        field, schema = _SETTINGS[setting]
        given = self._value(value, site)
        reason = types.conflict(given, wanted := Type(schema))
        # A number may turn out whole, but a value of another kind is always a mistake.
        if not reason and given.is_known and (others := given.kinds - wanted.kinds - types.NUMBERS):
            reason = f"it may be {types.in_words(others)}, where {wanted} is needed"
        if reason:
            message = f"{name(site.node)} gives `{field}` a value that does not fit: {reason}"
            convert = "str()" if "string" in wanted.kinds else "int()"
            fix = f"convert it with {convert}, or give a fallback after `or`"
            self._context.error("SCHEMA_MISMATCH", site.node, value.at, message, fix)

    def _map(self, node: Node[model.Map], site: RefPosition) -> None:
        state, over = node.state, self._compute(node)
        if isinstance(state.over, Expr) and over.kinds and not over.kinds & types.COLLECTIONS:
            message = f"{name(node)} is a map over {shortened(state.over)}, which is {over}"
            fix = "read a list or a record"
            self._context.error("NOT_A_COLLECTION", node, (*state.at, "over"), message, fix)
        inside = RefPosition(node, site.point, scope=node)
        self._template(state.on_reenter, inside)
        if state.key is not None:
            self._key(state.key, inside)
        if state.worktree and state.worktree.setup:
            self._action(state.worktree.setup, inside)

    def _worktree(self, worktree: model.Worktree, site: RefPosition) -> None:
        """A chart's is read before any state has run."""
        self._template(worktree.base, site)
        self._template(worktree.branch, site)
        if worktree.setup:
            self._action(worktree.setup, site)

    def _key(self, key: Expr, site: RefPosition) -> None:
        node, given = site.node, self._value(key, site)
        if given.is_known and given.kinds != types.KINDS and given.kinds - types.NUMBERS - {"string"}:
            message = f"{name(node)} has the key {shortened(key)}, which is {given}, not text or an integer"
            fix = "read a field that names the item, as in ${{ item().id }}"
            self._context.error("SCHEMA_MISMATCH", node, key.at, message, fix)
        elif not any(ref.selector in ("item", "key") for ref in refs_in(key)):
            message = f"{name(node)} has the key {shortened(key)}, which is the same for every item"
            self._context.error("INVALID_MAP", node, key.at, message, "read item() in it")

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
        self._template(notify.prompt, site)
        self._files(notify.artifacts, site)

    def _fit(
        self, value: Value, given: Type, schema: model.Schema, site: RefPosition, at: At, what: str
    ) -> None:
        if schema is not None:
            is_constant = not any(expressions_in(value))
            reason = constant_mismatch(schema, value) if is_constant else types.conflict(given, Type(schema))
            self._refuse(reason, site, at, what)

    def _refuse(self, reason: str | None, site: RefPosition, at: At, what: str) -> None:
        # A value that the parser refused, or missed, is read as null.
        if reason and site.node.state.at not in self._context.garbled:
            message = f"{name(site.node)} gives {what} a value that cannot fit: {reason}"
            self._context.error("SCHEMA_MISMATCH", site.node, at, message, "change the value, or that schema")

    def _route(self, route: Route) -> None:
        """An edge is tried only if the conditions before it were false, and binds only if its own is true."""
        known: Known = {}
        for edge in filter(reads_values, route):
            site = self._leaving(edge, known)
            if edge.condition is not None:
                self._inference.check_condition(edge.condition, site)
                site = structs.replace(site, known=assume(known, edge.condition, True))
                known = assume(known, edge.condition, False)
            self._bindings(edge, site)

    def _leaving(self, edge: Edge, known: Known) -> RefPosition:
        node, point = edge.source, self._flow.leave(edge)
        if edge.field != "transitions":
            return RefPosition(
                node, point, FAILURE if edge.field == "on_error" else types.UNKNOWN, known=known
            )
        # A container's transition may be taken by any action inside it.
        event = types.either(output_of(link.source.node, edge.label) for link in point.incoming)
        # A map's transition is taken from within one of its items, unless it is for a signal.
        scope = node if isinstance(node.state, model.Map) and edge.label not in node.signals else None
        return RefPosition(node, point, event if event.options else types.UNKNOWN, scope=scope, known=known)

    def _bindings(self, edge: Edge, site: RefPosition) -> None:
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
        elif isinstance(state.input, Expr):
            given, at = self._value(state.input, site), (*state.at, "inputs")
            if given.kinds and "array" not in given.kinds:
                message = f"{name(node)} sends {shortened(state.input)} as a batch, but it is {given}"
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
        defaults = state.chart.defaults
        required = [
            key for key, each in state.chart.args.items() if each.schema is not None and key not in defaults
        ]
        wanted = Type({"allOf": [arguments_of(state.chart)], "required": required})
        given = self._value(state.args, site)
        if isinstance(state.args, dict):
            # Defaults are filled in before the arguments are validated together.
            filled = dict.fromkeys(defaults, types.UNKNOWN)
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


def _spread(given: Type) -> Type:
    """The value, or each item if it is a list."""
    return types.either([given.only(types.KINDS - {"array"}), given.items()])
