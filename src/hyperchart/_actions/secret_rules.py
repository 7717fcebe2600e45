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

# These are compiled on first use, since most runs have nothing to mask.
_HINT = (
    r"KEY(?!BOARD|MAP|RING|CHAIN|TIMEOUT|WORD|CLOAK|SPACE)|TOKEN(?!IZ|IS)|SECRET|CRED(?!IT)"
    r"|AUTH(?!OR(?!IZ|IS))|COOKIE|^(?:BW|OP)_SESSION"
    r"|(?<!ASK)(?<!BY)(?<!COM)PASS(?!ENGER|IVE|THR|ED|PORT)|PWD|BEARER|WEBHOOK|CONNECTION_?STRING"
    r"|(?:^|_)(?:PAT|PW|PIN|DSN|JWT|SALT|PRIVATE|SIGNATURE)\d*(?:_|$)"
)
_HARMLESS = r"(?:OLD)?PWD|GIT_CONFIG_KEY_\d+|HYPERCHART_IDEMPOTENCY_KEY"
_PASSWORD = r"PASS(?:WORD|WD|PHRASE)|(?:PASS|PWD|(?:^|_)PW)\d*(?:_|$)"
_OTHER_SENSE = (
    r"^(?:PASS|TOKEN|SECRETS)_(?=[A-Z])|(?:^|_)(?:FIRST|SECOND|THIRD|LAST|NEXT|FINAL|RENDER)_PASS(?![A-Z])"
    r"|(?:^|_)(?:MAX|MIN|BOS|EOS|PAD|STOP)_TOKEN"
)
"""As in `PASS_RATE` and `TOKEN_BUDGET`. Here the word is only a hint."""
_CREDENTIAL = (
    r"(?:(?:API|ACCESS|PRIVATE|SIGNING|ENCRYPTION|LICENSE|MASTER|ACCOUNT)_?KEYS?|TOKEN|SECRETS?|SECRETKEY"
    r"|CREDENTIALS?|AUTHORIZATION)\d*(?:_|$)"
)
_ABOUT_ONE = (
    r"_(?:ID|NAME|USER|USERNAME|FILE|PATH|DIR|URL|URI|ENDPOINT|HOST|DOMAIN|ARN|TYPE|MODE|METHOD|PROVIDER"
    r"|BACKEND|PREFIX|FIELD|COLUMN|LENGTH|LIMIT|TTL|EXPIRY|EXPIRATION|VERSION|REGION|ALGORITHM|SOCK"
    r"|ADDRESS|HEADER_NAME|MODEL|HASHER|POLICY|ISSUER|AUDIENCE|SCOPES?|ENV_?VAR|SECONDS|MINUTES|MS|TIMEOUT)$"
    r"|(?:PAGE|CONTINUATION|NEXT)_?TOKEN"
    r"|(?:^|_)(?:SORT|PARTITION|CACHE|FOREIGN|IDEMPOTENCY|OBJECT|PUBLIC|PUBLISHABLE|ROW)_?KEY"
)
"""Names that say where a secret is or what it is like, and keys in the database's sense."""
_ISSUED = (
    r"(?s)(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|npm_|AIza)[\w-]{20,}"
    r"|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16,}|-----BEGIN [A-Z ]*PRIVATE KEY-----.+"
)
_STAND_IN = (
    r"\$\{\w+\}|\$[A-Z_]+|<[A-Za-z _-]+>|\d+\.\d+"
    r"|(?i:your[ _-][a-z _-]+|[a-z _-]+[_-]here|change[_-]?me|[x*]+)"
)
"""What templates have where a secret is to go, and fractions."""
_ORDINARY = r"[A-Z]?[a-z]+|[A-Z]+|[a-z]+[_-](?:dev|test|db|user)|(?:dev|test)[_-][a-z]+"
_USER_INFO = r"://([^\s:/@]*)(?::((?!\d+[/?])[^\s,]{1,2048}|[^\s/]{1,2048}))?@"
_BARE_LOGIN = (
    r"(?!(?:mailto|sips?|docker|npm):)([\w.-]+):([^\s/@:]+)@(?:(?:tcp|unix)\(|[\w.-]+:\d+(?:/|$))"
    r"|jdbc:oracle:\w+:(\w+)/([^\s@]+)@"
)
"""Addresses with no `://`: a proxy's, and those of Go's MySQL driver and of Oracle."""
_FLAG_OR_HEADER = r"(?:(?<!\S)--([\w-]++) +|(?<![\w-])([\w-]++): *)(?=([^\s,;\"'-][^\s,;\"']*))"
_PAIR = r"""(?<![\w-])([\w-]++)(?:=|": *)(?:"([^"]+)"|'([^']+)'|([^\s&;,"']+))"""
_SCHEME = r"(?i)\b(?:Bearer|Basic) +([\w.~+/=-]{12,})"
_WORDS = r"(?:[A-Z]?[a-z]{2,19}+(?![a-z])|[A-Z]{2,19}?(?=[A-Z][a-z]|\d|$))++\d{0,4}|\d{1,9}"


def may_be_secret(name: str, value: str) -> bool:
    """The wide guess."""
    if secret_parts(name, value) or passwords_in_addresses(value):
        return True
    if any(re.search(_PASSWORD, _plain(match[1])) for match in re.finditer(_PAIR, value)):
        return True
    name = _plain(name)
    if name.endswith("_HEADERS") and _is_random(value):
        return True
    is_count = "TOKENS" in name and value.isdecimal()
    return bool(
        value and re.search(_HINT, name) and not (re.fullmatch(_HARMLESS, name) or is_count or _exists(value))
    )


@lru_cache(512)
def secret_parts(name: str, value: str) -> tuple[str, ...]:
    """The narrow guess: the value if it is a secret, and each secret inside it."""
    return tuple(dict.fromkeys(_parts(name, value.strip())))


def passwords_in_addresses(value: str) -> list[tuple[str, str]]:
    """Each user with their password, as the address spells them."""
    return [(user, password) for user, password in _logins(value) if password]


def _logins(value: str) -> list[tuple[str, str]]:
    if "@" not in value:
        return []
    if bare := re.match(_BARE_LOGIN, value):
        return [(bare[1] or bare[3], bare[2] or bare[4])]
    return re.findall(_USER_INFO, value)


def _parts(name: str, value: str) -> Iterator[str]:
    if _is_secret(name, value):
        yield value
        # Programs print a key of several lines, or a list of keys, piece by piece.
        yield from (piece for piece in re.split(r"[\s,]+", value) if len(piece) >= 16 and _is_random(piece))
    inside = [match[1] for match in re.finditer(_SCHEME, value) if _is_random(match[1])]
    for user, password in _logins(value):
        if _is_secret("PASSWORD", password):
            inside.append(password)
        elif _is_random(user):
            inside.append(user)
    for key, *spellings in re.findall(_PAIR, value):
        # In data, a field that is only called `key` is an id. In an address it is a credential.
        text, in_address = "".join(spellings), value.startswith("http")
        if (in_address or _names_one(key)) and _is_secret("SIGNATURE" if key == "sig" else key, text):
            inside.append(text)
    # Prose has these forms too, so the look counts for more.
    for flag, header, text in re.findall(_FLAG_OR_HEADER, value):
        if _names_one(flag or header) and _is_secret(flag or header, text) and _is_random(text):
            inside.append(text)
    for text in inside:
        yield from (text, unquote(text))


def _names_one(name: str) -> bool:
    return bool(re.search(_PASSWORD, _plain(name)) or re.search(_CREDENTIAL, _plain(name)))


def _is_secret(name: str, value: str) -> bool:
    if re.fullmatch(_ISSUED, value) and _is_random(value):
        return True
    name = _plain(name)
    if not re.search(_HINT, name) or re.fullmatch(_HARMLESS, name):
        return False
    if "WEBHOOK" in name and _is_random(value):
        return True
    is_path = value.startswith(("/", "~/", "./")) and (_exists(value) or not _is_random(value))
    if (
        re.search(_ABOUT_ONE, name)
        or is_path
        or re.match(r"[\w+]+://", value)
        or re.fullmatch(_STAND_IN, value)
    ):
        return False
    name = re.sub(_OTHER_SENSE, "_", name)
    # A stand-in such as `postgres`, `shop_dev` or `not-needed` is a word of ordinary texts too.
    if re.search(_PASSWORD, name):
        return len(value) >= 12 or (len(value) >= 7 and not re.fullmatch(_ORDINARY, value))
    if re.search(_CREDENTIAL, name):
        return len(value) >= 16 or (len(value) >= 8 and any(map(str.isdigit, value)))
    return _is_random(value)


def _is_random(value: str) -> bool:
    """Whether it has a long stretch that is neither words nor a short number."""
    stretches = re.findall(r"[A-Za-z0-9]{8,}", value)
    return len(value) >= 12 and not all(re.fullmatch(_WORDS, stretch) for stretch in stretches)


def _exists(value: str) -> bool:
    return value.startswith("/") and os.path.exists(value)


def _plain(name: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", name.upper())
