"""The cache on a cluster: whichever worker has the job looks it up."""

import pytest
from support.agent_clients import set_up
from support.cluster import chain
from support.model_server import ModelServer, finish, write


@pytest.mark.slow
def test_a_later_run_takes_the_answers_that_other_workers_gave(cluster, tmp_path):
    agent = {"kind": "agent", "name": "scribe", "task": "Copy it.", "model": "openai-chat:one"}
    agent |= {"reads": ["brief.txt"], "artifacts": {"copy": "copy.txt"}}
    function = {"kind": "function", "module": "./work.py", "name": "work"}
    guard = {"kind": "script", "command": "true", "reads": ["rules.txt"]}
    with ModelServer(lambda request: finish("DONE") if request.turn else write("copy.txt", "x")) as server:
        _, settings = set_up("builtin", tmp_path / "user", server)
        cluster.variables |= server.env
        cluster.env |= server.env
        cluster.write("hyperchart.toml", f'{settings}\n[prices."openai-chat:one"]\ninput = 1\noutput = 10\n')
        cluster.write("agents/scribe.md", "You copy files.")
        cluster.write("work.py", "def work():\n    return 1\n")
        cluster.write("brief.txt", "one")
        steps = (
            {"action": agent, "queue": "far"},
            {"action": function},
            {"action": function, "validate": guard},
        )
        cluster.write("c.json", chain(*({**step, "hermetic": True, "cache": True} for step in steps)))
        cluster.worker("home", ready=False)
        cluster.worker("far", "--queue", "far", ready=False)
        runs = []
        for rules in ("one", "three"):
            cluster.write("rules.txt", rules)
            runs.append(cluster.json("run", "c.json", *cluster.there))
            (cluster.root / "copy.txt").unlink()
    assert runs[1]["cache"] == {"hits": 2, "saved_usd": runs[0]["usage"]["cost_usd"]}
    assert len(server.requests) == 2
