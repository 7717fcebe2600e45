"""Parsing with libyaml, which is many times faster than `yaml_syntax`, but has the syntax of YAML 1.1.

Nearly every file is written in what the two versions share. The rest is left to `yaml_syntax`.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from hyperchart import _limits
from hyperchart._loading import located

_READ_DIFFERENTLY = re.compile(r"[&*!](?<![^\s,:\[{].)[\w!-]++(?:[?%@`]|\s*+:)|[\x85\u2028\u2029\ufeff]")
"""Signs that libyaml takes for syntax after an anchor or tag, and characters with other rules there."""
_ONLY_IN_1_2 = re.compile(r"\\u(?=[dD])|(?<=[\s,\[{])(?::(?=[\w:])|[&*][\w./-]++)")
"""Escapes of surrogates, text that starts with a colon, and anchors, whose names may have a dot."""


class Unsupported(Exception):
    """The text is not YAML, or needs more of version 1.2 than libyaml has."""


def parse(text: str) -> Iterator[Any]:
    if _READ_DIFFERENTLY.search(text):
        raise Unsupported
    yield from _events(text)


def _events(text: str) -> Iterator[Any]:
    try:
        from yaml import CBaseLoader, YAMLError
    except ImportError:  # Where PyYAML has no wheel, it may have been built without libyaml.
        raise Unsupported from None
    try:
        yield from iter(CBaseLoader(text).get_event, None)
    except (YAMLError, UnicodeError):
        raise Unsupported from None


def check_count(text: str, file: Path | str) -> None:
    """Refuse too many values before any is built, and before the slow parser can spend minutes on them."""
    if sum(map(text.count, ",-:?[{")) <= _limits.DOCUMENT_VALUES:  # Each value needs one of these.
        return
    # An entry of a mapping is two nodes, and an item of a list one, so the count is of halves.
    halves = weight = 0
    outer: list[int] = []
    with suppress(Unsupported):
        for event in _events(_ONLY_IN_1_2.sub(_same_structure, text)):
            if (kind := type(event).__name__) in ("ScalarEvent", "AliasEvent"):
                halves += weight
            elif kind in ("MappingStartEvent", "SequenceStartEvent"):
                if len(outer) >= _limits.VALUE_DEPTH:
                    raise located.too_deep(file, event.start_mark.line + 1)
                halves += weight
                outer.append(weight)
                weight = 1 if kind == "MappingStartEvent" else 2
            elif kind in ("MappingEndEvent", "SequenceEndEvent"):
                weight = outer.pop()
            if halves > 2 * _limits.DOCUMENT_VALUES:
                raise located.too_large(file, event.start_mark.line + 1)


def _same_structure(match: re.Match[str]) -> str:
    return {"\\": r"\n", ":": "x", "&": "&x", "*": "*x"}[match[0][0]]
