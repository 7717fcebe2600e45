"""Masking secrets in refusals. One may quote what a user's module raised as it was imported."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import structs

from hyperchart._actions.secrets import Secrets
from hyperchart._chart.source import Diagnostic
from hyperchart._errors import HyperchartError
from hyperchart._settings import Settings, load_settings


def secrets_here() -> Secrets:
    try:
        return Secrets(load_settings())
    except (HyperchartError, OSError):  # The refusal may be of the settings themselves.
        return Secrets(Settings(project=Path(), home=Path()))


def masked_diagnostics(diagnostics: Iterable[Diagnostic], secrets: Secrets) -> list[Diagnostic]:
    return [structs.replace(each, message=secrets.hide(each.message)) for each in diagnostics]
