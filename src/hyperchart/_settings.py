"""Settings: the environment, then the project's `hyperchart.toml`, then the user's."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
from msgspec import Struct

from hyperchart import _limits
from hyperchart._errors import HyperchartError
from hyperchart._values import Json

FILE_NAME = "hyperchart.toml"
HOME_NAME = ".hyperchart"

Dollars = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class Role(Struct, frozen=True, kw_only=True):
    """What an agent's `role` stands for. In a file, plain text is short for `{ model = "..." }`."""

    model: str | None = None
    fallback: tuple[str, ...] | None = None
    thinking: str | None = None
    executor: str | None = None


class McpServer(Struct, frozen=True, kw_only=True):
    """A server that agent definitions may name. It has either a `command` or a `url`."""

    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    timeout: Annotated[float, msgspec.Meta(gt=0, le=86_400)] = 60
    """How many seconds a call may take."""
    read_only: bool = False
    """Whether the tools of which the server says nothing have no effect, so that results may be cached."""


class Price(Struct, frozen=True, kw_only=True):
    """What a model costs, in US dollars for a million tokens. Cached input costs as input unless given."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_1h: Dollars | None = None
    """Unless given, twice `input`, or `cache_write` if that is more."""


class AssumedUsage(Struct, frozen=True, kw_only=True):
    """How many tokens a model's reply counts for, if it comes with no usage."""

    input: Annotated[int, msgspec.Meta(ge=1, le=10**9)]
    output: Annotated[int, msgspec.Meta(ge=0, le=10**9)]


class SecretNames(Struct, frozen=True, kw_only=True):
    """Variables that are secrets, and that are not, whatever they look like. A name may have `*` in it."""

    hide: tuple[str, ...] = ()
    show: tuple[str, ...] = ()


_PathText = Annotated[str, msgspec.Meta(pattern=r"\A[^\x00]+\Z")]


class SandboxOptions(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How an agent's sandbox differs from the default."""

    network: bool | None = None
    """Commands have it unless this is false."""
    write: tuple[_PathText, ...] = ()
    read: tuple[_PathText, ...] = ()
    """Paths that would otherwise be hidden."""


SandboxSetting: TypeAlias = SandboxOptions | Literal["off"]


def combine_sandboxes(general: SandboxSetting, particular: SandboxSetting) -> SandboxSetting:
    """The particular one decides what it mentions, and their paths are added together."""
    if general == "off" or particular == "off":
        return particular
    return SandboxOptions(
        network=general.network if particular.network is None else particular.network,
        write=general.write + particular.write,
        read=general.read + particular.read,
    )


class Settings(Struct, frozen=True, kw_only=True):
    project: Path
    home: Path
    """Absolute. It may not exist yet."""
    store: str | None = None
    """A `postgresql://` address, which may hold a password; None for SQLite in the home."""
    blobs: str | None = None
    """An absolute folder or an `s3://` address; None for the home."""
    model: str | None = None
    executor: str | None = None
    roles: dict[str, Role] = {}
    toolsets: dict[str, tuple[str, ...]] = {}
    mcp: dict[str, McpServer] = {}
    executors: dict[str, dict[str, Json]] = {}
    """Each executor's own options."""
    prices: dict[str, Price] = {}
    assumed_usage: dict[str, AssumedUsage] = {}
    shared_workdir: bool = False
    """Whether every worker sees a run's working directory under the same path."""
    notify: str | tuple[str, ...] | None = None
    """What is given the notices of runs: a line for the shell, or a program and its arguments."""
    secrets: SecretNames = SecretNames()
    triggers: dict[str, Json] = {}
    """As they are written. Whoever fires one reads it, so that a mistake in it stops nothing else."""
    sandbox: SandboxSetting = SandboxOptions()


_VARIABLES = ("home", "store", "blobs", "model", "executor")
"""The keys that `HYPERCHART_<KEY>` overrides."""
_VALUES: dict[str, Any] = {
    **dict.fromkeys(_VARIABLES, str),
    "shared_workdir": bool,
    "secrets": SecretNames,
    "sandbox": SandboxSetting,
    "notify": str | tuple[str, ...],
}
_TABLES: dict[str, Any] = {
    "roles": Role,
    "toolsets": tuple[str, ...],
    "mcp": McpServer,
    "executors": dict[str, Any],
    "prices": Price,
    "assumed_usage": AssumedUsage,
    "triggers": Any,
}
"""The type of each table's entries. A project's entry replaces the user's entry of the same name."""


def load_settings(start: Path | None = None, given: Mapping[str, str] | None = None) -> Settings:
    """The settings for work done in `start`, by default the current folder. `INVALID_SETTINGS`.

    `given` are the program's own, which come before all others.
    """
    try:
        project = _find_project((start or Path.cwd()).resolve())
    except FileNotFoundError:
        raise _invalid("the current folder has been removed; change to one that exists") from None
    chosen: dict[str, Any] = {"home": project / HOME_NAME}
    for file in settings_files(project):
        for key, value in _read(file).items():
            if key == "secrets" and (own := chosen.get(key)):
                value = SecretNames(hide=own.hide + value.hide, show=own.show + value.show)
            if key == "sandbox" and key in chosen:
                value = combine_sandboxes(chosen[key], value)
            chosen[key] = {**chosen.get(key, {}), **value} if key in _TABLES else value
    for key in _VARIABLES:
        variable = f"HYPERCHART_{key.upper()}"
        if text := os.environ.get(variable, "").strip():
            chosen[key] = _interpret(key, text, Path(), variable)
    for key, text in (given or {}).items():
        chosen[key] = _interpret(key, text, Path(), f"'{key}'")
    settings = Settings(project=project, **chosen)
    if named := tuple(filter(None, map(variable_in, webhook_secrets(settings)))):
        secrets = msgspec.structs.replace(settings.secrets, hide=settings.secrets.hide + named)
        return msgspec.structs.replace(settings, secrets=secrets)
    return settings


def settings_files(project: Path) -> tuple[Path, Path]:
    """The user's, then the project's. Neither need exist."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
    return config / "hyperchart" / FILE_NAME, project / FILE_NAME


def webhook_secrets(settings: Settings) -> list[str]:
    """Each trigger's `secret`, as it is written."""
    tables = (table for table in settings.triggers.values() if isinstance(table, dict))
    return [secret for table in tables if isinstance(secret := table.get("secret"), str)]


def variable_in(text: str) -> str | None:
    """The name in `$NAME` or `${NAME}`; None for any other text."""
    found = re.fullmatch(r"\$(\w+)|\$\{(\w+)\}", text.strip())
    return found[1] or found[2] if found else None


def _find_project(start: Path) -> Path:
    folders = (start, *start.parents)
    marked = (each for each in folders if os.path.exists(each / FILE_NAME) or _is_home(each / HOME_NAME))
    return next(marked, None) or next((each for each in folders if os.path.exists(each / ".git")), start)


def _is_home(folder: Path) -> bool:
    """Release 0.1.0 saved files under this name in any working directory. That is no home."""
    try:
        return set(os.listdir(folder)) - {".DS_Store"} != {"saved"}
    except OSError:
        return os.path.exists(folder)


def _read(file: Path) -> dict[str, Any]:
    found = _parse(file)
    _refuse_unknown(found, [*_VALUES, *_TABLES], file, "")
    settings: dict[str, Any] = {}
    for key, value in found.items():
        if key == "sandbox" and value != "off":
            if not isinstance(value, dict):
                raise _invalid(f"{file}: 'sandbox' must be \"off\", or a table of network, write and read")
            _refuse_unknown(value, SandboxOptions.__struct_fields__, file, "sandbox.")
        if key in _TABLES:
            entries = _convert(value, dict[str, Any], file, key)
            settings[key] = {name: _entry(key, name, entry, file) for name, entry in entries.items()}
        elif (value := _convert(value, _VALUES[key], file, key)) != "" or key == "notify":
            settings[key] = _interpret(key, value, file.absolute().parent, f"{file}: '{key}'")
    return settings


def _parse(file: Path) -> dict[str, Any]:
    if not os.path.exists(file):
        return {}
    import tomllib

    try:
        return tomllib.loads(read_text(file, "INVALID_SETTINGS"))
    except (ValueError, RecursionError) as error:
        raise _invalid(f"{file}: is not valid TOML: {error}") from None


def read_text(file: Path, code: str) -> str:
    """The text of a settings file or the like. One that cannot be read is refused with that code."""
    try:
        if file.stat().st_size <= _limits.DOCUMENT_BYTES:
            return file.read_text(encoding="utf-8-sig")
        problem = f"is larger than {_limits.DOCUMENT_BYTES // _limits.MIB} MiB"
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except UnicodeDecodeError:
        problem = "is not UTF-8 text; save it as UTF-8"
    raise HyperchartError(code, f"{file}: {problem}")


def _entry(table: str, name: str, value: object, file: Path) -> Any:
    kind, key = _TABLES[table], f"{table}.{name}"
    if kind is Role and isinstance(value, str):
        return Role(model=value)
    entry = _convert(value, kind, file, key)
    if isinstance(entry, McpServer) and bool(entry.command) == bool(entry.url):
        raise _invalid(f"{file}: '{key}' needs either 'command' or 'url', and not both")
    if isinstance(entry, McpServer) and entry.command and entry.headers:
        raise _invalid(
            f"{file}: '{key}.headers' is for a server with a 'url'; give a command its key in 'env'"
        )
    return entry


def _interpret(key: str, value: Any, base: Path, origin: str) -> Any:
    """Check an address, or make a folder absolute. An address is never shown: it may hold a password."""
    if key == "store" and not value.startswith(("postgresql://", "postgres://")):
        raise _invalid(f"{origin} must be a postgresql:// address; leave it out to use SQLite in the home")
    if key == "blobs" and "://" in value:
        if not value.startswith("s3://"):
            raise _invalid(f"{origin} must be a folder or an s3:// address")
    elif key in ("home", "blobs"):
        if "\0" in value:
            raise _invalid(f"{origin} holds a NUL character, which no folder's name can")
        folder = Path(os.path.realpath(base / os.path.expanduser(value)))
        return folder if key == "home" else str(folder)
    return value


def _convert(value: object, kind: Any, file: Path, key: str) -> Any:
    if isinstance(value, dict) and hasattr(kind, "__struct_fields__"):
        _refuse_unknown(value, kind.__struct_fields__, file, f"{key}.")
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        problem, _, inner = str(error).partition(" - at `$")
        problem = problem.replace("`", "").replace(" | null", "").replace("object", "table")
        raise _invalid(f"{file}: '{key}{inner.rstrip('`')}': {problem[0].lower()}{problem[1:]}") from None


def _refuse_unknown(found: Collection[str], known: Collection[str], file: Path, prefix: str) -> None:
    for key in found:
        if key not in known:
            import difflib

            near = difflib.get_close_matches(key, known, n=1)
            hint = f"did you mean '{near[0]}'?" if near else f"the keys are {', '.join(sorted(known))}"
            raise _invalid(f"{file}: unknown key {prefix + key!r}; {hint}")


def _invalid(message: str) -> HyperchartError:
    return HyperchartError("INVALID_SETTINGS", message)
