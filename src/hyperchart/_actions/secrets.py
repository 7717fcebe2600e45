"""Masking secrets in what is recorded or shown. Data that a later step reads never goes through this."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, quote_plus

from msgspec import structs

from hyperchart._actions import secret_rules
from hyperchart._actions.process_variables import process_variables
from hyperchart._machine.effects import Failure, Verdict
from hyperchart._settings import SecretNames, Settings, variable_in, webhook_secrets
from hyperchart._values import Json, decode, encode, map_text, to_utf8

T = TypeVar("T")

MASK = "[hidden]"
LABEL = re.compile(r"\[hidden:\w+(?:\.\d+)?\]")
"""The placeholder in a conversation. Unlike `MASK`, which is also CSS, no model writes it by chance."""
_OUR_CUTS = "( … )"
_CUTS = r"( … |…|\.\.\.)"
_PUBLIC_START = r"[a-z_:/.-]+"
"""As in a manual's `sk-ant-...`."""
_ASSIGNMENT = r"""(?m)^[ \t]*(?:export +)?([\w.]+) *= *(?:"([^"]*)"|'([^']*)'|([^\s$]\S*))"""
_ENV_FILE_BYTES = 1024 * 1024
_SHORTEST = 4
"""To mask a shorter value, even one that the settings name, would leave no text readable."""
_FRAGMENT = 6
"""From how many characters on the remains of a secret beside a cut are masked."""


def is_withheld(name: str, value: str, chosen: SecretNames) -> bool:
    """Whether an agent's commands go without this variable."""
    choice = _choice(name, chosen)
    return secret_rules.may_be_secret(name, value) if choice is None else choice


def _choice(name: str, chosen: SecretNames) -> bool | None:
    """Whether the settings call it a secret. A whole name wins over a pattern, and then `hide` wins."""
    if name in chosen.hide or name in chosen.show:
        return name in chosen.hide
    for patterns, answer in ((chosen.hide, True), (chosen.show, False)):
        if any(fnmatchcase(name, pattern) for pattern in patterns):
            return answer
    return None


@lru_cache(512)
def _found(name: str, value: str, chosen: SecretNames) -> tuple[tuple[str, str | None], ...]:
    """Each spelling of each secret in a variable, with the user if it is a `user:password@`."""
    if (choice := _choice(name, chosen)) is False:
        return ()
    parts = secret_rules.secret_parts(name, value)
    if choice and len(value.strip()) >= _SHORTEST:
        parts = (value.strip(), *parts)
    logins = [login for login in secret_rules.passwords_in_addresses(value) if login[1] not in parts]
    return (
        *((spelling, None) for part in parts for spelling in _spellings(part)),
        *((f"{user}:{password}@", user) for user, password in logins),
    )


@lru_cache(16)
def _found_in(
    variables: tuple[tuple[str, str], ...], chosen: SecretNames
) -> tuple[tuple[str, str, str | None], ...]:
    """The same for a whole environment, each with its variable's name first."""
    return tuple((name, *each) for name, value in variables for each in _found(name, value, chosen))


class Secrets:
    """Those now in the process's environment, the settings, the project's `.env`, and the variables given."""

    def __init__(self, settings: Settings, *given: Mapping[str, object]) -> None:
        # They are read now, and searched only once there is something to mask.
        files = (read_env_file(settings.project / name) for name in (".env", ".env.local"))
        self._inherited = tuple(process_variables().items())
        self._others = [dict(env) for env in (*_in_settings(settings), *files, *given)]
        self._chosen = settings.secrets

    @cached_property
    def _all(self) -> list[tuple[str, str, str | None]]:
        others = (
            (name, *each)
            for env in self._others
            for name, value in env.items()
            if isinstance(value, str)
            for each in _found(name, value, self._chosen)
        )
        return [*_found_in(self._inherited, self._chosen), *others]

    @cached_property
    def _labels(self) -> dict[str, str]:
        """For each spelling of each secret."""
        labels, counts = dict[str, str](), Counter[str]()
        for name, spelling, _ in self._all:
            if spelling not in labels:
                taken = counts[word := re.sub(r"\W", "_", name)]
                counts[word] += 1
                labels[spelling] = f"[hidden:{word}.{taken}]" if taken else f"[hidden:{word}]"
        return labels

    @cached_property
    def _users(self) -> dict[str, str]:
        """For `user:password@`, where the password alone is too ordinary to mask: the user."""
        return {spelling: user for _, spelling, user in self._all if user is not None}

    @cached_property
    def _spellings(self) -> list[str]:
        return sorted(dict.fromkeys(spelling for _, spelling, _ in self._all), key=len, reverse=True)

    def hide(self, value: Json) -> Json:
        """The same JSON value with every secret masked, for a record."""
        return map_text(value, lambda text: self._at_cuts(self._replace(text, self._mask), _CUTS, MASK))

    def label(self, value: Json) -> Json:
        """Like `hide`, for what a model may read and hand back: each placeholder says what it stands for."""

        def change(text: str) -> str:
            return self._at_cuts(self._replace(text, self._labels.__getitem__), _OUR_CUTS, "[hidden:part]")

        return map_text(value, change)

    def may_hide_in(self, text: bytes) -> bool:
        """False only if `hide` would change nothing in this JSON. For a large value it is much quicker."""
        # With such an escape in the text, a character may be spelt in either of two ways.
        return b"\\u" in text or any(encode(each)[1:-1] in text for each in (*self._spellings, "…", "..."))

    def text_of(self, label: str) -> str | None:
        return next((text for text, known in self._labels.items() if known == label), None)

    def only_in(self, env: Mapping[str, str]) -> dict[str, str]:
        """By label: the secrets that these variables hold, and this process's environment does not."""
        return {
            label: text
            for text, label in self._labels.items()
            if any(text in value for value in env.values())
            and not any(text in value for value in os.environ.values())
        }

    def stream(self) -> "StreamMask":
        return StreamMask({_bytes(text): _bytes(self._mask(text)) for text in self._spellings})

    def _mask(self, spelling: str) -> str:
        return f"{self._users[spelling]}:{MASK}@" if spelling in self._users else MASK

    def _replace(self, text: str, placeholder: Callable[[str], str]) -> str:
        if present := [spelling for spelling in self._spellings if spelling in text]:
            text = re.sub("|".join(map(re.escape, present)), lambda match: placeholder(match[0]), text)
        return text

    def _at_cuts(self, text: str, cuts: str, for_part: str) -> str:
        """We and users' libraries shorten long texts, perhaps in the middle of a secret."""
        pieces = re.split(cuts, text) if "…" in text or "..." in text else [text]
        for at in range(1, len(pieces), 2):
            size = self._remains(pieces[at - 1], at_end=True)
            if size and (pieces[at] == " … " or not re.fullmatch(_PUBLIC_START, pieces[at - 1][-size:])):
                pieces[at - 1] = pieces[at - 1][:-size] + for_part
            if size := self._remains(pieces[at + 1], at_end=False):
                pieces[at + 1] = for_part + pieces[at + 1][size:]
        return "".join(pieces)

    def _remains(self, text: str, at_end: bool) -> int:
        """How many characters at the text's end begin a secret, or at its start end one."""
        edge = text[-_FRAGMENT:] if at_end else text[:_FRAGMENT]
        sizes = (
            size
            for secret in self._spellings
            if edge in secret and secret not in self._users
            for size in range(_FRAGMENT, min(len(secret), len(text) + 1))
            if (text.endswith(secret[:size]) if at_end else text.startswith(secret[-size:]))
        )
        return max(sizes, default=0)


class StreamMask:
    """Masks bytes that come in pieces. It holds back only what may be the start of a secret."""

    def __init__(self, masks: Mapping[bytes, bytes]) -> None:
        """The longest secret comes first."""
        self._masks = masks
        self.held = b""

    def feed(self, data: bytes, last: bool = False) -> tuple[bytes, bytes]:
        """The next part of the stream: as it came, and masked."""
        data = self.held + data
        end = len(data) if last else self._undecided(data)
        masked, done = [], 0
        if present := [secret for secret in self._masks if secret in data]:
            for match in re.finditer(b"|".join(map(re.escape, present)), data):
                if match.start() >= end:
                    break
                masked += [data[done : match.start()], self._masks[match[0]]]
                done = match.end()
        end = max(end, done)
        self.held = data[end:]
        return data[:end], b"".join([*masked, data[done:end]])

    def _undecided(self, data: bytes) -> int:
        earliest = len(data)
        for secret in self._masks:
            at = max(0, len(data) - len(secret) + 1)
            while (at := data.find(secret[:1], at, earliest)) >= 0:
                if secret.startswith(data[at:]):
                    earliest = at
                at += 1
        return earliest


def masked(outcome: T, settings: Settings, *given: Mapping[str, object]) -> T:
    """Mask a failure's message or a guard's reason. A result is data, and stays as it is."""
    if isinstance(outcome, Failure):
        return structs.replace(outcome, message=Secrets(settings, *given).hide(outcome.message))
    if isinstance(outcome, Verdict) and outcome.reason:
        return structs.replace(outcome, reason=Secrets(settings, *given).hide(outcome.reason))
    return outcome


def for_page(views: Collection[bytes], settings: Settings) -> list[bytes]:
    """Views of a run, as JSON, with every secret masked, also one that only a script's `env` there shows."""
    shown = (env for text in views if b'"env"' in text for env in _environments(decode(text)))
    secrets = Secrets(settings, *shown)
    hide = lru_cache(4096)(secrets.hide)  # Most of a large view is the same few keys.
    return [encode(map_text(decode(text), hide)) if secrets.may_hide_in(text) else text for text in views]


def _environments(view: Json) -> Iterator[Mapping[str, object]]:
    if isinstance(view, dict) and isinstance(view.get("env"), dict):
        yield view["env"]
    for part in view.values() if isinstance(view, dict) else view if isinstance(view, list) else ():
        if isinstance(part, (dict, list)):
            yield from _environments(part)


def read_env_file(file: Path) -> dict[str, str]:
    """Its plain assignments, as far as masking needs them. Nothing if it cannot be read."""
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= _ENV_FILE_BYTES:
            text = file.read_text(encoding="utf-8-sig", errors="replace")
            return {name: "".join(spellings) for name, *spellings in re.findall(_ASSIGNMENT, text)}
    return {}


def _in_settings(settings: Settings) -> Iterator[Mapping[str, object]]:
    yield {"HYPERCHART_STORE": settings.store}
    yield from ({"WEBHOOK_SECRET": text} for text in webhook_secrets(settings) if not variable_in(text))
    tables = [table.get("env") for table in settings.executors.values()]
    for name, server in settings.mcp.items():
        # The last word of a header is the token in `Bearer TOKEN`, which a server may repeat alone.
        tokens = {header: value.strip().rpartition(" ")[2] for header, value in server.headers.items()}
        addresses = {f"{name}_url": server.url or "", f"{name}_args": " ".join(server.args)}
        tables += [server.env, server.headers, tokens, addresses]
    for env in tables:
        if isinstance(env, dict):
            expanded = {name: os.path.expandvars(str(value)) for name, value in env.items()}
            # `$NAME` stays as it is when there is no such variable.
            yield {name: value for name, value in expanded.items() if not re.fullmatch(r"\$\{?\w+\}?", value)}


@lru_cache(1024)
def _spellings(secret: str) -> tuple[str, ...]:
    """As it is, and as JSON, Python, a shell's trace and an address write it."""
    in_json, raw = json.dumps(secret)[1:-1], _bytes(secret)
    escaped = (in_json, json.dumps(secret, ensure_ascii=False)[1:-1], in_json.replace("/", "\\/"))
    quoted = (json.dumps(in_json)[1:-1], repr(secret)[1:-1], repr(raw)[2:-1], secret.replace("'", "'\\''"))
    return tuple(dict.fromkeys((secret, *escaped, *quoted, quote(raw), quote(raw, safe=""), quote_plus(raw))))


def _bytes(text: str) -> bytes:
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:  # A chart's `env` may hold any JSON text, and is refused only later.
        return to_utf8(text)
