"""The fields that each kind of mapping in a chart document may have, as its JSON Schema lists them."""

from hyperchart._chart.document_schema import document_schema

_DEFINITIONS = document_schema()["$defs"]

FORMS: dict[str, dict[str, None]] = {
    name: dict.fromkeys(form["properties"])
    for name, form in _DEFINITIONS.items()
    if form.get("additionalProperties") is False
}
"""Each form's fields, as a set that keeps its order for messages."""

ACTIONS = {kind: FORMS[kind] for kind in _DEFINITIONS["any_action"]["properties"]["kind"]["enum"]}
STATES = {kind: FORMS[kind] for kind in _DEFINITIONS["any_state"]["properties"]["kind"]["enum"]}
