"""Between JSON values and the Python types that user code declares. Importing this loads Pydantic."""

import functools
from typing import Any

from pydantic import TypeAdapter, ValidationError

from hyperchart._values import Json, encode


def adapter_for(kind: Any) -> TypeAdapter[Any]:
    try:
        return _cached_adapter(kind)
    except TypeError:
        return TypeAdapter(kind)


@functools.lru_cache(maxsize=1024)
def _cached_adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def from_json(adapter: TypeAdapter[Any], value: Json) -> Any:
    return adapter.validate_json(encode(value))


def explain(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
