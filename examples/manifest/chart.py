"""Write SHA256SUMS for a folder tree. Needs no model or key.

Every folder is an item of a map. All items share one pool, so at most four files are read at once, and
one actor, so that only one of them writes to the manifest at a time.
"""

import hashlib
import os
from typing import Annotated

from pydantic import BaseModel, Field

import hyperchart as hc

MANIFEST = "SHA256SUMS"
Folder = Annotated[list[str], Field(min_length=1)]


class Tree(BaseModel):
    root: str = Field(".", description="The folder to list, relative to the working directory")


class Checksum(BaseModel):
    file: str
    sha256: str


@hc.function
def list_folders(root: str) -> list[Folder]:
    """The files of each folder that has any. Hidden ones are left out."""
    workdir = hc.context().workdir
    found: list[Folder] = []
    (workdir / MANIFEST).write_text("")
    for folder, folders, names in os.walk(workdir / root):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (os.path.join(folder, name) for name in sorted(names) if not name.startswith("."))
        files = [os.path.relpath(path, workdir) for path in paths if os.path.isfile(path)]
        if files := [file for file in files if file != MANIFEST]:
            found.append(files)
    return found


@hc.function
def hash_file(file: str) -> Checksum:
    with (hc.context().workdir / file).open("rb") as content:
        return Checksum(file=file, sha256=hashlib.file_digest(content, "sha256").hexdigest())


@hc.function
def add_to_manifest(checksums: list[Checksum]) -> None:
    """Safe to repeat after a crash: a line that is there already is not added again."""
    manifest = hc.context().workdir / MANIFEST
    lines = set(manifest.read_text(encoding="utf-8").splitlines())
    lines |= {f"{each.sha256}  {each.file}" for each in checksums}
    draft = manifest.with_name(f".{MANIFEST}")
    draft.write_text(
        "".join(f"{line}\n" for line in sorted(lines, key=lambda line: line[66:])), encoding="utf-8"
    )
    draft.replace(manifest)


@hc.protocol
class Hashing:
    HASH = hc.message(input=str, reply=Checksum)


@hc.protocol
class Recording:
    RECORD = hc.message(input=list[Checksum])


read = hc.state(hash_file(file=hc.message_input(Hashing.HASH)), transitions={"DONE": "answer"})
Hasher = hc.actor(
    protocol=Hashing,
    initial="idle",
    states={
        "idle": hc.receive(on={Hashing.HASH: "read"}),
        "read": read,
        "answer": hc.reply(output=hc.result(read), target="idle"),
    },
)
write = hc.state(
    add_to_manifest(checksums=hc.message_input(Recording.RECORD)), transitions={"DONE": "settle"}
)
Scribe = hc.actor(
    protocol=Recording,
    initial="idle",
    states={
        "idle": hc.receive(on={Recording.RECORD: "write"}),
        "write": write,
        "settle": hc.reply(target="idle"),
    },
)
hashers, scribe = hc.actor_pool(worker=Hasher, concurrency=4)(), Scribe()

scan = hc.state(list_folders(root=hc.arg(Tree).root), transitions={"DONE": "folders"})
hashed = hc.call_batch(to=hashers, event=Hashing.HASH, inputs=hc.item(hc.result(scan)), target="record")
record = hc.send(to=scribe, event=Recording.RECORD, input=hc.result(hashed), target="done")
folders = hc.map(
    over=hc.result(scan),
    initial="hash",
    states={"hash": hashed, "record": record, "done": hc.final()},
    on_done="done",
)
chart = hc.chart(
    id="manifest",
    args=Tree,
    output=MANIFEST,
    actors={"hashers": hashers, "scribe": scribe},
    initial="scan",
    states={"scan": scan, "folders": folders, "done": hc.final()},
)
