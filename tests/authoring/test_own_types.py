import json

from support.cli import Project


def test_a_run_stores_no_name_of_a_private_module_for_the_types_that_hyperchart_gives(tmp_path):
    project = Project(tmp_path)
    project.write(
        "chart.py",
        """
        import hyperchart as hc

        said = '{"type": "DONE", "output": [{"code": "A", "message": "b"}]}'
        echo = hc.state(hc.script("echo", [said], reply=list[hc.Failure]), transitions={"DONE": "done"})
        states = {"echo": echo, "done": hc.final()}
        chart = hc.chart(id="c", initial="echo", states=states, output=hc.result(echo))
        """,
    )
    assert project.json("run", "chart.py")["output"] == [{"code": "A", "message": "b"}]
    stored = json.dumps(project.facts()[0])
    assert '"module": "hyperchart"' in stored and "hyperchart._" not in stored
