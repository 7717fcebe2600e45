"""Rules about one ref: that it names something, that this is in sight, and the type of what it reads."""

from collections.abc import Callable
from functools import cached_property
from typing import assert_never

from msgspec import Struct
from msgspec.structs import replace

from hyperchart._chart import model
from hyperchart._chart.expressions import Expr, Ref
from hyperchart._compiler.context import CheckContext, body_of, is_opaque, listed, local_path, name, shortened
from hyperchart._compiler.dominance import Need
from hyperchart._compiler.flow import Flow, Point
from hyperchart._compiler.narrowing import Known
from hyperchart._compiler.sources import FAILED_ITEMS, arguments_of, output_of
from hyperchart._compiler.types import INTEGER, TEXT, UNKNOWN, Type, list_of, record
from hyperchart._program import Node, is_a

_NOT_IN_ACTORS = ("arg", "key", "item", "join_artifact_of", "join_result_of", "failed_items")


class RefPosition(Struct, frozen=True):
    """A place where refs are written."""

    node: Node
    point: Point
    """When they are read."""
    event: Type = UNKNOWN
    """What `event()` gives, in a binding or a condition."""
    in_guard: bool = False
    scope: Node | None = None
    """The state to read `input()`, `visit()`, `key()` and `item()` at, as from inside it, if not `node`."""
    known: Known = {}
    """What the conditions of the route have shown by then."""


class Reads:
    def __init__(
        self,
        context: CheckContext,
        flow: Flow,
        handled: dict[Node, list[str]],
        computed: Callable[[Node], Type],
    ) -> None:
        """`computed` gives the type of a map's `over`, or of a sub-chart's `output`."""
        self._context = context
        self._flow = flow
        self._handled = handled
        self._computed = computed
        self._arguments = {chart: arguments_of(body_of(chart)) for chart in context.charts}
        self._outputs: dict[Node, Type] = {}
        self.needs: list[Need] = []
        """What must have completed for the refs seen so far to have values."""
        self.arguments_read: dict[Node, dict[str, None]] = {}
        """For the root and each sub-chart, the arguments that it reads by name."""

    def source_of(self, ref: Ref, site: RefPosition) -> Type:
        """What the ref's path starts from: for `arg()` all the arguments, and for a join one result.

        After a mistake that is unknown, so no other follows.
        """
        if site.node.actor and ref.selector in _NOT_IN_ACTORS:
            return self._refuse_outside_read(ref, site)
        match ref.selector:
            case "arg":
                if ref.target is not None:
                    self.arguments_read.setdefault(site.node.chart, {})[ref.target] = None
                return self._arguments[site.node.chart]
            case "result" | "join_result_of":
                return self._result(ref, site)
            case "artifact_of" | "join_artifact_of":
                return self._artifact(ref, site)
            case "input":
                return self._input(ref, site)
            case "event":
                return site.event
            case "visit":
                return self._visit(ref, site)
            case "key" | "item":
                return self._item(ref, site)
            case "failed_items":
                return self._failed_items(ref, site)
            case "actor_input" | "message_input":
                return self._actor_local(ref, site)
            case "run_id":
                return TEXT
            case "self":
                return UNKNOWN  # The parser refuses it as data.
            case _:
                assert_never(ref.selector)

    def _refuse(self, code: str, ref: Ref, site: RefPosition, why: str, fix: str) -> Type:
        self._context.error(_code(code, site), site.node, ref.at, f"{reading(ref, site)}, but {why}", fix)
        return UNKNOWN

    def _refuse_outside_read(self, ref: Ref, site: RefPosition) -> Type:
        why = "an actor sees only its input, its message and its own states"
        fix = "pass the value in the placement's input or in the message"
        if ref.target and (close := self._context.nearest(ref.target, site.node.namespace.children)):
            fix = f"did you mean {close!r}? If not, {fix}"
        return self._refuse("ACTOR_ISOLATION_VIOLATION", ref, site, why, fix)

    @cached_property
    def _paths(self) -> dict[Node, dict[str, None]]:
        """The paths that refs can name, in each namespace."""
        paths: dict[Node, dict[str, None]] = {}
        for node in self._context.nodes:
            if node.parent and not is_opaque(node) and not isinstance(node.state, model.ActorDecl):
                paths.setdefault(node.namespace, {})[local_path(node)] = None
        return paths

    def _find(self, code: str, ref: Ref, site: RefPosition) -> Node | None:
        """The state that the ref names. None if there is none, or if it is already at fault."""
        path, here = ref.target or "", site.node
        if node := here.find(path):
            return None if is_opaque(node) else node
        around = here.namespace
        for id in path.split("."):
            if id not in around.children:
                break
            around = around.children[id]
            if is_opaque(around):
                return None
        if here.actor:
            self._refuse_outside_read(ref, site)
            return None
        if around is not here.namespace and isinstance(around.state, model.Subchart):
            fix = f"a sub-chart's states are its own; read its output with result({local_path(around)!r})"
        elif near := next((n for outer in here.surroundings() if (n := outer.sibling(path))), None):
            fix = f"a path starts at the top of the chart: write {local_path(near)!r}"
        elif close := self._context.nearest(path, self._paths.get(here.namespace, {})):
            fix = f"did you mean {close!r}?"
        else:
            fix = "give the state's path from the top of the chart, with a dot after each container"
        self._refuse(code, ref, site, f"there is no state {path!r}", fix)
        return None

    def _result(self, ref: Ref, site: RefPosition) -> Type:
        producer = self._find("UNKNOWN_INPUT_RESULT", ref, site)
        if producer is None:
            return UNKNOWN
        state = producer.state
        if isinstance(state, model.Subchart):
            output = self._computed(producer)
        elif isinstance(state, model.ActionState) or (isinstance(state, model.Send) and state.call):
            output = self._outputs.get(producer) or self._outputs.setdefault(producer, output_of(producer))
        else:
            fix = "name an action, a call or a sub-chart"
            if isinstance(state, model.Map):
                fix = "use join_result_of() with a state inside the map"
            return self._refuse("UNKNOWN_INPUT_RESULT", ref, site, f"{name(producer)} has no result", fix)
        if ref.selector == "result":
            self._need_one(producer, ref, site)
        else:
            self._need_all(producer, ref, site)
        return output

    def _artifact(self, ref: Ref, site: RefPosition) -> Type:
        producer = self._find("UNKNOWN_FILE_SOURCE", ref, site)
        if producer is None:
            return UNKNOWN
        declared = producer.artifacts
        if not declared:
            why, fix = f"{name(producer)} declares no artifacts", "name an action that has `artifacts`"
            return self._refuse("UNKNOWN_FILE_SOURCE", ref, site, why, fix)
        if ref.selector == "join_artifact_of":
            self._need_all(producer, ref, site)
        elif not (site.in_guard and producer is site.node):
            self._need_one(producer, ref, site)
        if ref.artifact is None and len(declared) > 1:
            why, fix = f"{name(producer)} has {listed(declared)}", "say which one with artifact='…'"
            return self._refuse("AMBIGUOUS_ARTIFACT", ref, site, why, fix)
        key = next(iter(declared)) if ref.artifact is None else ref.artifact
        if key not in declared:
            fix = self._context.suggest(key, declared, "declare it")
            return self._refuse(
                "UNKNOWN_ARTIFACT", ref, site, f"{name(producer)} has no artifact {key!r}", fix
            )
        if not ref.path:
            return TEXT if ref.selector == "artifact_of" else list_of(TEXT)
        if declared[key].shape is None:
            why, fix = f"the artifact {key!r} has no shape", "give the artifact a shape, or drop select"
            return self._refuse("SELECT_WITHOUT_SHAPE", ref, site, why, fix)
        if producer is site.node and key not in producer.of(model.ActionState).state.action.artifacts:
            why, fix = f"the guard has yet to write {key!r}", "read it in a later state"
            return self._refuse("NON_DOMINATED_REF", ref, site, why, fix)
        return Type(declared[key].shape)

    def _in_sight(self, node: Node, site: RefPosition) -> bool:
        """Whether the site is inside the same instance of every map around the node."""
        return any(outer is node.scope for outer in site.node.lineage() if outer is not site.node) or (
            node.scope is site.node and site.scope is site.node
        )

    def _need(self, producer: Node, ref: Ref, site: RefPosition, why: str, fix: str = "") -> None:
        code, message = _code("NON_DOMINATED_REF", site), f"{reading(ref, site)}, but {why}"
        self.needs.append(Need(site.point, producer, site.node, ref.at, code, message, fix))

    def _need_one(self, producer: Node, ref: Ref, site: RefPosition) -> None:
        if not self._in_sight(producer, site):
            why = f"{name(producer)} runs once for each item of {name(producer.scope)}"
            fix = f"read them all with join_{ref.selector.removesuffix('_of')}_of({ref.target!r})"
            self._refuse("INVALID_MAP_REF", ref, site, why, fix)
        elif ref.default is not None:
            return
        elif producer is site.node and site.point.moment == "enter":
            fix = "read what an earlier visit gave with default=, or pass it as a transition input"
            if site.in_guard:
                fix = "a guard is given the claimed output as its event, on stdin if it is a script"
            self._refuse("NON_DOMINATED_REF", ref, site, "it has not been accepted itself yet", fix)
        elif isinstance(site.node.state, model.ActorDecl):
            why = f"{name(producer)} may not have completed when the actor is made"
            self._need(
                producer, ref, site, why, "place the actor on a later state, or send the value in a message"
            )
        else:
            self._need(producer, ref, site, f"{name(producer)} may not have completed by then")

    def _need_all(self, producer: Node, ref: Ref, site: RefPosition) -> None:
        fan_out = producer.scope
        if not isinstance(fan_out.state, model.Map) or fan_out.namespace is not producer.namespace:
            fix = f"read it with {'result' if ref.selector == 'join_result_of' else 'artifact_of'}()"
            self._refuse("INVALID_MAP_REF", ref, site, f"{name(producer)} is in no map", fix)
        elif self._need_map(fan_out, ref, site) and not ref.skip_missing:
            why = f"an item of {name(fan_out)} can end without {name(producer)}"
            fix = "add skip_missing=True to leave such items out"
            self._need(producer, ref, replace(site, point=self._flow.end(fan_out)), why, fix)

    def _need_map(self, fan_out: Node, ref: Ref, site: RefPosition) -> bool:
        if not self._in_sight(fan_out, site):
            why = f"{name(fan_out)} runs once for each item of {name(fan_out.scope)}"
            fix = f"gather it in a state inside {name(fan_out.scope)}, and join that state"
            self._refuse("INVALID_MAP_REF", ref, site, why, fix)
            return False
        fix = f"read it in a state that is reached only through on_done of {name(fan_out)}"
        self._need(fan_out, ref, site, f"the map {name(fan_out)} may not be done by then", fix)
        return True

    def _failed_items(self, ref: Ref, site: RefPosition) -> Type:
        fan_out = self._find("INVALID_MAP_REF", ref, site)
        if fan_out and not isinstance(fan_out.state, model.Map):
            self._refuse("INVALID_MAP_REF", ref, site, f"{name(fan_out)} is no map", "name the map itself")
        elif fan_out:
            self._need_map(fan_out, ref, site)
        return FAILED_ITEMS

    def _input(self, ref: Ref, site: RefPosition) -> Type:
        here = site.scope or site.node
        declarer = here.declarer(ref.target)
        if declarer is None:
            visible = {key: None for node in here.surroundings() for key in node.inputs}
            remedy = "declare it under `input`, and bind it on the transitions that lead here"
            if isinstance(here.state, model.Final):
                remedy = "set notify's `scope` to the state that declares it"
            fix = self._context.suggest(ref.target or "", visible, remedy)
            return self._refuse("UNKNOWN_INPUT", ref, site, "no such input is declared here", fix)
        self._check_scope(declarer.scope, ref, site)
        declared = declarer.inputs
        if ref.target is None:
            return record({key: Type(schema) for key, schema in declared.items()})
        return Type(declared[ref.target])

    def _check_scope(self, scope: Node, ref: Ref, site: RefPosition) -> None:
        """A notify's scope may name a state in a map, whose items are all over when the run ends."""
        if site.scope and scope not in site.node.lineage():
            message = f"{reading(ref, site)}, which fails the run: no item of {name(scope)} is current there"
            fix = "read what the items gave, with join_result_of() or failed_items()"
            self._context.warn("NO_CURRENT_ITEM", site.node, ref.at, message, fix)

    def _visit(self, ref: Ref, site: RefPosition) -> Type:
        node = self._find("INVALID_VISIT_REF", ref, site) if ref.target else site.scope or site.node
        if node is None or (ref.target is None and site.scope is site.node):
            return INTEGER  # A map's on_reenter message is read at each of its agents.
        if not isinstance(node.state, model.ActionState | model.Send | model.Choice):
            why = f"{name(node)} is no action or choice, and has no visits"
            fix = "name an action state in visit()"
            self._refuse("INVALID_VISIT_REF", ref, site, why, fix)
        elif ref.target and not self._in_sight(node, site):
            why = f"each item of {name(node.scope)} counts its own visits"
            self._refuse("INVALID_VISIT_REF", ref, site, why, "read it inside the map")
        return INTEGER

    def _item(self, ref: Ref, site: RefPosition) -> Type:
        here = site.scope or site.node
        fan_out = here.enclosing_map(ref.target)
        if site.scope and is_a(here, model.Map) and ref.target in (None, local_path(here)):
            fan_out = here
        if fan_out is None:
            around = [
                local_path(n) for n in here.surroundings() if n is not here and isinstance(n.state, model.Map)
            ]
            why = f"it is not inside a map {ref.target!r}" if ref.target else "it is inside no map"
            fix = self._context.suggest(ref.target or "", around, "read it in a state inside the map")
            return self._refuse("INVALID_MAP_REF", ref, site, why, fix)
        self._check_scope(fan_out, ref, site)
        if ref.selector == "key":
            return TEXT
        return self._computed(fan_out).element()

    def _actor_local(self, ref: Ref, site: RefPosition) -> Type:
        template = site.node.namespace.template
        if template is None:
            fix = "use it in the states of an actor template"
            self._context.error(
                "ACTOR_LOCAL_REF_OUTSIDE_ACTOR",
                site.node,
                ref.at,
                f"{reading(ref, site)} outside an actor",
                fix,
            )
            if isinstance(site.node.state, model.ActorDecl):
                self._refuse("", ref, site, "the actor does not exist yet", "read the chart's own values")
            return UNKNOWN
        if ref.selector == "actor_input":
            return Type(template.input)
        event = ref.target or ""
        if event not in template.protocol:
            fix = self._context.suggest(event, template.protocol, "add it to the protocol")
            return self._refuse(
                "UNKNOWN_PROTOCOL_MESSAGE", ref, site, f"{event!r} is not in the protocol", fix
            )
        handled = self._handled.get(site.node, ())
        if others := [other for other in handled if other != event and other in template.protocol]:
            why = f"it may be handling {listed(others, 'or')}"
            fix = "read the message that is being handled; give each message its own states"
            return self._refuse("MESSAGE_NOT_HANDLED", ref, site, why, fix)
        return Type(template.protocol[event].input)


def reading(expr: Expr, site: RefPosition) -> str:
    """The start of a message about the expression."""
    verb = "reads" if isinstance(expr, Ref) else "works out"
    return f"{'the guard of ' if site.in_guard else ''}{name(site.node)} {verb} {shortened(expr)}"


def _code(code: str, site: RefPosition) -> str:
    """Whatever a placement's input cannot read, the mistake has one name."""
    is_placement = isinstance(site.node.state, model.ActorDecl)
    return "INVALID_ACTOR_PLACEMENT_REF" if is_placement else code
