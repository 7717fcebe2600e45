"""Room on Python's stack of frames, for work that makes many calls at every depth, as a large import does.

CPython grows that stack in chunks of 16 KiB, and many versions unmap a chunk as soon as it is empty
(python/cpython#142183). A call across the end of a chunk then costs two system calls and a page fault. To
import a model's client may take 20,000 such calls, or few, by how deep the import happens to begin.
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def with_room(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    return function(*args, **kwargs)


# A frame of just over 256 KiB gets a chunk of 512. The calls that it makes have the rest.
with_room.__code__ = with_room.__code__.replace(co_stacksize=1 << 15)
