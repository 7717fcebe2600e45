"""Reading the data in a chart: templates, values and schemas."""

import re

from msgspec import UNSET, UnsetType

from hyperchart import _limits
from hyperchart._chart.cursor import Cursor
from hyperchart._chart.expressions import Expr
from hyperchart._chart.hints import printable
from hyperchart._chart.model import Schema
from hyperchart._chart.ref_syntax import OPEN, RefSyntaxError, parse_template
from hyperchart._chart.refs import ARTIFACT_SELECTORS, Ref, Template, Value, refs_in
from hyperchart._chart.schemas import CompiledSchema, schema_fault
from hyperchart._values import Json, encode


def template(part: Cursor, *, binding: bool = False) -> Template | None:
    """`binding` says that this is within the `if` or `input` of a transition that an event takes."""
    found = unchecked_template(part)
    for ref in refs_in(found) if found else ():
        if ref.selector == "event" and not binding:
            problem = "reads event() outside the 'if' or 'input' of an event's transition or of on_error"
            fix = "bind it to an input of the target state, and read that with input()"
            part.fault("EVENT_OUTSIDE_BINDING", problem, fix)
        elif ref.selector == "self":
            fix = "use self() only as the 'to' of a send or send_batch"
            part.fault("SELF_AS_DATA", "uses self() as data, but an actor is not a value", fix)
        else:
            continue
        return None
    return found


def unchecked_template(part: Cursor) -> Template | None:
    """A template whose refs may be of any kind."""
    if (text := part.text()) is None:
        return None
    try:
        return parse_template(text, part.at)
    except RefSyntaxError as error:
        part.fault("INVALID_REF", error.problem, error.fix, error.before)
        return None


def lone_expression(found: Template) -> Expr | None:
    """The template's expression, if all else is blank, like the newline that ends a YAML block."""
    parts = [part for part in found.parts if not isinstance(part, str) or part.strip()]
    return parts[0] if len(parts) == 1 and not isinstance(parts[0], str) else None


def expression(
    part: Cursor, *, binding: bool = False, example: str = "${{ visit() < 3 and arg('careful') }}"
) -> Expr | None:
    """A field that must be one `${{ }}`."""
    if isinstance(part.raw, str) and OPEN in part.raw:
        if (found := template(part, binding=binding)) is None:
            return None
        if lone := lone_expression(found):
            return lone
    part.wrong("one expression", _how_to_enclose(part.raw, example))
    return None


def _how_to_enclose(raw: Json, example: str) -> str:
    if raw is True:
        return "leave the 'if' out of the last entry, which is always taken; a constant is ${{ True }}"
    if isinstance(raw, str) and raw.startswith(("\u2018", "\u201c")):
        return 'replace the curly quotes around it with straight ones, "'
    if isinstance(raw, str) and OPEN not in raw and 0 < len(text := " ".join(raw.split())) <= 80:
        if braced := re.fullmatch(r"\$?\{+ ?(.*?) ?\}+", text):
            text = braced[1]
        return f"write ${{{{ {printable(text)} }}}}"
    return f"put all of it in one pair of braces, as in {example}"


def template_or_artifact(part: Cursor) -> Template | Ref | None:
    """An entry of `reads`, `env` or `notify.artifacts`."""
    found = template(part)
    ref = lone_expression(found) if found else None
    return ref if isinstance(ref, Ref) and ref.selector in ARTIFACT_SELECTORS and not ref.as_json else found


def value(part: Cursor, *, binding: bool = False) -> Value:
    raw = part.raw
    if isinstance(raw, str) and OPEN in raw:
        if (found := template(part, binding=binding)) is None:
            return None
        return found if len(found.parts) > 1 else found.parts[0] if found.parts else ""
    if not isinstance(raw, list | dict):
        constant: Value = raw
        return constant
    if len(part.at) > _limits.VALUE_DEPTH:
        part.stop("CHART_TOO_LARGE", f"is nested more than {_limits.VALUE_DEPTH} levels deep", "flatten it")
    if isinstance(raw, list):
        return [value(item, binding=binding) for item in part.elements()]
    return {key: value(part.child(key), binding=binding) for key in raw}


def optional_value(owner: Cursor, name: str) -> "Value | UnsetType":
    """A field for which null is a value like any other."""
    return value(owner.child(name)) if name in owner.raw else UNSET


def values(part: Cursor, *, binding: bool = False) -> dict[str, Value]:
    return {name: value(entry, binding=binding) for name, entry in part.entries()}


def ref_or(part: Cursor, kinds: tuple[type, ...], wanted: str) -> Value:
    """One expression, or else a value of one of those kinds. None if it is neither."""
    if isinstance(part.raw, kinds):
        return value(part)
    if isinstance(part.raw, str):
        if (found := template(part)) is None:
            return None
        if lone := lone_expression(found):
            return lone
    if part.raw is not None:
        part.wrong(wanted, f"write {wanted}; a ref looks like ${{{{ result('plan', 'items') }}}}")
    return None


def schema(part: Cursor) -> Schema:
    raw = part.raw
    if raw is None:
        return None
    if not isinstance(raw, dict | bool):
        part.fault("INVALID_SCHEMA", "must be a JSON Schema", "write a mapping, such as {type: string}")
        return None
    if isinstance(raw, dict) and "contract" in raw:
        if (contract := _contract(part.child("contract", "INVALID_CONTRACT"))) is None:
            return None
        raw = raw | {"contract": contract}
    key = encode(raw)
    if (known := part.reading.schemas.get(key)) is None:
        compiled = CompiledSchema(raw) if isinstance(raw, dict) else raw
        known = part.reading.schemas[key] = compiled, schema_fault(compiled)
    shared, fault = known
    if fault is not None:
        fix = "write JSON Schema 2020-12, with each $ref pointing inside the same schema"
        part.fault("INVALID_SCHEMA", f"is not a valid JSON Schema: {printable(fault)}", fix)
        return None
    return shared


def _contract(part: Cursor) -> dict[str, str | None] | None:
    if (fields := part.form("contract")) is None:
        return None
    contract = {name: fields.need(name).name() for name in ("id", "version", "module", "name")}
    return contract if all(contract.values()) else None


def input_schemas(part: Cursor) -> dict[str, Schema]:
    """The `input` of a state or map. Inputs are worked out again on replay, where no user code runs."""
    schemas = {}
    for name, entry in part.entries():
        found = schemas[name] = schema(entry)
        if isinstance(found, dict) and "contract" in found:
            fix = "give the input a plain schema, and put the contract on the reply that feeds it"
            entry.fault("INVALID_CONTRACT", "has a contract, which an input cannot have", fix)
    return schemas
