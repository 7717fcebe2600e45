"""Hosts that live long keep users' code out of their own process."""

import psutil
from support.cli import eventually
from support.inspector import Served

CHART = """
    import os
    from pathlib import Path

    from pydantic import BaseModel

    import hyperchart as hc

    with Path(__file__).with_name("imported").open("a") as log:
        print(os.getpid(), file=log)

    class Verdict(BaseModel):
        note: str

    @hc.function
    def place() -> str:
        return os.getcwd()

    approve = hc.state(hc.user(prompt="Ship?", reply=Verdict), transitions={"SHIP": "where"})
    where = hc.state(place(), transitions={"DONE": "done"})
    states = {"approve": approve, "where": where, "done": hc.final()}
    chart = hc.chart(id="c", initial="approve", states=states, output=hc.result(where))
"""


def test_the_inspector_shows_starts_and_answers_a_chart_without_importing_it(project):
    project.write("charts/c.py", CHART)
    with project.start("view", "--no-open") as process:
        served = Served(process.stdout.readline().strip())
        assert served.json("/api/chart?name=charts/c.py")["runnable"]
        served.json("/api/runs", body={"chart": "charts/c.py", "run_id": "r"})
        eventually(lambda: served.json("/api/runs/r")["gates"])
        answer = {"gate": "approve", "event": "SHIP"}
        assert served.request("/api/runs/r/respond", body=answer | {"output": {}}).code == "INVALID_ANSWER"
        served.json("/api/runs/r/respond", body=answer | {"output": {"note": "ok"}})
        assert eventually(lambda: served.json("/api/runs/r")["output"]) == str(project.root)
        eventually(lambda: not psutil.Process(process.pid).children())
        assert str(process.pid) not in project.read("charts/imported").split()

        project.write("charts/c.py", "import os; print('bye'); os._exit(7)")
        reply = served.request("/api/chart?name=charts/c.py")
        assert reply.code == "COMMAND_DIED" and b"status 7" in reply.body
        assert served.json("/api/runs/r")["status"] == "complete"
