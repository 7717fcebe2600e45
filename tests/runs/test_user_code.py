"""Functions share the driver's process, and do to it what scripts do to their own."""

import sys

import pytest
from support.documents import chart, function, gate, ref, sh


def run_function(project, source):
    project.write("steps.py", source)
    states = {"f": function("f", "next"), "next": sh("true")}
    project.write("c.json", chart(states, output=ref("result('f')")))
    return project.json("run", "c.json")["output"]


def test_a_function_may_end_the_processes_that_it_forked(project):
    source = """
        import multiprocessing, time
        def f():
            forking = multiprocessing.get_context("fork")
            with forking.Pool(2) as pool:
                sizes = pool.map(abs, [-1, -2])
            child = forking.Process(target=time.sleep, args=[600], daemon=True)
            child.start()
            child.terminate()
            child.join()
            return [*sizes, child.exitcode]
        """
    assert run_function(project, source) == [1, 2, -15]


@pytest.mark.parametrize(
    "line",
    [
        "with sys.stdout as out: out.write('report')",
        "io.TextIOWrapper(sys.stdout.buffer, 'utf-8').write('report')",
        "sys.stdout = io.TextIOWrapper(sys.stdout.detach(), 'utf-8')",
    ],
)
def test_a_function_may_close_or_replace_its_stdout(project, line):
    assert run_function(project, f"import io, sys\ndef f():\n    {line}\n    return 1") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="it takes Linux's locks of an open file")
def test_a_function_that_reads_every_file_of_the_project_costs_the_journal_no_fact(project):
    project.write("steps.py", "import shutil\ndef copy(): shutil.copytree('.', '../copy')")
    states = {
        "copy": function("copy", "look"),
        "look": sh("hyperchart status last", "pay"),
        "pay": sh("echo paid >> log", "crash"),
        "crash": sh("[ -e crashed ] || { touch crashed; kill -9 $PPID; }"),
    }
    project.write("c.json", chart(states))
    project.run("run", "c.json", status=-9)
    project.run("resume", "last")
    assert project.read("log") == "paid\n"


def test_a_function_works_in_the_runs_folder_from_wherever_the_run_is_resumed(project):
    project.write("steps.py", "import os\ndef where(): return os.getcwd()")
    states = {"ask": gate(routes={"YES": "f"}), "f": function("where")}
    project.write("c.json", chart(states, output=ref("result('f')")))
    project.run("run", "c.json", status=3)
    resumed = project.json("resume", "last", "--answer", "ask=YES", cwd=project.root.parent)
    assert resumed["output"] == str(project.root)
