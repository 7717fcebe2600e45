"""A gate as an elicitation form, whose fields can only be text, numbers, booleans and choices."""

import json
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, get_args

from msgspec import UNSET, UnsetType
from pydantic import BaseModel, ConfigDict

from hyperchart._chart.schemas import follow_ref
from hyperchart._errors import HyperchartError
from hyperchart._machine.gates import RETRY, Edits, Gate
from hyperchart._values import Json, to_text

_EVENT, _OUTPUT = "event", "output"
_PRIMITIVES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
}


class Form:
    def __init__(self, gate: Gate) -> None:
        self._fields: dict[str, Any] = {
            _EVENT: {"type": "string", "title": "Answer", "enum": list(gate.events)}
        }
        self._required = [_EVENT]
        self._names: dict[str, str] = {}
        """The property of the output that each field gives. With none, one field gives the whole output."""
        self._as_json: set[str] = set()
        self._root = gate.reply_schema
        if gate.reply_schema is None:
            return
        schema = self._plain(gate.reply_schema)
        insist = gate.events[:1] != (RETRY,)  # At a crash gate, RETRY and FAIL take no output.
        for name, part in schema.get("properties", {}).items():
            key = f"{_OUTPUT}.{name}" if name == _EVENT else name
            self._names[key] = name
            self._add(key, name, part, required=insist and name in schema.get("required", ()))
        if not self._names:
            self._add(_OUTPUT, "Output", schema, required=insist and schema.get("type", "object") != "object")

    def offer_edits(self, *, required: bool) -> None:
        self._fields[self._edits] = {
            "type": "string",
            "title": "Changed files",
            "description": "keep: go on with what is on disk. discard: save that, and go on with the run's.",
            "enum": list(get_args(Edits)),
        }
        if required:
            self._required.append(self._edits)

    def edits(self, filled: Mapping[str, Any]) -> Any:
        return filled.get(self._edits) or None

    @property
    def _edits(self) -> str:
        """The name of that field, which leaves a property of the output its own."""
        key = "edits"
        while key in self._names:
            key = f"files.{key}"
        return key

    def model(self) -> type[BaseModel]:
        """The SDK takes a model. This one admits anything, because the gate checks the answer itself."""
        schema = {"type": "object", "properties": self._fields, "required": self._required}

        class Answer(BaseModel):
            model_config = ConfigDict(extra="allow", json_schema_extra=lambda made: _become(made, schema))

        return Answer

    def read(self, filled: Mapping[str, Any]) -> tuple[str, Json | UnsetType]:
        """The event and the output. An optional field that was left blank is left out."""
        given = {
            key: self._value(key, value)
            for key in self._fields
            if key not in (_EVENT, self._edits)
            and (value := filled.get(key)) is not None
            and (value != "" or key in self._required)
        }
        event = str(filled.get(_EVENT, ""))
        if self._names:
            return event, {self._names[key]: value for key, value in given.items()}
        return event, given.get(_OUTPUT, UNSET)

    def _value(self, key: str, value: Any) -> Any:
        if key not in self._as_json or not isinstance(value, str):
            return value
        try:
            return json.loads(value)
        except (ValueError, RecursionError) as error:
            raise HyperchartError(
                "INVALID_ANSWER", f"the form's field '{key}' takes JSON ({error}); the gate is still open"
            ) from None

    def _add(self, key: str, title: str, written: Json, *, required: bool) -> None:
        schema = self._plain(written)
        field = {"title": schema.get("title", title), "description": schema.get("description", "")}
        choices = [schema["const"]] if "const" in schema else schema.get("enum")
        kind = schema.get("type")
        if choices and all(isinstance(choice, str) for choice in choices):
            kind, field["enum"] = "string", choices
        if isinstance(kind, str) and kind in _PRIMITIVES:
            if type(default := schema.get("default")) in _PRIMITIVES[kind]:
                field["default"] = default
        else:
            kind = "string"
            self._as_json.add(key)
            field["description"] = f"{field['description']} As JSON that fits {to_text(schema)[:400]}".strip()
        self._fields[key] = {"type": kind, **{name: value for name, value in field.items() if value != ""}}
        if required:
            self._required.append(key)

    def _plain(self, written: Json) -> dict[str, Any]:
        """With references followed, and 'this or null' read as 'this'."""
        schema: dict[str, Any] = dict(written) if isinstance(written, dict) else {}
        for _ in range(8):  # References may form a circle.
            others = [part for part in schema.get("anyOf", ()) if part != {"type": "null"}]
            if "$ref" in schema:
                inner = follow_ref(schema.pop("$ref"), self._root)
            elif len(others) == 1:
                inner = others[0]
                del schema["anyOf"]
            else:
                break
            schema = {**inner, **schema} if isinstance(inner, dict) else schema
        if isinstance(kinds := schema.get("type"), list) and len(rest := set(kinds) - {"null"}) == 1:
            schema["type"] = rest.pop()
        return schema


def _become(made: dict[str, Any], schema: dict[str, Any]) -> None:
    made.clear()
    made.update(deepcopy(schema))
