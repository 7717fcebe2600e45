"""The keys of a record's fields in JSON, where Pydantic writes one key and reads another."""

from hyperchart._usercode import pytypes
from hyperchart._usercode.pytypes import Annotation, Field
from hyperchart._values import Json


def fields_in(kind: Annotation) -> list[Field]:
    """The fields of every record in the type."""
    records = filter(pytypes.is_record, pytypes.walk(kind))
    return [field for record in records for field in pytypes.fields(record).values()]


def rekeyed(kind: Annotation, value: Json) -> Json:
    """The value with each field under the key that its JSON Schema and its refs use."""
    if not isinstance(value, list | dict):
        return value
    forms = pytypes.forms(kind)
    wanted = "list" if isinstance(value, list) else "mapping"
    inner = [form.of for form in forms if form.kind == wanted]
    if isinstance(value, list):
        item_kind = pytypes.union(inner)
        return [rekeyed(item_kind, item) for item in value]
    fields = [field for form in forms if form.kind == "record" for field in pytypes.fields(form.of).values()]
    read = {key for field in fields for key in field.keys}
    renamed = {
        field.dumped_as: field.key
        for field in fields
        if field.dumped_as not in read and value.keys().isdisjoint(field.keys)
    }
    found = {}
    for written, item in value.items():
        key = renamed.get(written, written)
        kinds = [field.annotation for field in fields if field.key == key]
        found[key] = rekeyed(pytypes.union(kinds or inner), item)
    return found
