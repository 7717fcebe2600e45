"""A remote in an S3-compatible bucket. The endpoint, region and keys come from the usual AWS variables."""

import functools
import hashlib
import os
import random
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

from obstore.exceptions import BaseError
from obstore.store import S3Store

from hyperchart import _limits
from hyperchart._errors import HyperchartError
from hyperchart._journal import disk

_PART_BYTES = 5 * _limits.MIB
_MOST_PARTS = 10_000
"""S3's least size of a part, and its most parts in one upload."""
_BID = ".bid-"
_BID_ROUNDS = 8
_SILENCE_S = 60
_UPLOAD_S = 600
"""The client counts the sending of a part as silence, so a slow line needs longer."""
_ENDPOINT = re.compile(r"https?://(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:\d+)?(/[\w.~%/-]*)?", re.ASCII)
_FORMS = {
    "AWS_ENDPOINT_URL": _ENDPOINT,
    "AWS_ENDPOINT_URL_S3": _ENDPOINT,
    "AWS_ENDPOINT": _ENDPOINT,
    **dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), re.compile(r"[\w.-]*", re.ASCII)),
    **dict.fromkeys(
        ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"), re.compile("[ -~]*")
    ),
}
"""The client panics on a value that it cannot put in an address or a header."""


class S3BlobStore:
    def __init__(self, address: str) -> None:
        self._address = address.rstrip("/")
        if "@" in address or not urlsplit(address).netloc:
            raise HyperchartError(
                "INVALID_SETTINGS",
                "The address for blobs must read s3://BUCKET or s3://BUCKET/PREFIX. "
                "Keys belong in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
            )

    def put(self, key: str, source: Path) -> str:
        with source.open("rb") as file, self._bucket(_UPLOAD_S) as bucket:
            part = max(_PART_BYTES, source.stat().st_size // _MOST_PARTS + 1)
            return _version(bucket.put(key, file, chunk_size=part, max_concurrency=4)["e_tag"])

    def get(self, key: str, target: BinaryIO) -> bool:
        with self._bucket() as bucket:
            try:
                found = bucket.get(key)
            except FileNotFoundError:
                return False
            for chunk in found.stream(min_chunk_size=disk.CHUNK):
                target.write(chunk)
        return True

    def share(self, source: str, key: str) -> bool:
        with self._bucket(_UPLOAD_S) as bucket:
            try:
                bucket.copy(source, key)
            except (FileNotFoundError, BaseError):  # S3 copies nothing over 5 GB in place.
                return False
        return True

    def has(self, key: str) -> bool:
        with self._bucket() as bucket:
            try:
                bucket.head(key)
            except FileNotFoundError:
                return False
        return True

    def versions(self, folder: str) -> dict[str, str]:
        with self._bucket() as bucket:
            return {
                entry["path"].removeprefix(f"{folder}/"): _version(entry["e_tag"])
                for page in bucket.list(folder)
                for entry in page
            }

    def remove(self, key: str) -> None:
        with self._bucket() as bucket, suppress(FileNotFoundError):
            bucket.delete(key)

    def reserve(self, folder: str, name: str, content: bytes) -> bool:
        """Some services ignore conditional writes. So put a bid there, and win only if it is alone."""
        bid = f"{_BID}{hashlib.sha256(content).hexdigest()[:16]}"
        for _ in range(_BID_ROUNDS):
            with self._bucket() as bucket:
                bucket.put(f"{folder}/{bid}", b"")
                if not (others := self.versions(folder).keys() - {bid}):
                    bucket.put(f"{folder}/{name}", content)
            self.remove(f"{folder}/{bid}")
            if not others or not all(other.startswith(_BID) for other in others):
                return not others
            time.sleep(random.uniform(0, 0.3))
        return False

    def clear(self, folder: str, *, last: str) -> None:
        if keys := [f"{folder}/{name}" for name in self.versions(folder) if name != last]:
            with self._bucket() as bucket:
                bucket.delete(keys)
        self.remove(f"{folder}/{last}")

    @contextmanager
    def _bucket(self, silence_s: int = _SILENCE_S) -> Iterator[S3Store]:
        variables = frozenset(item for item in os.environ.items() if item[0][:4] == "AWS_")
        try:
            yield _client(self._address, variables, silence_s)
        except (BaseError, FileNotFoundError, ValueError) as error:
            cause = str(error).partition("\n\nDebug source")[0][:600]
            raise HyperchartError(
                "STORE_FAILED",
                f"Cannot use {self._address}: {cause}. Check that the bucket exists, and check "
                "AWS_ENDPOINT_URL, AWS_REGION and the AWS keys; then try again.",
            ) from None


def _version(e_tag: str | None) -> str:
    return (e_tag or "").strip('"')


@functools.lru_cache(maxsize=8)
def _client(address: str, variables: frozenset[tuple[str, str]], silence_s: int) -> S3Store:
    """All runs share a client for each timeout, and so its connections. It reads the variables by itself."""
    for name, value in sorted(variables):
        if (form := _FORMS.get(name)) and not form.fullmatch(value):
            advice = "write it as https://HOST or http://HOST:PORT, and " if form is _ENDPOINT else ""
            raise HyperchartError(
                "INVALID_SETTINGS",
                f"{name} is not valid: {advice}look for a stray space, or a line ending from Windows.",
            )
    plain = any("ENDPOINT" in name and value.startswith("http://") for name, value in variables)
    return S3Store.from_url(
        address,
        # By default a whole request has 30 s, which a large download outlasts.
        client_options={
            "allow_http": plain,
            "timeout": timedelta(hours=1),
            "read_timeout": timedelta(seconds=silence_s),
        },
        retry_config={"max_retries": 6},
    )
