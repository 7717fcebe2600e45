import os
import select
import shutil
import signal
import subprocess
import sys

import pytest
from support.agent_clients import require_sandbox

from hyperchart._actions.agents.sandbox import bubblewrap, launcher


@pytest.mark.skipif(sys.platform != "linux", reason="it is about bubblewrap")
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_sandbox_that_is_not_yet_tied_to_bubblewrap_ends_with_the_group(number):
    """Without `--die-with-parent`, it stays as it is for a moment of its setup."""
    require_sandbox()
    options = [
        word for word in bubblewrap.trial(shutil.which("bwrap"), True)[:-1] if word != "--die-with-parent"
    ]
    source = f"import runpy; runpy.run_path({launcher.__file__!r})['run']({options}, ['cat'])"
    with subprocess.Popen(
        [sys.executable, "-c", source],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        process_group=0,
    ) as process:
        process.stdin.write(b"up\n")
        assert process.stdout.readline() == b"up\n"
        os.killpg(process.pid, number)
        assert select.select([process.stdout], [], [], 20)[0] and process.stdout.read() == b""
