import asyncio
import os
import pty
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest
from support.action_bench import appears, is_locked, shell

from hyperchart._actions.process import group_locks, groups, watchers
from hyperchart._machine.effects import ActionResult

STUBBORN = (
    f'{sys.executable} -Sc "import fcntl, signal, time; signal.signal(15, signal.SIG_IGN); '
    "f = open('held', 'w'); fcntl.flock(f, fcntl.LOCK_EX); open('ready', 'w'); time.sleep(600)\" &"
)
"""A child that ignores SIGTERM, and holds a lock and stdout."""
TRY_LOCK = f"{sys.executable} -Sc \"import fcntl; fcntl.flock(open('held'), fcntl.LOCK_EX | fcntl.LOCK_NB)\""


def driver(tmp_path, body):
    """The command line of a process that runs actions on the same bench."""
    head = f"""
        import asyncio, os, pathlib, resource, sys, time
        sys.path.insert(0, {str(Path(__file__).parents[1])!r})
        from support.action_bench import *
        bench = Bench(pathlib.Path({str(tmp_path)!r}))
    """
    return [sys.executable, "-c", textwrap.dedent(head) + textwrap.dedent(body)]


@pytest.fixture
def short_grace(monkeypatch):
    monkeypatch.setattr("hyperchart._limits.GRACE_S", 0.1)


def cancel_when_ready(bench, script, times=1):
    async def scenario():
        task = bench.start(bench.work(shell(script)))
        await appears(bench.workdir / "ready")
        for _ in range(times):
            task.cancel()
            await asyncio.sleep(0.01)
        await asyncio.wait([task])
        assert task.cancelled()

    asyncio.run(scenario())


@pytest.mark.parametrize("times", [1, 2])
def test_the_whole_group_is_gone_once_a_cancelled_script_has_ended(bench, short_grace, times):
    cancel_when_ready(bench, f"{STUBBORN} wait", times)
    assert not is_locked(bench.workdir / "held")


@pytest.mark.skipif(sys.platform != "linux", reason="only /proc shows a group's other members")
@pytest.mark.parametrize("young_s", [0, 600])
def test_a_grandchild_has_time_to_clean_up(bench, monkeypatch, young_s):
    monkeypatch.setattr(groups, "_YOUNG_S", young_s)
    inner = "trap 'sleep 0.1; touch cleaned; exit' TERM; touch ready; while :; do sleep 0.01; done"
    cancel_when_ready(bench, f'sh -c "{inner}"; true')
    assert (bench.workdir / "cleaned").exists()


def test_a_background_process_neither_hangs_the_script_nor_outlives_it(bench, short_grace):
    script = f'{STUBBORN} until [ -e ready ]; do sleep 0.01; done; echo \'{{"type":"B"}}\''
    assert bench.perform(shell(script), "AB") == ActionResult("B")
    assert not is_locked(bench.workdir / "held")


def in_turn(bench, *scripts):
    """Run them on one loop, and give what each printed."""

    async def scenario():
        actions = (shell(script, exit_events={"0": "DONE"}) for script in scripts)
        results = [await bench.start(bench.work(each, invocation=n)) for n, each in enumerate(actions, 2)]
        return [result.output["stdout"].strip() for result in results]

    return asyncio.run(scenario())


@pytest.mark.skipif(not os.path.exists("/proc/sys/kernel/ns_last_pid"), reason="only Linux can tell")
def test_only_a_group_that_a_script_left_empty_serves_again(bench, short_grace, monkeypatch):
    monkeypatch.setattr(groups, "_YOUNG_S", 600)
    monkeypatch.setattr(watchers, "_IDLE_S", 600)
    group = "cut -d' ' -f5 /proc/$$/stat"
    asleep = f"until grep -q ') S ' /proc/$({group})/stat; do :; done; {group}"
    leaves = f"{group}; {STUBBORN} until [ -e ready ]; do sleep 0.01; done"
    stops_watcher = f"{TRY_LOCK} && {asleep} && kill -STOP $({group})"
    first, second, third, fourth = in_turn(bench, asleep, leaves, stops_watcher, group)
    assert first == second and len({second, third, fourth}) == 3
    assert not any(psutil.pid_exists(int(pid)) for pid in (first, third, fourth))


def test_a_process_that_keeps_changing_its_id_does_not_outlive_the_script(bench, short_grace):
    (bench.workdir / "hop.py").write_text(
        "import fcntl, os\nf = open('held', 'w')\nfcntl.flock(f, fcntl.LOCK_EX)\n"
        "for _ in range(5000):\n    if os.fork():\n        os._exit(0)\n"
    )
    assert (
        in_turn(bench, f"{sys.executable} -S hop.py >/dev/null 2>&1", f"{TRY_LOCK} && echo free")[1] == "free"
    )


def test_a_script_that_prints_nothing_leaves_no_folder(bench):
    assert in_turn(bench, "true", "echo said") == ["", "said"]
    assert not bench.files.fetch(2).exists()
    assert [file.name for file in bench.files.fetch(3).iterdir()] == ["stdout"]


@pytest.mark.parametrize("has_ranges", [True, False])
def test_locks_in_one_file_keep_out_only_the_same_number(tmp_path, monkeypatch, has_ranges):
    if not has_ranges:
        monkeypatch.setattr("hyperchart._range_locks.are_available", lambda: False)
    first, same, other = (group_locks.GroupLock(tmp_path / "all.lock", number) for number in (2, 2, 3))
    assert (first.take(), same.take(), other.take()) == (True, False, True)
    other.close()
    assert not same.take()
    first.close()
    assert same.take()
    same.close()


@pytest.mark.parametrize("disk_is_full", [False, True])
def test_the_next_attempt_waits_for_a_watcher_that_is_slow_to_act(bench, tmp_path, monkeypatch, disk_is_full):
    monkeypatch.setattr(groups, "_DYING_S", 0.05)
    body = f"""
        def full(*_): raise OSError(28, "No space left on device")
        if {disk_is_full}: os.pwrite = full
        async def main():
            await bench.start(bench.work(shell("true"), invocation=3))
            await bench.start(bench.work(shell("echo $$ > pid; touch ready; exec sleep 600")))
        asyncio.run(main())
    """

    async def scenario(process):
        await appears(bench.workdir / "ready")
        group = os.getpgid(int(bench.read("pid")))
        # A member with a living parent, or the system would wake the watcher as the driver dies.
        with subprocess.Popen(["sleep", "600"], process_group=group):
            try:
                os.kill(group, signal.SIGSTOP)
                process.kill()
                task = bench.start(bench.work(shell("true"), again=True))
                assert not (await asyncio.wait([task], timeout=0.5))[0]
            finally:
                os.kill(group, signal.SIGCONT)
        assert await task == ActionResult("DONE")

    with subprocess.Popen(driver(tmp_path, body)) as process:
        asyncio.run(scenario(process))


def test_after_the_driver_is_killed_the_next_attempt_finds_the_group_gone(bench, tmp_path):
    body = f"""
        async def main():
            task = bench.start(bench.work(shell({STUBBORN + " wait"!r})))
            await appears(bench.workdir / "ready")
            if os.fork() == 0:  # As multiprocessing does in a user's function.
                sys.stdin.read()
                os._exit(0)
            (bench.workdir / "forked").touch()
            await task
        asyncio.run(main())
    """
    with subprocess.Popen(driver(tmp_path, body), stdin=subprocess.PIPE) as process:
        asyncio.run(appears(bench.workdir / "forked"))
        assert is_locked(bench.workdir / "held")
        process.kill()
        assert bench.perform(shell(TRY_LOCK), again=True) == ActionResult("DONE")


@pytest.mark.parametrize("count", [200, pytest.param(5_000, marks=pytest.mark.slow)])
def test_any_number_of_scripts_finish_within_the_file_limit(tmp_path, count):
    body = f"""
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
        async def main():
            tasks = [bench.start(bench.work(shell("sleep 0.05"), invocation=n)) for n in range({count})]
            print(sum(claim.event == "DONE" for claim in await asyncio.gather(*tasks)))
        asyncio.run(main())
    """
    done = subprocess.run(driver(tmp_path, body), capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"{count}\n", "")


def test_a_script_that_asks_on_the_terminal_fails_and_does_not_hang(tmp_path):
    ours, theirs = pty.openpty()
    body = """
        import fcntl, termios
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        print(bench.perform(shell("sleep 0.2; read answer < /dev/tty")).message)
    """
    try:
        done = subprocess.run(
            driver(tmp_path, body),
            stdin=theirs,
            capture_output=True,
            text=True,
            start_new_session=True,
            timeout=60,
        )
    finally:
        os.close(ours)
        os.close(theirs)
    assert "tried to use the terminal" in done.stdout


def test_an_abandoned_function_does_not_hold_up_the_exit(tmp_path):
    body = """
        source = "import threading\\ndef subject(file): open(file, 'w').close(); threading.Event().wait()"
        async def main():
            task = bench.start(bench.work(bench.code(source), args={"file": str(bench.workdir / "ready")}))
            await appears(bench.workdir / "ready")
            task.cancel()
        asyncio.run(main())
    """
    assert subprocess.run(driver(tmp_path, body), timeout=60).returncode == 0


@pytest.mark.parametrize("has_pidfd", [True, False])
@pytest.mark.parametrize(("handler", "status"), [(signal.SIG_DFL, 3), (signal.SIG_IGN, 255)])
def test_a_script_that_fails_is_never_taken_for_a_success(bench, monkeypatch, has_pidfd, handler, status):
    """Where SIGCHLD is ignored, the system keeps no exit status."""
    if not has_pidfd:
        monkeypatch.delattr(os, "pidfd_open", raising=False)
    before = signal.signal(signal.SIGCHLD, handler)
    try:
        assert bench.perform(shell("exit 3")).message == f"sh exited with status {status}"
    finally:
        signal.signal(signal.SIGCHLD, before)
