"""Masking a run's records as they leave in an archive.

Most were masked when they were stored. But a steering message has to reach its agent whole, the settings may
name a secret only later, and release 0.1.0 masked only what agents did. Data stays as it is.
"""

import json
import shutil
from typing import BinaryIO

from msgspec import structs

from hyperchart._actions.secrets import Secrets
from hyperchart._journal import disk
from hyperchart._machine import facts
from hyperchart._values import encode


class ExportMask:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets

    def fact(self, fact: facts.Fact) -> facts.Fact:
        hide = self._secrets.hide
        match fact:
            case facts.Steered():  # An agent may yet get it, and must not write the placeholder down.
                return structs.replace(fact, message=self._secrets.label(fact.message))
            case facts.Failed() | facts.RetryScheduled() | facts.Stopped():
                return structs.replace(fact, message=hide(fact.message))
            case facts.Validated():
                return structs.replace(fact, reason=hide(fact.reason))
            case facts.RunEnded(error=facts.Fault() as error):
                return structs.replace(fact, error=structs.replace(error, message=hide(error.message)))
        return fact

    def copy(self, name: str, source: BinaryIO, target: BinaryIO) -> None:
        """Copy a file of an invocation's folder."""
        if name.endswith(("stdout", "stderr")):
            mask = self._secrets.stream()
            while chunk := source.read(disk.CHUNK):
                target.write(mask.feed(chunk)[1])
            target.write(mask.feed(b"", last=True)[1])
        elif name.endswith(".jsonl"):
            target.writelines(map(self._line, source))
        else:
            shutil.copyfileobj(source, target)

    def _line(self, line: bytes) -> bytes:
        try:
            entry = json.loads(line)
        except (ValueError, RecursionError):  # A crash tore it.
            return self._secrets.stream().feed(line, last=True)[1]
        if isinstance(entry, dict) and entry.get("type") == "finish":
            return line  # Recovery takes the action's result from it.
        labelled = self._secrets.label(entry)
        return line if labelled == entry else encode(labelled) + b"\n"
