"""A place outside the home where files are kept for every machine: a folder, or a bucket."""

import shutil
from pathlib import Path
from typing import BinaryIO, Protocol

from hyperchart._journal import disk


class BlobStore(Protocol):
    """Keys are relative paths. A *version* is text that changes when a key's content does."""

    def put(self, key: str, source: Path) -> str:
        """Store a file whole and durably, and give its version."""

    def get(self, key: str, target: BinaryIO) -> bool:
        """Stream the content out; False if there is none."""

    def share(self, source: str, key: str) -> bool:
        """Give content that never changes a second key, in place; False if that cannot be done."""

    def has(self, key: str) -> bool: ...

    def versions(self, folder: str) -> dict[str, str]:
        """Everything below a folder, by relative name."""

    def remove(self, key: str) -> None: ...

    def reserve(self, folder: str, name: str, content: bytes) -> bool:
        """Begin a folder with this file; False if it holds anything. Of two that try at once, one wins."""

    def clear(self, folder: str, *, last: str) -> None:
        """Remove a folder. If that is cut short, the file `last` is left."""


class FolderBlobStore:
    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, key: str, source: Path) -> str:
        with source.open("rb") as file:
            disk.write_file(file, self._root / key)
        disk.make_private(self._root.joinpath(*key.split("/")[:2]))  # The run's folder may be an older one.
        return disk.version((self._root / key).stat())

    def get(self, key: str, target: BinaryIO) -> bool:
        try:
            file = (self._root / key).open("rb")
        except FileNotFoundError:
            return False
        with file:
            shutil.copyfileobj(file, target)
        return True

    def share(self, source: str, key: str) -> bool:
        if found := self.has(source):
            disk.share_file(self._root / source, self._root / key)
        return found

    def has(self, key: str) -> bool:
        return (self._root / key).is_file()

    def versions(self, folder: str) -> dict[str, str]:
        return {name: disk.version(status) for name, status in disk.walk(self._root / folder)}

    def remove(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)

    def reserve(self, folder: str, name: str, content: bytes) -> bool:
        place = self._root / folder
        try:
            disk.make_folder(place)
            if any(place.iterdir()):
                return False
            disk.make_private(place)
            with (place / name).open("xb") as file:
                file.write(content)
        except FileExistsError:
            return False
        return True

    def clear(self, folder: str, *, last: str) -> None:
        disk.remove_folder(self._root / folder, last=last)
