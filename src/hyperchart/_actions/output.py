"""A child's output: streamed to a file, and read back from its end, in constant memory."""

import asyncio
import os
from pathlib import Path
from typing import BinaryIO

_BLOCK = 1024 * 1024
"""At least what a pipe can hold, so that one read empties it."""
_BLANK = b" \t\r\n\v\f"


class Capture:
    """A pipe whose content is added to a file, until the `with` block ends.

    Handing the child the file itself would let `> /dev/stderr` truncate it, and would make a full disk
    look like the script's own failure.
    """

    def __init__(self, file: Path) -> None:
        self.file = file
        with file.open("ab") as earlier:
            self.start = self.end = earlier.tell()
            """What this child wrote lies between these offsets; before that is an interrupted run's."""
        self._loop = asyncio.get_running_loop()
        self._source, sink = os.pipe()
        self.sink = open(sink, "wb", buffering=0)  # noqa: SIM115 - the caller closes it once the child has it
        self.ended: asyncio.Future[OSError | None] = self._loop.create_future()
        """Done when every writer has closed the pipe, or with the error that stopped the copying."""
        os.set_blocking(self._source, False)
        self._loop.add_reader(self._source, self.drain)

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
                # Opened each time, since descriptors are what limits the number of scripts at once.
                with self.file.open("ab") as target:
                    target.write(data)
                self.end += len(data)
            else:
                self._finish(None)
        except BlockingIOError:
            pass
        except OSError as error:
            self._finish(error)

    def _finish(self, error: OSError | None) -> None:
        if not self.ended.done():
            self._loop.remove_reader(self._source)
            os.close(self._source)
            self.ended.set_result(error)

    def read(self, start: int, end: int) -> bytes:
        with self.file.open("rb") as source:
            return _slice(source, start, end)

    def tail(self, size: int) -> str:
        start = max(self.start, self.end - size)
        data = self.read(start, self.end)
        if start > self.start:
            data = data.lstrip(bytes(range(0x80, 0xC0)))  # The rest of a character that was cut.
        return data.decode(errors="replace")

    def last_line(self, end: int) -> tuple[int, int]:
        """Where the last line that is not blank starts and ends, looking back from that offset."""
        with self.file.open("rb") as source:
            while end > self.start:
                low = max(self.start, end - _BLOCK)
                end = low + len(_slice(source, low, end).rstrip(_BLANK))
                if end > low:
                    break
            high = end
            while high > self.start:
                low = max(self.start, high - _BLOCK)
                if (found := _slice(source, low, high).rfind(b"\n")) >= 0:
                    return low + found + 1, end
                high = low
        return self.start, end


def _slice(source: BinaryIO, start: int, end: int) -> bytes:
    source.seek(start)
    return source.read(end - start)
