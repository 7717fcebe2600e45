"""What a model hands back must not carry a placeholder into a file or a result."""

from contextlib import suppress
from pathlib import Path

from hyperchart import _limits
from hyperchart._actions.secrets import LABEL, MASK, Secrets
from hyperchart._values import Json, map_text

_STANDS_IN = "stands for a secret that is hidden from you"


class Refused(Exception):
    """Its text is for the model."""


def restored(arguments: Json, file: Path | None, secrets: Secrets) -> Json:
    """The arguments of a call that changes this file or, with None, that may do anything.

    A secret goes back into a file that holds it already, so that editing around it works. It is put nowhere
    else, since a new file may become an artifact or a commit.
    """
    if not _labels_in(arguments) and (file is None or MASK not in str(arguments)):
        return arguments
    content = _content(file)

    def text_of(label: str) -> str:
        if label in content:
            return label
        if (secret := secrets.text_of(label)) and secret in content:
            return secret
        raise Refused(
            f"Refused: {label} {_STANDS_IN}, and would be written in its place. "
            "Leave the secret where it is and change only the text around it, or refer to its variable."
        )

    # Transcripts, errors and old conversations have the plain mask, which does not say what it hides.
    if MASK in str(arguments) and MASK not in content:
        rest = str(map_text(arguments, secrets.label))
        lost = {*_labels_in(secrets.label(content))} - {*LABEL.findall(rest)}
        if lost and "content" in arguments:
            raise Refused(f"Refused: {MASK} would replace a secret in this file. Read the file again.")
    return map_text(arguments, lambda text: LABEL.sub(lambda match: text_of(match[0]), text))


def fault_in_result(result: Json, secrets: Secrets) -> str | None:
    """Why this result cannot be journaled. Masking it would hand later steps other data than was meant."""
    if labels := _labels_in(result):
        return f"the result holds {labels[0]}, which {_STANDS_IN}; leave it out, or name its variable"
    if labels := _labels_in(secrets.label(result)):
        return f"the result holds a secret ({labels[0]}); leave it out, or name its variable"
    return None


def _labels_in(value: Json) -> list[str]:
    return LABEL.findall(str(value))


def _content(file: Path | None) -> str:
    with suppress(OSError):
        if file and file.is_file() and file.stat().st_size <= _limits.DOCUMENT_BYTES:
            return file.read_bytes().decode(errors="replace")
    return ""
