"""Phrases that messages about a document share."""

from collections.abc import Collection

from hyperchart._values import Json, clip, to_text

_SHOWN = 60


def quote(text: str) -> str:
    """The author's text in quotes, cut short, and with control characters escaped."""
    return repr(clip(text, _SHOWN))


def printable(message: str) -> str:
    """A library's message, which may repeat the author's text, cut short and safe to show."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in message[:300])


def describe(value: Json) -> str:
    """What was found where something else was wanted."""
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list):
        return "a list"
    return quote(value) if isinstance(value, str) else to_text(value)[:_SHOWN]


def nearest(word: str, choices: Collection[str]) -> str | None:
    """The choice that `word` is probably a misspelling of, or is in another case style."""
    from difflib import get_close_matches

    folded = {_fold(choice): choice for choice in choices}
    close = get_close_matches(_fold(word[:_SHOWN]), folded, n=1, cutoff=0.75)
    return folded[close[0]] if close else None


def suggest(word: str, choices: Collection[str]) -> str:
    """A fix for a word that is none of the choices."""
    meant = nearest(word, choices)
    return f"did you mean '{meant}'?" if meant else f"use one of: {', '.join(choices)}"


def _fold(word: str) -> str:
    return word.lower().replace("_", "").replace("-", "")
