"""For tests that host runs in their own process."""

import asyncio
import functools
from contextlib import contextmanager

import pytest

import hyperchart as hc


def on_a_loop(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(asyncio.wait_for(test(*args, **kwargs), 120))

    return run


@contextmanager
def refused(code):
    with pytest.raises(hc.HyperchartError) as caught:
        yield caught
    assert caught.value.code == code, caught.value.message


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


async def story(run, after=0):
    """The type and path of each event, once the run has ended."""
    return [(event.type, event.path) async for event in run.events(after=after)]
