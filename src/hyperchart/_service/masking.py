"""Masking secrets in what a host shows. A refusal may quote what a user's module raised on import."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import structs

from hyperchart._actions.secrets import Secrets, for_page
from hyperchart._chart.source import ChartError, Diagnostic
from hyperchart._errors import HyperchartError
from hyperchart._settings import Settings, load_settings

__all__ = ["for_page", "masked_diagnostics", "masked_error"]


def masked_error(error: HyperchartError | OSError, settings: Settings | None = None) -> HyperchartError:
    """Call it in the process that raised the error: a chart may have loaded secrets into its environment."""
    if isinstance(error, OSError):
        error = HyperchartError("SYSTEM_ERROR", str(error))
    if isinstance(error, ChartError):
        return ChartError(masked_diagnostics(error.diagnostics, settings))
    return HyperchartError(error.code, _secrets(settings).hide(error.message))


def masked_diagnostics(diagnostics: Iterable[Diagnostic], settings: Settings | None) -> list[Diagnostic]:
    secrets = _secrets(settings)
    return [structs.replace(each, message=secrets.hide(each.message)) for each in diagnostics]


def _secrets(settings: Settings | None) -> Secrets:
    try:
        return Secrets(settings or load_settings())
    except (HyperchartError, OSError):  # The refusal may be of the settings themselves.
        return Secrets(Settings(project=Path(), home=Path()))
