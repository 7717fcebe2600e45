"""Filling in expressions, values and requests from what a run has accepted so far."""

import posixpath
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, NoReturn, assert_never

from msgspec import UNSET, UnsetType, structs

from hyperchart._chart import model
from hyperchart._chart.expressions import Comprehension, Expr, Slice, Variable
from hyperchart._chart.parse_data import lone_expression
from hyperchart._chart.paths import COPIES
from hyperchart._chart.refs import ARTIFACT_SELECTORS, Ref, Template, Value
from hyperchart._chart.schemas import EACH, default_at
from hyperchart._errors import HyperchartError
from hyperchart._machine.effects import File, Request
from hyperchart._machine.facts import ArtifactRef
from hyperchart._machine.frames import (
    ActionFrame,
    Frame,
    Instance,
    ParallelFrame,
    Result,
    Root,
    Scope,
    Worker,
)
from hyperchart._program import Node
from hyperchart._values import Json, digest, to_text

if TYPE_CHECKING:
    from hyperchart._machine.operators import Operators


class Evaluator:
    """Reads as one state sees the run. A read that cannot be made raises `HyperchartError`."""

    event: Json | UnsetType = UNSET
    event_schema: model.Schema = None
    _contested: Collection[str] = ()
    """The paths of which several versions are read."""
    _work: "Operators | None" = None
    """The steps left to all the expressions that it fills in."""

    def __init__(self, visits: dict[str, int], frame: Frame, node: Node | None = None) -> None:
        self.visits = visits
        self.frame = frame
        self.node = node or frame.node
        """The state that the refs were written in."""
        self.needs: dict[str, ArtifactRef] = {}
        self._opened: list[ArtifactRef] = []
        """The artifacts that were read as paths, as opposed to by a selection."""

    def request(self, action: model.Action | model.Guard) -> Request:
        """A path can hold only one version of a file. Whoever reads several gets the paths of copies."""
        given = self.needs.copy()
        request = self._request(action)
        if self._opened and not isinstance(action, model.User):
            pins = (*given.values(), *self._opened)
            versions = {(posixpath.normpath(pinned.path), pinned.sha256) for pinned in pins}
            if contested := {path for path, n in Counter(path for path, _ in versions).items() if n > 1}:
                self._contested, self.needs, self._work = contested, given, None
                return self._request(action)
        return request

    def _request(self, action: model.Action | model.Guard) -> Request:
        if type(action) is model.Function and not (action.artifacts or action.reads):
            args = self.values(action.args, files=True)
            return Request(args=args, needs=tuple(self.needs.values()))
        text, env, args, artifacts, argv = None, {}, {}, {}, None
        instructions = None
        reads: list[File] = []
        origins: tuple[int, ...] = ()
        for name, artifact in action.artifacts.items():
            artifacts[name] = self.text(artifact.path)
        if isinstance(action, (model.Function, model.ImportGuard)):
            args = self.values(action.args, files=True)
        elif isinstance(action, model.Script):
            from hyperchart._machine.command_lines import arguments_of

            text = self.text(action.stdin) if action.stdin else None
            env = {name: self._variable(value) for name, value in action.env.items()}
            argv = arguments_of(action, self.value)
        elif isinstance(action, model.Agent):
            text = self.text(action.task) if action.task else None
            instructions = self.text(action.instructions) if action.instructions else None
            for tool in action.functions:
                args[tool.offered_as] = self.values(tool.args, files=True)
        elif isinstance(action, model.User):
            text = self.text(action.prompt)
        elif isinstance(action, model.WaitFor):
            text = self.text(action.key) if action.key else None
        elif not isinstance(action, model.Wait):
            assert_never(action)
        if isinstance(action, model.READERS) and action.reads:
            reads, origins = self._reads(action.reads)
        needs = tuple(self.needs.values())
        return Request(text, env, args, tuple(reads), artifacts, needs, argv, origins, instructions)

    def _variable(self, value: Template | Ref) -> str | File | list[File]:
        found = self.value(value, files=True)
        if isinstance(value, Ref) and value.default is not None and not isinstance(found, File):
            return word(value, found)
        return found  # type: ignore[no-any-return]

    def _reads(self, entries: tuple[Template | Ref, ...]) -> tuple[list[File], tuple[int, ...]]:
        """An action's files, and `Request.origins`."""
        files, origins = [], []
        for position, entry in enumerate(entries):
            for path in self.paths(entry):
                files.append(File(path) if isinstance(path, str) else path)
                origins.append(position if isinstance(path, str) else -1)
        plain = [origin for origin in origins if origin >= 0]
        as_written = plain == [n for n, entry in enumerate(entries) if isinstance(entry, Template)]
        return files, () if as_written else tuple(origins)

    def paths(self, entry: Template | Ref) -> list[str | File]:
        """What an entry of a list of files stands for. One expression may give several, or None for none."""
        lone = entry if isinstance(entry, Ref) else lone_expression(entry)
        if lone is None:
            return [self.value(entry)]
        found = self.value(lone, files=True)
        if isinstance(entry, Template) and isinstance(found, str):
            return ["".join([part if isinstance(part, str) else found for part in entry.parts])]
        paths = found if isinstance(found, list) else [found]
        return [path if isinstance(path, File) else word(lone, path) for path in paths if path is not None]

    def values(self, named: Mapping[str, Value], *, files: bool = False) -> dict[str, Json]:
        found = {}
        for name, value in named.items():
            if (
                type(value) is Ref
                and (read := _SELECTORS.get(value.selector))
                and not (value.default or value.dotted or value.as_json)
            ):
                found[name] = read(self, value)
            else:
                found[name] = self.value(value, files=files)
        return found

    def value(self, value: Value, *, files: bool = False) -> Json:
        """With `files`, an artifact ref gives a `File`; otherwise its path."""
        if isinstance(value, Ref):
            if files and value.selector in ARTIFACT_SELECTORS and not value.as_json:
                if value.default is not None and self._lacks(value):
                    return self.value(value.default, files=True)
                found = self.files(value)
                return found[0] if value.selector == "artifact_of" else found
            if value.default is None and not value.dotted:
                return to_text(self.read(value)) if value.as_json else self.read(value)
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, dict):
            return self.values(value, files=files)
        if isinstance(value, list):
            return [self.value(item, files=files) for item in value]
        if isinstance(value, Template):
            return self.text(value)
        from hyperchart._machine import calculation, operators

        reading, self._work = _Reading(self), self._work or operators.Operators()
        given = calculation.calculate(value, reading.read, reading.field_default, self._work)
        return reading.with_files(given) if files else given

    def text(self, template: Template) -> str:
        return "".join(
            [part if isinstance(part, str) else word(part, self.value(part)) for part in template.parts]
        )

    def condition(self, expr: Expr, values: dict[str, str] | None = None) -> bool:
        """Any failure is `EXPRESSION_FAILED`. `values` is filled with what decided it, as text."""
        from hyperchart._machine.calculation import holds

        reading = _Reading(self)
        return holds(expr, reading.read, values, reading.field_default)

    def _lacks(self, ref: Ref) -> bool:
        """Whether the result or artifact that a ref names does not exist, so that its default stands in."""
        producer, frame = self._state(ref), self.frame
        result = self._scope(producer).results.get(producer)
        if ref.selector == "result":
            return result is None or (result.output is UNSET and not ref.path)
        if isinstance(frame, ActionFrame) and frame.node is producer and frame.claim:
            return False
        return result is None or (ref.artifact or next(iter(producer.artifacts), "")) not in result.artifacts

    def read(self, ref: Ref) -> Json:
        """A ref's value before any `json()`, or `UNSET` if its default stands in."""
        if ref.default is not None and self._lacks(ref):
            return UNSET
        if read := _SELECTORS.get(ref.selector):
            return read(self, ref)
        match ref.selector:
            case "key":
                return self._instance(ref).key
            case "visit":
                return self._visit(ref)
            case "run_id":
                return next(scope.run_id for scope in self.frame.scope.outward() if isinstance(scope, Root))
            case "actor_input":
                return self._select(ref, self._worker(ref).actor.input)
            case "join_result_of":
                return [self._select(ref, result.output) for result in self._joined(ref)]
            case "failed_items":
                parallel = self._spawn(ref, self._state(ref))
                return [
                    {"key": i.key, "message": i.failure}
                    for i in parallel.instances()
                    if i.failure is not None
                ]
            case "artifact_of" if not ref.path:
                return self.files(ref)[0].path
            case "join_artifact_of":
                return [file.path for file in self.files(ref)]
            case _:
                _missing(ref, "it is no value here")

    def _input(self, ref: Ref) -> Json:
        owner = self.node.chart if ref.selector == "arg" else self.node.declarer(ref.target)
        if owner is None:
            _missing(ref, "no state around here declares it")
        found = self._scope(owner).inputs.get(owner, {})
        if ref.target is not None and (found := found.get(ref.target, UNSET)) is UNSET:
            _missing(ref, "it was not given")
        return self._select(ref, found) if ref.path else found

    def _event(self, ref: Ref) -> Json:
        return self._select(ref, self.event)

    def _result(self, ref: Ref) -> Json:
        producer = self._state(ref)
        result = self._scope(producer).results.get(producer) or _missing(ref, "it has no result yet")
        return self._select(ref, result.output)

    def _item(self, ref: Ref) -> Json:
        return self._select(ref, self._instance(ref).item)

    def _message_input(self, ref: Ref) -> Json:
        message = self._worker(ref).message
        if message is None or message.event != ref.target:
            _missing(ref, "that message is not the one being handled")
        return self._select(ref, message.input)

    def files(self, ref: Ref) -> list[File]:
        producer = self._state(ref)
        declared, frame = producer.artifacts, self.frame
        name = ref.artifact or next(iter(declared), "")
        if ref.selector == "join_artifact_of":
            sources = [result.artifacts for result in self._joined(ref)]
        elif isinstance(frame, ActionFrame) and frame.node is producer and frame.claim:
            if name not in frame.node.state.action.artifacts:
                return [File(self.text(declared[name].path), None, ref.path)]
            sources = [frame.claim.artifacts]
        else:
            result = self._scope(producer).results.get(producer) or _missing(ref, "it has no result yet")
            sources = [result.artifacts]
        default = default_at(declared[name].shape, ref.path) if ref.path else UNSET
        files = []
        for artifacts in sources:
            pinned = artifacts.get(name) or _missing(ref, "the state ran before it declared that artifact")
            if not ref.path:
                self._opened.append(pinned)
                if posixpath.normpath(pinned.path) in self._contested:
                    copy = (
                        f"{COPIES}{digest(frame.path)}/{pinned.sha256[:16]}/{posixpath.basename(pinned.path)}"
                    )
                    pinned = structs.replace(pinned, path=copy)
            self.needs[pinned.path] = pinned
            content = (pinned.validated if ref.path else None) or pinned.sha256
            files.append(File(pinned.path, content or None, ref.path, default))
        return files

    def _state(self, ref: Ref) -> Node:
        return self.node.find(ref.target or "") or _missing(ref, "there is no such state")

    def _scope(self, node: Node) -> Scope:
        """The current instance of whatever keeps this state's results."""
        scope = self.frame.scope
        while scope.node is not node.scope:
            if scope.parent is None:
                raise HyperchartError("MISSING_VALUE", f"'{node.path}' is in a map, and this state is not")
            scope = scope.parent.scope
        return scope

    def _instance(self, ref: Ref) -> Instance:
        wanted = None if ref.target is None else self._state(ref)
        scope = self.frame.scope
        while type(scope) is not Instance or wanted not in (None, scope.node):
            scope = (scope.parent or _missing(ref, "this state is not inside that map")).scope
        return scope

    def _worker(self, ref: Ref) -> Worker:
        scope = self.frame.scope
        return scope if isinstance(scope, Worker) else _missing(ref, "this state is not inside an actor")

    def _spawn(self, ref: Ref, map: Node) -> ParallelFrame:
        return self._scope(map).spawns.get(map) or _missing(ref, f"the map '{map.path}' has not run")

    def _joined(self, ref: Ref) -> Iterator[Result]:
        producer = self._state(ref)
        for instance in self._spawn(ref, producer.scope).instances():
            result = instance.results.get(producer)
            if ref.skip_missing and (result is None or instance.failure is not None):
                continue
            yield result or _missing(ref, f"'{instance.path}' has no such result; add skip_missing=True")

    def _visit(self, ref: Ref) -> int:
        node, frame = self.node if ref.target is None else self._state(ref), self.frame
        if isinstance(frame, ActionFrame) and node is frame.node:
            return frame.invoked.visit if frame.invoked else self.visits.get(frame.path, 0) + 1
        scope = self._scope(node)
        return self.visits.get(scope.inside(node.path.removeprefix(scope.node.path).lstrip(".")), 0)

    def _select(self, ref: Ref, value: Json | UnsetType) -> Json:
        if not ref.path:
            return _missing(ref, "the event had no output") if value is UNSET else value
        for depth, key in enumerate(ref.path, 1):
            if isinstance(value, dict) and key in value:
                value = value[key]
                continue
            schema, prefix = self.schema(ref)
            absent = value is UNSET or isinstance(value, dict)
            value = default_at(schema, (*prefix, *ref.path[:depth])) if absent else UNSET
            if value is UNSET:
                _missing(ref, f"the value has no field '{'.'.join(ref.path[:depth])}'")
        return value

    def schema(self, ref: Ref) -> tuple[model.Schema, tuple[str, ...]]:
        """The schema that describes what a ref reads, and the path within it to where its own starts."""
        actor = self.node.actor
        match ref.selector:
            case "result" | "join_result_of":
                return _result_schema(self._state(ref))
            case "event":
                return self.event_schema, ()
            case "arg" if ref.target in self.node.document.args:
                return self.node.document.args[ref.target].schema, ()
            case "arg" if ref.target is None:
                declared = self.node.document.args
                return self._record({name: each.schema for name, each in declared.items()}, ref)
            case "input" if ref.target is None and (declarer := self.node.declarer(None)):
                return self._record(declarer.inputs, ref)
            case "input" if ref.target and (declarer := self.node.declarer(ref.target)):
                return declarer.inputs[ref.target], ()
            case "actor_input" if actor and actor.template:
                return actor.template.input, ()
            case "message_input" if actor and actor.template:
                return actor.template.protocol[ref.target or ""].input, ()
            case "item" if isinstance(
                over := _source((instance := self._instance(ref)).node.state.over), Ref
            ):
                schema, prefix = Evaluator(self.visits, instance.parallel).schema(over)
                return schema, (*prefix, *over.path, *(() if over.selector == "join_result_of" else (EACH,)))
            case _:
                return None, ()

    @staticmethod
    def _record(fields: dict[str, model.Schema], ref: Ref) -> tuple[model.Schema, tuple[str, ...]]:
        """For `arg().name`: a schema with that field, whose own `$ref`s still lead somewhere."""
        inner = fields.get(ref.path[0]) if ref.path else None
        definitions = inner.get("$defs", {}) if isinstance(inner, dict) else {}
        return {"properties": fields, "$defs": definitions}, ()


_SELECTORS: dict[str, Callable[[Evaluator, Ref], Json]] = {
    "arg": Evaluator._input,
    "input": Evaluator._input,
    "event": Evaluator._event,
    "result": Evaluator._result,
    "item": Evaluator._item,
    "message_input": Evaluator._message_input,
}
"""Those that nearly every step reads."""


class _Reading:
    """The refs that one expression has read. A value is known by its identity wherever it then goes."""

    __slots__ = ("_defaults", "_evaluator", "_files", "_places", "_unplaced")

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._files: dict[str, File] = {}
        self._unplaced: list[tuple[Ref, Json]] = []
        self._places: dict[int, tuple[model.Schema, tuple[str, ...], Json]] = {}
        """For each dict read: the schema of its ref, its path in that, and itself, to keep its id."""
        self._defaults: dict[tuple[int, tuple[str, ...]], Json] = {}

    def read(self, ref: Ref) -> Json:
        value = self._evaluator.read(ref)
        if ref.selector in ARTIFACT_SELECTORS and value is not UNSET:
            self._files.update((file.path, file) for file in self._evaluator.files(ref))
        elif isinstance(value, list | dict):
            self._unplaced.append((ref, value))
        return value

    def field_default(self, record: dict[str, Json], name: str) -> Json:
        """So `f.lines` in a comprehension is what `item('each', 'lines')` would be."""
        while self._unplaced:
            ref, value = self._unplaced.pop()
            schema, prefix = self._evaluator.schema(ref)
            for each in () if schema is None else value if ref.selector == "join_result_of" else [value]:
                self._place(each, schema, (*prefix, *ref.path))
        if (place := self._places.get(id(record))) is None:
            return UNSET
        schema, path = place[0], (*place[1], name)
        if (id(schema), path) not in self._defaults:
            default = self._defaults[id(schema), path] = default_at(schema, path)
            self._place(default, schema, path)
        return self._defaults[id(schema), path]

    def _place(self, value: Json, schema: model.Schema, path: tuple[str, ...]) -> None:
        if isinstance(value, list):
            path = (*path, EACH)
            for item in value:
                self._place(item, schema, path)
        elif isinstance(value, dict) and id(value) not in self._places:
            self._places[id(value)] = schema, path, value
            for key, item in value.items():
                if isinstance(item, list | dict):
                    self._place(item, schema, (*path, key))

    def with_files(self, value: Json) -> Json:
        """Each path that came from an artifact ref, and is unchanged, as that file."""
        if not self._files:
            return value
        if isinstance(value, list):
            return [self.with_files(item) for item in value]
        if isinstance(value, dict):
            return {key: self.with_files(item) for key, item in value.items()}
        return self._files.get(value, value)


def word(expr: Expr, value: Json) -> str:
    """The value of an expression as a template shows it."""
    if isinstance(value, str):
        return value
    if not isinstance(value, bool | int | float):
        found = "null" if value is None else "a list" if isinstance(value, list) else "an object"
        raise HyperchartError(
            "INVALID_TEMPLATE_VALUE", f"{expr} is {found}; write json({expr}) in a template"
        )
    return to_text(value)


def _source(over: Value) -> Value:
    """The list whose elements these are, if they are only filtered or sliced."""
    match over:
        case Slice():
            return _source(over.value)
        case Comprehension(element=Variable(name=name), clauses=[clause], key=None) if clause.target == name:
            return _source(clause.over)
    return over


def _result_schema(node: Node) -> tuple[model.Schema, tuple[str, ...]]:
    state = node.state
    if isinstance(state, model.ActionState):
        return node.output_schema(), ()
    if isinstance(state, model.Send) and (actor := node.addressee(state.to)) and actor.template:
        message = actor.template.protocol[state.event]
        reply = {"items": message.reply} if state.batch else message.reply
        if state.batch and isinstance(message.reply, dict) and "$defs" in message.reply:
            reply["$defs"] = message.reply["$defs"]
        return reply, ()
    if isinstance(state, model.Subchart) and isinstance(output := state.chart.output, Ref):
        producer = node.initial.find(output.target or "") if node.initial else None
        if producer and output.selector == "result":
            schema, prefix = _result_schema(producer)
            return schema, (*prefix, *output.path)
    return None, ()


def _missing(ref: Ref, why: str) -> NoReturn:
    raise HyperchartError("MISSING_VALUE", f"cannot read {ref}: {why}")
