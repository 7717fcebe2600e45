"""Writing a chart's document, and reporting on the way the mistakes that the document cannot show."""

from __future__ import annotations

import itertools
import os
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from hyperchart._authoring.builders.actions import Action
from hyperchart._authoring.builders.actors import Message, SelfEndpoint
from hyperchart._authoring.builders.callees import Callee
from hyperchart._authoring.builders.constants import NoJsonForm
from hyperchart._authoring.builders.parts import Part, Schema, Value
from hyperchart._authoring.builders.proxies import Pieces
from hyperchart._authoring.builders.states import ChartPart, Endpoint, Node, Transition
from hyperchart._authoring.emit import checks, import_paths, json_schemas
from hyperchart._authoring.emit.chart_file import chart_file_of
from hyperchart._authoring.emit.findings import Findings, Spot
from hyperchart._authoring.emit.reads import write_bindings, write_path, write_text, write_value
from hyperchart._authoring.emit.scopes import Scope
from hyperchart._chart.schemas import PYTHON_TYPE
from hyperchart._chart.source import At
from hyperchart._usercode import pytypes
from hyperchart._usercode.pytypes import Annotation
from hyperchart._values import Json


def write(chart: ChartPart) -> tuple[dict[str, Json], Findings]:
    findings = Findings()
    return _ChartWriter(findings, chart_file_of(chart).directory, ()).chart(chart, ""), findings


class _ChartWriter:
    """Writes one chart. A sub-chart has its own writer, as it has its own folder and actor templates."""

    def __init__(self, findings: Findings, directory: Path, at: At) -> None:
        self.findings = findings
        self.directory = directory
        self.at = at
        self.templates: dict[str, Json] = {}
        self._placed: dict[Part, list[str]] = {}
        """The names under which each actor template has been written."""
        self._modules: dict[Callee, str] = {}
        self._schemas: dict[int, tuple[Annotation, Json]] = {}

    def chart(self, chart: ChartPart, prefix: str) -> dict[str, Json]:
        document = self.state(Spot(self.findings, Scope(chart), self.at, prefix))
        return document | {"actor_templates": self.templates} if self.templates else document

    def state(self, spot: Spot) -> dict[str, Json]:
        scope = spot.scope
        spot.enter(scope.part)
        checks.check_state(spot)
        written: dict[str, Json] = {}
        for name, field in scope.fields.items():
            inner = spot / name
            match name:
                case "states":
                    children = scope.children.items()
                    written[name] = {
                        id: self.state(replace(inner / id, scope=child)) for id, child in children
                    }
                case "transitions":
                    written[name] = {
                        str(event): self.route(route, inner / str(event), checks.event_type(scope, event))
                        for event, route in field.items()
                    }
                case "commit":
                    written[name] = self.field(field, replace(inner, event=scope.fields["action"]._reply()))
                case "on_error":
                    from hyperchart._authoring.builders.records import Failure

                    written[name] = self.route(field, inner, Failure)
                case "on_done" | "on_failed" | "choices":
                    written[name] = self.route(field, inner, Any)
                case "input" if scope.parent and not isinstance(field, Value):
                    written[name] = self.inputs(field, inner)
                case "args" if isinstance(field, Schema):
                    written |= self.arguments(field, inner)
                case "output_schema":
                    # Where the type is says enough, as `hc.bind` has checked the fields.
                    written[name] = {PYTHON_TYPE: import_paths.origin_of(field, self.directory)}
                case "chart":
                    written[name] = self.subchart(field, inner)
                case "actors":
                    written[name] = {id: self.placement(each, inner / id) for id, each in field.items()}
                case "to":
                    written[name] = self.addressee(field, inner)
                case "event":
                    written[name] = _message_name(field)
                case "on":
                    written[name] = {_message_name(message): target for message, target in field.items()}
                case "notify":
                    written[name] = self.notify(field, inner)
                case _:
                    written[name] = self.field(field, inner)
        return written

    def field(self, field: Any, spot: Spot) -> Json:
        if isinstance(field, dict):
            return {key: self.field(item, spot / key) for key, item in field.items()}
        if isinstance(field, list):
            return [self.field(item, spot / index) for index, item in enumerate(field)]
        if isinstance(field, Part):
            spot.enter(field)
            written = self.field(field._fields, spot)
            if isinstance(field, Action) and (callee := field._callee):
                has_reply = pytypes.bare(callee.reply()) not in (Any, object, type(None))
                written |= {"reply": self.schema(callee.reply_schema, spot / "reply")} if has_reply else {}
            return written
        if isinstance(field, Pieces):
            return write_text(field, spot)
        if isinstance(field, Value):
            checks.check_value(spot, field.tree, field.wanted(), field.subject, field.in_document)
            return write_value(field.tree, spot)
        if isinstance(field, Schema):
            return self.schema(field, spot)
        if isinstance(field, Callee):
            if field not in self._modules:
                checks.check_callee(spot, field)
                self._modules[field] = import_paths.module_of(field.file, self.directory)
            return self._modules[field]
        return field

    def route(self, route: object, spot: Spot, event: Annotation) -> Json:
        if isinstance(route, list):
            return [self.route(entry, spot / index, event) for index, entry in enumerate(route)]
        if not isinstance(route, Transition):
            return route
        spot = replace(spot, event=event)
        spot.enter(route)
        written: dict[str, Json] = {}
        if "if" in route._fields:
            # A condition that cannot be written has been reported. Its entry must not pass for the last.
            written["if"] = write_value(route._fields["if"], spot / "if") or "${{ True }}"
        written["target"] = route._fields.get("target")
        if "input" in route._fields:
            inner, target = spot / "input", spot.scope.sibling(route)
            written["input"] = write_bindings(route._fields["input"].tree, inner, target and target.entered())
        return written

    def notify(self, notify: Part, spot: Spot) -> Json:
        spot.enter(notify)
        fields, scope = dict(notify._fields), spot.scope
        if isinstance(state := fields.get("scope"), Node):
            placed = write_path(state, spot / "scope", "UNKNOWN_NOTIFICATION_SCOPE")
            fields["scope"] = placed.scope.path if placed else None
        if isinstance(path := fields.get("scope"), str):
            scope = scope.root
            for id in path.split("."):
                scope = scope.child(id) or scope
        return self.field(fields, replace(spot, lender=scope))

    def schema(self, schema: Schema, spot: Spot) -> dict[str, Json]:
        annotation = schema.annotation()
        if id(annotation) not in self._schemas:
            written = self._plain_schema(annotation, spot)
            if contract := import_paths.contract_of(schema, self.directory):
                written["contract"] = contract
            if written and not json_schemas.is_simple(annotation):
                origin = contract or import_paths.origin_of(schema, self.directory)
                written[PYTHON_TYPE] = {"module": origin["module"], "name": origin["name"]}
            self._schemas[id(annotation)] = annotation, written
        found: dict[str, Json] = self._schemas[id(annotation)][1]
        return found

    def _plain_schema(self, annotation: Annotation, spot: Spot, *, sample: bool = False) -> dict[str, Json]:
        try:
            return json_schemas.schema_of(annotation, sample_defaults=sample)
        except NoJsonForm as error:
            message = f"{pytypes.describe(annotation)} has no JSON form: {error}"
            spot.report("NO_JSON_FORM", message, "use models, dataclasses, lists, dicts and plain values")
            return {}

    def inputs(self, declared: Schema | dict[str, Any], spot: Spot) -> Json:
        if isinstance(declared, dict):
            return self.field(declared, spot)
        whole = self.schema(declared, spot)
        if "contract" in whole:
            message = f"{pytypes.describe(declared.annotation())} has validators, which inputs cannot run"
            fix = "declare the input with a model that has none, and put them on the reply that feeds it"
            spot.report("INVALID_CONTRACT", message, fix)
        return json_schemas.properties(whole)

    def arguments(self, declared: Schema, spot: Spot) -> dict[str, Json]:
        whole = json_schemas.opened(self.schema(declared, spot))
        optional = whole.get("properties", {}).keys() - set(whole.get("required", ()))
        defaults = whole.get("properties", {})
        if any("default" not in defaults[name] for name in optional):
            # A default such as a fresh id is drawn now, for a run that starts from this document.
            sampled = self._plain_schema(declared.annotation(), spot, sample=True)
            defaults = json_schemas.opened(sampled).get("properties", defaults)
        arguments = {}
        for name, schema in json_schemas.properties(whole).items():
            hints = {key: defaults[name][key] for key in ("default", "description") if key in defaults[name]}
            # An argument with a schema and no default is required.
            arguments[name] = (
                hints if name in optional and "default" not in hints else {"schema": schema} | hints
            )
        return {"args": arguments, "args_schema": {"additionalProperties": False} | whole}

    def subchart(self, chart: ChartPart, spot: Spot) -> Json:
        directory = chart_file_of(chart).directory
        written = _ChartWriter(self.findings, directory, spot.at).chart(chart, spot.path)
        return written | {"base": os.path.relpath(directory, self.directory)}

    def placement(self, endpoint: Endpoint[Any], spot: Spot) -> Json:
        """A template is written again for each placement, since what it addresses may differ."""
        actor = endpoint._actor
        earlier = self._placed.setdefault(actor, [])
        names = (f"{actor._name}{number if number > 1 else ''}" for number in itertools.count(1))
        name = next(name for name in names if name not in self.templates)
        prefix = ".".join(filter(None, (spot.path, f"@{spot.at[-1]}")))
        at = (*self.at, "actor_templates", name)
        written = self.state(Spot(self.findings, Scope(actor, owner=spot.scope), at, prefix))
        name = next((other for other in earlier if self.templates[other] == written), name)
        if name not in self.templates:
            self.templates[name] = written
            earlier.append(name)
        return {"template": name} | self.field(endpoint, spot)

    def addressee(self, to: object, spot: Spot) -> Json:
        if isinstance(to, SelfEndpoint):
            return "${{ self() }}"
        if not isinstance(to, Endpoint):
            return to
        hiding = set()
        for name, endpoint in spot.scope.endpoints():
            if endpoint is to and name in hiding:
                message = f"a nearer actor that is also named '{name}' hides the one that is meant"
                spot.report("ACTOR_SCOPE_VIOLATION", message, "rename one of the two")
            if endpoint is to:
                return name
            hiding.add(name)
        # The compiler says why that name cannot be reached from here.
        elsewhere = _name_anywhere(to, spot.scope)
        if elsewhere is None or elsewhere in hiding:
            fix = "put it in the 'actors' of the chart, or of a container around this state"
            spot.report("INVALID_ACTOR_TARGET", "the actor that is addressed is not placed here", fix)
        return elsewhere or to._actor._name


def _name_anywhere(endpoint: Endpoint[Any], scope: Scope) -> str | None:
    pending = [(scope.root.owner or scope).root]
    while pending:
        each = pending.pop()
        pending.extend(each.children.values())
        for name, placed in each.fields.get("actors", {}).items():
            if placed is endpoint:
                return str(name)
    return None


def _message_name(message: object) -> Json:
    return message._name if isinstance(message, Message) else message
