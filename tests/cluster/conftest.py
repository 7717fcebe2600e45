import pytest
from support.cluster import Cluster


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as cluster:
        yield cluster
        for run in cluster.store.records():  # Shown if the test has failed.
            print(run, *cluster.journal(run=run.id)[-5:], sep="\n")
        print(*cluster.jobs(), sep="\n")
