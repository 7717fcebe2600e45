"""Guessing which variables are secrets.

There are two guesses, because the mistakes cost differently. To withhold a harmless variable from a command
costs little, so a hint in its name is enough. To mask a harmless word garbles every text that has it, so the
value must look like a secret as well.
"""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import unquote

_HINT = re.compile(
    r"KEY(?!BOARD|MAP|RING|CHAIN|TIMEOUT|WORD)|TOKEN(?!IZ|IS)|SECRET|CRED(?!IT)|AUTH(?!OR(?!IZ|IS))|COOKIE"
    r"|(?<!ASK)(?<!BY)(?<!COM)PASS(?!ENGER|IVE|THR)|PWD|BEARER|WEBHOOK|CONNECTION_?STRING"
    r"|(?:^|_)(?:PAT|PW|PIN|DSN|JWT|SALT|PRIVATE|SIGNATURE)\d*(?:_|$)"
)
_HARMLESS = re.compile(r"(?:OLD)?PWD|GIT_CONFIG_KEY_\d+|HYPERCHART_IDEMPOTENCY_KEY")
_PASSWORD = re.compile(r"PASS(?:WORD|WD|PHRASE)|(?:PASS|PWD|(?:^|_)PW)\d*(?:_|$)")
_CREDENTIAL = re.compile(
    r"(?:(?:API|ACCESS|PRIVATE|SIGNING|ENCRYPTION|LICENSE|MASTER)_?KEYS?|TOKEN|SECRETS?|SECRETKEY"
    r"|CREDENTIALS?|AUTHORIZATION)\d*(?:_|$)"
)
_ABOUT_ONE = re.compile(
    r"_(?:ID|NAME|USER|USERNAME|FILE|PATH|DIR|URL|URI|ENDPOINT|HOST|DOMAIN|ARN|TYPE|MODE|METHOD|PROVIDER"
    r"|BACKEND|PREFIX|FIELD|COLUMN|LENGTH|LIMIT|TTL|EXPIRY|EXPIRATION|VERSION|REGION|ALGORITHM|SOCK)$"
    r"|(?:^|_)(?:SORT|PARTITION|CACHE|FOREIGN|IDEMPOTENCY|OBJECT|PUBLIC|PUBLISHABLE|ROW)_?KEY"
)
"""Names that say where a secret is or what it is like, and keys in the database's sense."""
_ISSUED = re.compile(
    r"(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|npm_|AIza)[\w-]{20,}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----.+",
    re.DOTALL,
)
_USER_INFO = re.compile(r"://([^\s:/@]*)(?::((?!\d+[/?])[^\s,]+|[^\s/]+))?@")
_PAIR = re.compile(r"""(?<![\w-])([\w-]++)(?:=|": *)(?:"([^"]+)"|'([^']+)'|([^\s&;,"']+))""")
_SCHEME = re.compile(r"\b(?:Bearer|Basic) +([\w.~+/=-]{12,})", re.IGNORECASE)
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{2,19}+(?![a-z])|[A-Z]{2,19}?(?=[A-Z][a-z]|\d|$))++\d{0,4}|\d{1,9}")


def may_be_secret(name: str, value: str) -> bool:
    """The wide guess."""
    if secret_parts(name, value) or passwords_in_addresses(value):
        return True
    if any(_PASSWORD.search(_plain(match[1])) for match in _PAIR.finditer(value)):
        return True
    name = _plain(name)
    is_count = "TOKENS" in name and value.isdecimal()
    return bool(
        value and _HINT.search(name) and not (_HARMLESS.fullmatch(name) or is_count or _exists(value))
    )


@lru_cache(512)
def secret_parts(name: str, value: str) -> tuple[str, ...]:
    """The narrow guess: the value if it is a secret, and each secret inside it."""
    return tuple(dict.fromkeys(_parts(name, value.strip())))


def passwords_in_addresses(value: str) -> list[tuple[str, str]]:
    """Each user with their password, as the address spells them."""
    return [(match[1], match[2]) for match in _USER_INFO.finditer(value) if match[2]]


def _parts(name: str, value: str) -> Iterator[str]:
    if _is_secret(name, value):
        yield value
        # Programs print a key of several lines, or a list of keys, piece by piece.
        yield from (piece for piece in re.split(r"[\s,]+", value) if len(piece) >= 16 and _is_random(piece))
    inside = [match[1] for match in _SCHEME.finditer(value) if _is_random(match[1])]
    for user, password in _USER_INFO.findall(value):
        if _is_secret("PASSWORD", password):
            inside.append(password)
        elif _is_random(user):
            inside.append(user)
    for key, *spellings in _PAIR.findall(value):
        # In data, a field that is only called `key` is an id. In an address it is a credential.
        named = _PASSWORD.search(_plain(key)) or _CREDENTIAL.search(_plain(key)) or value.startswith("http")
        if named and _is_secret(key, text := "".join(spellings)):
            inside.append(text)
    for text in inside:
        yield from (text, unquote(text))


def _is_secret(name: str, value: str) -> bool:
    if _ISSUED.fullmatch(value) and _is_random(value):
        return True
    name = _plain(name)
    if not _HINT.search(name) or _HARMLESS.fullmatch(name):
        return False
    if "WEBHOOK" in name and _is_random(value):
        return True
    is_path = value.startswith(("/", "~/", "./")) and (_exists(value) or not _is_random(value))
    if _ABOUT_ONE.search(name) or is_path or re.match(r"[\w+]+://", value):
        return False
    # A stand-in such as `postgres` or `not-needed` is a word of ordinary texts too.
    if _PASSWORD.search(name):
        return len(value) >= 12 or (len(value) >= 7 and not re.fullmatch(r"[A-Z]?[a-z]+|[A-Z]+", value))
    if _CREDENTIAL.search(name):
        return len(value) >= 16 or (len(value) >= 8 and any(map(str.isdigit, value)))
    return _is_random(value)


def _is_random(value: str) -> bool:
    """Whether it has a long stretch that is neither words nor a short number."""
    stretches = re.findall(r"[A-Za-z0-9]{8,}", value)
    return len(value) >= 12 and not all(map(_WORDS.fullmatch, stretches))


def _exists(value: str) -> bool:
    return value.startswith("/") and os.path.exists(value)


def _plain(name: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", name.upper())
