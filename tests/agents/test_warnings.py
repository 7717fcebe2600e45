import subprocess
import sys

import pytest


@pytest.mark.slow
def test_loading_the_built_in_executor_sets_no_warning_filter():
    program = (
        "import warnings, hyperchart._actions.agents.executors.builtin\n"
        "print([each for each in warnings.filters if each[2].__module__.startswith('pydantic_ai')])"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"
