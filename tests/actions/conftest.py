import pytest
from support.action_bench import Bench


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
