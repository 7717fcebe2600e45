"""Reading the data that people give a host, and writing the files that they ask it for."""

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


def write_whole(file: Path, content: bytes) -> None:
    """Write a private file, which replaces the one that is there only once it is whole."""
    from hyperchart._journal import disk

    with disk.scratch(file.parent) as (draft, path):
        draft.write(content)
        disk.atomic_replace(draft, path, file)
