"""Keeping the environment's keys out of everything that is stored or shown."""

import os
import re
from collections.abc import Mapping

from hyperchart._values import Json

MASK = "[hidden]"
_SECRET_NAME = re.compile(
    r"(?:^|_)(?:API_?KEY|KEY|TOKEN|SECRET|PASSWORD|CREDENTIALS?)$|BEARER_TOKEN|^HYPERCHART_STORE$",
    re.IGNORECASE,
)


def is_secret(name: str, value: str) -> bool:
    """A placeholder such as `none` or `ollama` is not: hiding it would garble ordinary text."""
    unguessable = len(value) >= 16 or (len(value) >= 8 and any(map(str.isdigit, value)))
    return unguessable and not value.startswith("/") and _SECRET_NAME.search(name) is not None


def without_secrets(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not is_secret(name, value)}


class Secrets:
    def __init__(self, *given: Mapping[str, str]) -> None:
        found = {
            value.strip()
            for env in (os.environ, *given)
            for name, value in env.items()
            if is_secret(name, value)
        }
        self._values = sorted(filter(None, found), key=len, reverse=True)

    def hide(self, value: Json) -> Json:
        """The same JSON value with every key masked."""
        if isinstance(value, str):
            for secret in self._values:
                value = value.replace(secret, MASK)
        elif isinstance(value, list):
            return [self.hide(item) for item in value]
        elif isinstance(value, dict):
            return {self.hide(key): self.hide(item) for key, item in value.items()}
        return value
