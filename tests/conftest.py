"""What all tests share: their seeds, their order, and a process that stays as it was."""

import os
import signal
import sys

import pytest

from hyperchart._usercode import files


def pytest_addoption(parser):
    parser.addoption(
        "--batches",
        type=int,
        default=1,
        metavar="N",
        help="run the long version of each test marked `seeds` N times, each time with the next seeds",
    )


def pytest_generate_tests(metafunc):
    """`seeds(quick=3, long=20)` gives 3 seeds to the default set, and the next 20 to the slow set.

    A test that takes `seeds` gets each batch as a range. One that takes `seed` runs once for each.
    """
    if not (mark := metafunc.definition.get_closest_marker("seeds")):
        return
    quick, long = mark.kwargs["quick"], mark.kwargs["long"]
    batches = [("quick", range(quick), [])]
    for number in range(metafunc.config.getoption("batches")):
        first = quick + number * long
        batches.append((f"long{number + 1}", range(first, first + long), [pytest.mark.slow]))
    if "seed" in metafunc.fixturenames:
        cases = [pytest.param(seed, marks=marks) for _, seeds, marks in batches for seed in seeds]
        metafunc.parametrize("seed", cases)
    else:
        metafunc.parametrize(
            "seeds", [pytest.param(seeds, marks=marks, id=id) for id, seeds, marks in batches]
        )


def pytest_collection_modifyitems(items):
    """The tests that ask for the most time go first, so that no worker is left alone with one at the end."""

    def seconds(item):
        mark = item.get_closest_marker("timeout")
        return mark.args[0] if mark and item.get_closest_marker("slow") else 0

    items.sort(key=seconds, reverse=True)


@pytest.fixture(scope="session", autouse=True)
def children_heed_signals():
    """Tests started in the background or under `nohup` ignore these, and so would their children.

    A handler that does nothing is not inherited. A `preexec_fn` would copy this large process for each child.
    """
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(autouse=True)
def forget_loaded_charts(request):
    """Loading a chart looks at the folders and files of all earlier ones, so each test would be slower."""
    yield
    if scratch := request.node.funcargs.get("tmp_path"):
        inside = os.path.join(scratch, "")
        sys.path[:] = [entry for entry in sys.path if not os.path.join(entry, "").startswith(inside)]
        with files.lock:
            for path, file in list(files._by_path.items()):
                if str(path).startswith(inside):
                    files._forget(file)
