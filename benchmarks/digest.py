"""`examples/digest` over a folder, and again after thirteen edits to it: `digest.py [DOCUMENTS]`.

The model is the tests' server on a loopback port, and its time is not counted. Exits 1 unless the second run
makes 12 requests, writes the right digest and takes under 5 s of processor time.
"""

import resource
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import digest
from support.agent_project import AgentProject
from support.model_server import ModelServer

TARGET_S = 5


def measure(project: AgentProject, label: str) -> tuple[int, float]:
    """The requests and the processor time of one run."""
    asked, before = len(project.server.requests), resource.getrusage(resource.RUSAGE_CHILDREN)
    with project.start("run", digest.CHART, "--json") as process:
        assert process.communicate() and process.returncode == 0
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    requests = len(project.server.requests) - asked
    print(f"{label}: {requests:,} requests, {seconds:.2f} s of processor time")
    return requests, seconds


def main(size: int = 2_000) -> int:
    with tempfile.TemporaryDirectory() as scratch, ModelServer(digest.summarise) as server:
        project = AgentProject(Path(scratch), server)
        digest.fill(folder := project.root / "documents", size)
        measure(project, "from nothing")
        digest.edit(folder)
        requests, seconds = measure(project, "after the edits")
        is_right = project.read("DIGEST.md") == digest.expected(folder)
    return int(not (is_right and requests == digest.REQUESTS_AFTER_EDITS and seconds < TARGET_S))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
