"""The settings and stores that every operation works on."""

import getpass
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Self

from hyperchart._journal import RunFiles, open_files, open_store
from hyperchart._journal.base import now as now
from hyperchart._journal.cache import Cache
from hyperchart._journal.path_locks import PathLocks
from hyperchart._settings import Settings, load_settings


class Engine:
    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or load_settings()
        self.store = open_store(self.settings)

    def files(self, run_id: str) -> RunFiles:
        return open_files(self.settings, run_id)

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.store)

    @cached_property
    def locks(self) -> PathLocks:
        return self.store.path_locks("" if self.settings.shared_workdir else this_host())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()


def this_host() -> str:
    return os.uname().nodename


def this_user() -> str:
    with suppress(OSError, KeyError):
        return f"{getpass.getuser()}@{this_host()}"
    return f"uid {os.getuid()}@{this_host()}"


def absolute(folder: str | os.PathLike[str] | None) -> Path:
    return Path(folder or Path.cwd()).resolve()
