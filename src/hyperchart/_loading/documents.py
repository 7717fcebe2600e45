"""Reading a YAML or JSON file as plain JSON data. Every refusal names the file and, if it can, the line."""

from pathlib import Path

from hyperchart import _limits
from hyperchart._loading.json_reader import read_json
from hyperchart._loading.located import DocumentError, Located
from hyperchart._values import Json


def read_data(file: Path) -> Json:
    """The data in a `.json` file; any other file is read as YAML."""
    return read_written(file).data


def parse_json(text: str, origin: Path | str) -> Json:
    """The data in JSON text. `origin` is the file or option that messages should name."""
    return read_json(text, origin).data


def read_written(file: Path) -> Located:
    text = _read_text(file)
    if file.suffix.lower() == ".json":
        return read_json(text, file)
    from hyperchart._loading.yaml_reader import read_yaml

    return read_yaml(text, file)


def _read_text(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            content = stream.read(_limits.DOCUMENT_BYTES + 1)
    except OSError as error:
        problem, fix = f"the file cannot be read ({error.strerror})", "check its path and permissions"
        raise DocumentError("UNREADABLE_FILE", file, 0, problem, fix) from None
    if len(content) > _limits.DOCUMENT_BYTES:
        problem = f"the file is larger than {_limits.DOCUMENT_BYTES // _limits.MIB} MiB"
        fix = "keep bulk data in a file of its own, and let an action read it"
        raise DocumentError("DOCUMENT_TOO_LARGE", file, 0, problem, fix)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DocumentError(
            "UNREADABLE_FILE", file, line, "the file is not UTF-8", "save it as UTF-8"
        ) from None
