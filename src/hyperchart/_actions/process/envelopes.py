"""The envelope: the JSON object by which a script names its event and gives its output."""

import asyncio
import json
import mmap
import re
from collections.abc import Container

import msgspec
from msgspec import UNSET, UnsetType

from hyperchart import _limits
from hyperchart._actions import results
from hyperchart._actions.faults import ActionFault
from hyperchart._actions.process import json_spans
from hyperchart._actions.process.capture import Capture
from hyperchart._actions.process.json_spans import BLANKS, STRING, TERMINAL_CODE
from hyperchart._chart.model import FAILED
from hyperchart._machine.effects import Work
from hyperchart._values import Json

_KEYS = {"type", "output"}
_LARGEST = 3 * _limits.REPLY_BYTES
"""Escapes and spaces can make an envelope several times longer than the reply as it is stored."""
_TAIL_BYTES = 4096
_BLOCK = 1024 * 1024

_BLANKS = re.compile(BLANKS)
_CODES_OUTSIDE_STRINGS = re.compile(rb"(%b)|%b" % (STRING, TERMINAL_CODE))
_MARGIN = re.compile(rb"(?:[ \t]|\xef\xbb\xbf|%b)*+" % TERMINAL_CODE)
_LINE_END = re.compile(rb"(?:[ \t]|%b)*+[\r\n]" % TERMINAL_CODE)
_FAILED_OPENING = re.compile(BLANKS.join([rb"\{", rb"""["']type["']""", b":", rb"""["']FAILED["']"""]))

Envelope = dict[str, Json]


async def find(stdout: Capture, printed: int, work: Work, events: Container[str] | None) -> Envelope | None:
    """The envelope with which the output ends, or else the last one before that if it is `FAILED`.

    `printed` is where the output ended when the script did; a leftover process cannot print over that.
    An object with keys of its own is an envelope only if its `type` is one of `events`, where given.
    """
    if stdout.end == stdout.start:
        return None
    return await asyncio.to_thread(_find, stdout, printed, work, events)


def output_of(envelope: Envelope) -> Json | UnsetType:
    """A failure may give its reason under any key."""
    others = {key: value for key, value in envelope.items() if key != "type"}
    return envelope.get("output", others if envelope["type"] == FAILED else UNSET)


def _find(stdout: Capture, printed: int, work: Work, events: Container[str] | None) -> Envelope | None:
    with stdout.mapped() as text:
        output = _Output(stdout, text, work, events)
        for end in dict.fromkeys((printed, stdout.end)):
            if envelope := output.ending(end):
                return envelope
        return output.earlier_failure()


class _Output:
    def __init__(self, stdout: Capture, text: mmap.mmap, work: Work, events: Container[str] | None) -> None:
        self.stdout, self.text, self.work, self.events = stdout, text, work, events

    def ending(self, end: int) -> Envelope | None:
        line, end = self.stdout.last_line(end)
        tail = self.text[max(self.stdout.start, end - _TAIL_BYTES) : end]
        if not re.sub(TERMINAL_CODE, b"", tail).rstrip().endswith(b"}"):
            return None
        # Most envelopes are one line, and then what came before need not be read.
        for start in dict.fromkeys((line, self.stdout.start)):
            for first, last in json_spans.objects(self.text, start, end):
                if last is not None and _BLANKS.fullmatch(self.text, last, end):
                    return self.envelope(first, last)
        return None

    def earlier_failure(self) -> Envelope | None:
        """A trap or a library may print after the script has reported, which does not undo a failure."""
        start, end, word = self.stdout.start, self.stdout.end, FAILED.encode()
        if not any(word in self.stdout.read(at, at + _BLOCK + len(word)) for at in range(start, end, _BLOCK)):
            return None
        # As a shell script prints it, when it puts a message with quotes or newlines into the envelope.
        said = self.stdout.tail(_TAIL_BYTES).strip()
        malformed = {
            "type": FAILED,
            "output": f"the script reported FAILED, though not as valid JSON: {said}",
        }
        failure = None
        for first, last in json_spans.objects(self.text, start, end):
            envelope = None
            if last is not None and self.text.find(b'"type"' if failure else word, first, last) >= 0:
                envelope = self.envelope(first, last)
            if envelope is None:
                if _FAILED_OPENING.match(self.text, first) and self.starts_line(first):
                    failure = malformed
            elif self.starts_line(first) or (
                envelope.keys() <= _KEYS and _LINE_END.match(self.text, last or 0)
            ):
                failure = envelope if envelope["type"] == FAILED else None
        return failure

    def starts_line(self, at: int) -> bool:
        before = self.text[max(self.stdout.start, at - 256) : at]
        return bool(_MARGIN.fullmatch(before, max(before.rfind(b"\n"), before.rfind(b"\r")) + 1))

    def envelope(self, first: int, last: int) -> Envelope | None:
        if last - first > _LARGEST:
            if self.is_bulk_data(first, last):
                return None
            raise results.too_large(self.work, last - first)
        data = self.text[first:last]
        if b"\x1b" in data:
            data = _CODES_OUTSIDE_STRINGS.sub(rb"\1", data)
        try:
            found: Envelope = json.loads(data.decode(errors="replace"), strict=False)
        except json.JSONDecodeError:
            return None
        except (ValueError, RecursionError) as error:
            raise ActionFault("INVALID_REPLY", f"the envelope cannot be read: {error}") from None
        return found if self.is_envelope(found) else None

    def is_bulk_data(self, first: int, last: int) -> bool:
        """Whether an object that is too large to load is sure to be no envelope."""
        try:
            fields = msgspec.json.decode(memoryview(self.text)[first:last], type=dict[str, msgspec.Raw])
            kind = msgspec.json.decode(fields["type"]) if "type" in fields else None
        except (ValueError, RecursionError, msgspec.DecodeError):
            return False
        return not self.is_envelope(dict.fromkeys(fields) | {"type": kind})

    def is_envelope(self, found: Envelope) -> bool:
        kind = found.get("type")
        return isinstance(kind, str) and (
            self.events is None or kind in self.events or kind == FAILED or found.keys() <= _KEYS
        )
