"""Reading the data that people give a host, and writing the files that they ask it for."""

from collections.abc import Sequence
from pathlib import Path

from hyperchart._errors import HyperchartError
from hyperchart._values import Json


def json_in(text: str, origin: str, code: str) -> Json:
    """Strict JSON. A mistake is refused with that code, and is said to be in `origin`."""
    from hyperchart._loading.documents import parse_json

    try:
        return parse_json(text.removeprefix("\ufeff"), origin)
    except HyperchartError as error:
        raise HyperchartError(code, error.message) from None


def data_in(file: Path, code: str) -> Json:
    """The YAML or JSON in a file."""
    from hyperchart._loading.documents import read_data

    try:
        return read_data(file)
    except HyperchartError as error:
        raise HyperchartError(code, error.message) from None


def split_pairs(pairs: Sequence[str], option: str, form: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (equals and (name := name.strip())):
            raise HyperchartError("USAGE", f"{option} takes {form}, not {pair!r}")
        if found.setdefault(name, value) != value:
            raise HyperchartError("USAGE", f"{option} gives '{name}' two different values; keep one")
    return found


def write_whole(file: Path, content: bytes) -> None:
    """Write a private file, which replaces the one that is there only once it is whole."""
    from hyperchart._journal import disk

    with disk.scratch(file.parent) as (draft, path):
        draft.write(content)
        disk.atomic_replace(draft, path, file)
