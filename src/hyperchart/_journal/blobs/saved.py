"""Files that were in the way of an artifact, and of which the run had no copy.

They lie in the home, but beside the run's own folder: deleting the run must not take a person's work with it.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from hyperchart._journal import disk


def save(root: Path, target: Path, name: Path, label: str) -> Path:
    """A plain file stays in place as well, for whoever reads it until it is replaced."""
    disk.make_folder(root)
    copy = Path(tempfile.mkdtemp(prefix=f"{label}-" if label else "", dir=root), name)
    disk.make_folder(copy.parent)
    if target.is_file():
        with target.open("rb") as source:
            disk.write_file(source, copy)
        shutil.copystat(target, copy)
    else:
        shutil.move(target, copy)
    return copy


def saved_under(root: Path, label: str) -> Iterator[tuple[str, str]]:
    """The path of each file that was saved under this label, and where it is now."""
    for folder in sorted(root.glob(f"{label}-*")):
        copy = folder
        # A folder holds one saved file. Whatever stood in that file's place is somewhere down this line.
        while copy.is_dir() and not copy.is_symlink() and len(inside := os.listdir(copy)) == 1:
            copy /= inside[0]
        whole = not copy.name.endswith(disk.SCRATCH)
        if whole and copy != folder and not (copy.is_dir() and not os.listdir(copy)):
            yield copy.relative_to(folder).as_posix(), str(copy)
