"""A child's output: streamed to a file, and read back from its end, in constant memory."""

import asyncio
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO

from hyperchart._actions.secrets import Secrets, StreamMask

_BLOCK = 1024 * 1024
"""At least what a pipe can hold, so that one read empties it."""
_BLANK = b" \t\r\n\v\f"


class Capture:
    """A pipe whose content is added to a file, until the `with` block ends. The first output makes it.

    Handing the child the file itself would let `> /dev/stderr` truncate it, and would make a full disk
    look like the script's own failure.

    The file has secrets masked. A result must be what the child wrote, so offsets and `read` are of that.
    """

    def __init__(self, file: Path, secrets: Secrets) -> None:
        self.file = file
        self._secrets = secrets
        self.start = self.end = file.stat().st_size if os.access(file, os.F_OK) else 0
        """What this child wrote lies between these offsets; before that is an interrupted run's."""
        self._same = self._stored = self.end
        """Up to where the file is as the child wrote it, and where it ends."""
        self._original: IO[bytes] | None = None
        """What the child wrote from its first secret on. It has no name, so no crash leaves it behind."""
        self._loop = asyncio.get_running_loop()
        self._source, sink = os.pipe()
        self.sink = open(sink, "wb", buffering=0)  # noqa: SIM115 - the caller closes it once the child has it
        self.ended: asyncio.Future[OSError | None] = self._loop.create_future()
        """Done when every writer has closed the pipe, or with the error that stopped the copying."""
        os.set_blocking(self._source, False)
        self._loop.add_reader(self._source, self.drain)

    @cached_property
    def _mask(self) -> StreamMask:
        return self._secrets.stream()

    def __enter__(self) -> "Capture":
        return self

    def __exit__(self, *error: object) -> None:
        self.drain()
        self._finish(None)
        self.sink.close()
        if failure := self.ended.result():
            raise failure

    def drain(self) -> None:
        if self.ended.done():
            return
        try:
            if data := os.read(self._source, _BLOCK):
                self._store(*self._mask.feed(data))
                self.end += len(data)
            else:
                self._finish(None)
        except BlockingIOError:
            pass
        except OSError as error:
            self._finish(error)

    def _store(self, original: bytes, masked: bytes) -> None:
        if not self._stored:
            self.file.parent.mkdir(exist_ok=True)
        # Opened each time, since descriptors are what limits the number of scripts at once.
        with self.file.open("ab") as target:
            target.write(masked)
        self._stored += len(masked)
        if self._original is None and original != masked:
            self._original = tempfile.SpooledTemporaryFile(_BLOCK, dir=str(self.file.parent))  # noqa: SIM115
            weakref.finalize(self, self._original.close)
        if self._original is None:
            self._same = self._stored
        else:
            self._original.seek(0, os.SEEK_END)
            self._original.write(original)

    def _finish(self, error: OSError | None) -> None:
        if not self.ended.done():
            try:
                if self.end > self.start and self._mask.held:
                    self._store(*self._mask.feed(b"", last=True))
            except OSError as failure:
                error = error or failure
            self._loop.remove_reader(self._source)
            os.close(self._source)
            self.ended.set_result(error)

    def read(self, start: int, end: int) -> bytes:
        """Call it after the `with` block."""
        data = self._read_stored(start, min(end, self._same))
        if self._original is not None and end > self._same:
            data += _slice(self._original, max(start - self._same, 0), end - self._same)
        return data

    @contextmanager
    def mapped(self) -> Iterator[mmap.mmap]:
        """The bytes that `read` gives, for searching. There must be some."""
        whole = self._original is None
        with self.file.open("rb") if whole else tempfile.TemporaryFile(dir=self.file.parent) as source:
            if not whole:
                source.seek(self.start)
                source.writelines(self.read(at, at + _BLOCK) for at in range(self.start, self.end, _BLOCK))
                source.flush()
            with mmap.mmap(source.fileno(), 0, access=mmap.ACCESS_READ) as text:
                yield text

    def _read_stored(self, start: int, end: int) -> bytes:
        if end <= start:
            return b""
        with self.file.open("rb") as source:
            return _slice(source, start, end)

    def tail(self, size: int, *, masked: bool = True) -> str:
        end, read = (self._stored, self._read_stored) if masked else (self.end, self.read)
        start = max(self.start, end - size)
        data = read(start, end)
        if start > self.start:
            data = data.lstrip(bytes(range(0x80, 0xC0)))  # The rest of a character that was cut.
        return data.decode(errors="replace")

    def last_line(self, end: int) -> tuple[int, int]:
        """Where the last line that is not blank starts and ends, looking back from that offset."""
        while end > self.start:
            low = max(self.start, end - _BLOCK)
            end = low + len(self.read(low, end).rstrip(_BLANK))
            if end > low:
                break
        high = end
        while high > self.start:
            low = max(self.start, high - _BLOCK)
            if (found := self.read(low, high).rfind(b"\n")) >= 0:
                return low + found + 1, end
            high = low
        return self.start, end


def _slice(source: IO[bytes], start: int, end: int) -> bytes:
    source.seek(start)
    return source.read(max(end - start, 0))
