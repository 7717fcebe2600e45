"""`examples/digest` over a folder, and again after thirteen edits to it: `digest.py [DOCUMENTS]`.

The first run fills the store, and each later run starts from a copy of that store. The model is the tests'
server on a loopback port, and its time is not counted. Exits 1 unless each later run makes 12 requests and
writes the right digest, and their median is under 5 s of processor time.
"""

import resource
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import digest
from support.agent_project import AgentProject
from support.model_server import ModelServer

TARGET_S = 5
ROUNDS = 5


def measure(project: AgentProject, label: str) -> tuple[int, float]:
    """The requests and the processor time of one run, whose digest must be right."""
    asked, before = len(project.server.requests), resource.getrusage(resource.RUSAGE_CHILDREN)
    with project.start("run", digest.CHART, "--json") as process:
        printed = process.communicate()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert process.returncode == 0, printed
    assert project.read("DIGEST.md") == digest.expected(project.root / "documents")
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    requests = len(project.server.requests) - asked
    print(f"{label}: {requests:,} requests, {seconds:.2f} s of processor time", flush=True)
    return requests, seconds


def main(size: int = 2_000) -> int:
    with tempfile.TemporaryDirectory() as scratch, ModelServer(digest.summarise) as server:
        project = AgentProject(Path(scratch), server)
        digest.fill(folder := project.root / "documents", size)
        measure(project, "from nothing")
        digest.edit(folder)
        filled = shutil.copytree(project.home, Path(scratch, "filled"))
        rounds = []
        for _ in range(ROUNDS):
            shutil.rmtree(project.home)
            shutil.copytree(filled, project.home)
            rounds.append(measure(project, "after the edits"))
    median = statistics.median(seconds for _, seconds in rounds)
    print(f"median: {median:.2f} s, against a target of {TARGET_S} s")
    return int(median >= TARGET_S or any(requests != digest.REQUESTS_AFTER_EDITS for requests, _ in rounds))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
