"""Real servers for tests, each on a free loopback port with its data in a temporary folder.

`shared` gives the test process's one server of a kind, and `running` gives a new one.
"""

import atexit
import functools
import glob
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pytest

_NOBODY = 65534


def require(program: str, package: str, *elsewhere: str, setup: str = "source .ci/services") -> str:
    """The program's path. Without it the test is skipped, or fails under CI=true."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folders = [os.environ.get("PATH", ""), str(cache / "hyperchart-ci" / "bin"), *elsewhere]
    if found := shutil.which(program, path=os.pathsep.join(folders)):
        return found
    advice = f"{program} was not found: install {package}" + (f", or run `{setup}`" if setup else "")
    if os.environ.get("CI") == "true":
        pytest.fail(advice)
    pytest.skip(advice)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition: Callable[[], Any], what: str, seconds: float = 60) -> Any:
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.02)
    return value


class Server:
    """A process that can be stopped, and started again on the same port and data."""

    stop_signal = signal.SIGTERM

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.port = free_port()
        self.process: subprocess.Popen[bytes] | None = None

    def launch(self, command: list[str], ready: Callable[[], bool], **options: Any) -> None:
        log = self.folder / "server.log"
        with log.open("ab") as output:
            self.process = process = subprocess.Popen(
                command,
                cwd=self.folder,
                env={"HOME": str(self.folder), "LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                **options,
            )
        wait_until(lambda: process.poll() is not None or ready(), f"{command[0]} to start")
        if process.poll() is not None:
            raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")

    def listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self) -> None:
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait(60)
            self.process = None


class Postgres(Server):
    stop_signal = signal.SIGINT  # Ends the sessions, where SIGTERM would wait for them.

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.password = secrets.token_hex(8)
        debian = sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)
        self.programs = Path(require("initdb", "PostgreSQL", *debian)).resolve().parent
        self._user: dict[str, Any] = {}
        if os.getuid() == 0:  # Postgres refuses to run as root.
            self._user = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
            os.chown(folder, _NOBODY, _NOBODY)
        (folder / "password").write_text(self.password)
        (folder / "password").chmod(0o644)
        options = "-D data -U hyperchart -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync"
        command = [self.programs / "initdb", *options.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True, **self._user)

    def address(self, database: str = "postgres") -> str:
        return f"postgresql://hyperchart:{self.password}@127.0.0.1:{self.port}/{database}"

    def start(self) -> None:
        options = f"-D data -p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories="
        self.launch([str(self.programs / "postgres"), *options.split()], self._answers, **self._user)

    def restart(self) -> None:
        self.stop()
        self.start()

    def execute(self, query: str, address: str | None = None) -> list[tuple[Any, ...]]:
        import psycopg

        with psycopg.connect(address or self.address(), autocommit=True) as connection:
            cursor = connection.execute(query.encode())
            return cursor.fetchall() if cursor.description else []

    def new_address(self) -> str:
        """The address of an empty store. It is a schema, which is much quicker to make than a database."""
        schema = f"test_{secrets.token_hex(6)}"
        self.execute(f"CREATE SCHEMA {schema}")
        return f"{self.address()}?options=-csearch_path%3D{schema}"

    def _answers(self) -> bool:
        import psycopg

        try:
            return bool(self.execute("SELECT 1"))
        except psycopg.OperationalError:
            return False


class S3(Server):
    """`rclone serve s3`, which checks signatures and keeps each bucket as a folder."""

    key, secret = "test-key", "test-secret"

    def start(self) -> None:
        # It caches its folders, so the one bucket is made first. With no cache it takes minutes to answer.
        (self.folder / "buckets" / "main").mkdir(parents=True, exist_ok=True)
        options = f"serve s3 buckets --addr 127.0.0.1:{self.port} --auth-key {self.key},{self.secret}"
        self.launch([require("rclone", "rclone"), *options.split(), "--dir-cache-time=1h"], self.listens)

    @property
    def environment(self) -> dict[str, str]:
        """With keys and an endpoint given, a client looks for no credentials of its own."""
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_REGION": "us-east-1",
            "NO_PROXY": "127.0.0.1",
        }

    def new_address(self) -> str:
        return f"s3://main/{secrets.token_hex(6)}"


class Temporal(Server):
    """The development server. It keeps nothing on disk, so a restart makes it forget every job."""

    stop_signal = signal.SIGKILL

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    def start(self) -> None:
        self.program = program = require("temporal", "the Temporal CLI")
        options = f"server start-dev --ip 127.0.0.1 --port {self.port} --headless --log-level error -n team"
        self.launch([program, *options.split()], self.listens)
        probe = [program, "operator", "namespace", "describe", "-n", "default", "--address", self.address]
        environment = {"HOME": str(self.folder)}
        wait_until(
            lambda: subprocess.run(probe, env=environment, capture_output=True).returncode == 0, "a namespace"
        )


@contextmanager
def running(kind: type[Postgres | S3 | Temporal]) -> Iterator[Any]:
    """A server of one's own."""
    with tempfile.TemporaryDirectory(prefix="hyperchart-") as folder:
        server = kind(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()


@functools.cache
def shared(kind: type[Postgres | S3 | Temporal]) -> Any:
    """The one server of this kind that the test process keeps. Leave it running."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(running(kind))


def use_s3(monkeypatch: pytest.MonkeyPatch) -> str:
    """The address of an empty part of a bucket, with the environment set to reach it."""
    server = shared(S3)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    return server.new_address()
