"""Keeping the caller's repository out of the environment of actions in worktrees.

A run that is started from a git hook, an alias or `git rebase --exec` inherits variables that would send
every git command to the caller's repository, whatever its working directory.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from hyperchart._actions.process_variables import process_variables

CALLERS_VARIABLES = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_CONFIG",
        "GIT_DIR",
        "GIT_GLOB_PATHSPECS",
        "GIT_GRAFT_FILE",
        "GIT_ICASE_PATHSPECS",
        "GIT_IMPLICIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_INTERNAL_SUPER_PREFIX",
        "GIT_LITERAL_PATHSPECS",
        "GIT_NAMESPACE",
        "GIT_NOGLOB_PATHSPECS",
        "GIT_NO_REPLACE_OBJECTS",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_QUARANTINE_PATH",
        "GIT_REFLOG_ACTION",
        "GIT_REPLACE_REF_BASE",
        "GIT_SHALLOW_FILE",
        "GIT_WORK_TREE",
    }
)
"""Configuration such as `GIT_CONFIG_COUNT` is not among them: git hands that on to a submodule too."""
MARK = {"GIT_REFLOG_ACTION": "hyperchart"}
"""Git writes this in the reflog in place of the command's name. So the run's commits can be told apart."""

_lock = threading.Lock()
_blocks = 0
_withheld: dict[str, str] = {}


def inherited(in_worktree: bool) -> dict[str, str]:
    """The variables that a script or an agent starts from."""
    with _lock:
        variables = dict(process_variables())
        if _blocks:
            variables = {name: value for name, value in variables.items() if name not in MARK} | _withheld
    if not in_worktree:
        return variables
    return {name: value for name, value in variables.items() if name not in CALLERS_VARIABLES} | MARK


@contextmanager
def without_callers_repository() -> Iterator[None]:
    """Take the variables out of this process until the last such block has ended, and put `MARK` in.

    Only for users' Python. It affects the whole application, but nothing less reaches the commands that a
    function, or a library that it calls, starts by itself.
    """
    global _blocks
    with _lock:
        names = CALLERS_VARIABLES - MARK.keys() if _blocks else CALLERS_VARIABLES
        _blocks += 1
        _withheld.update({name: os.environ.pop(name) for name in names if name in os.environ})
        os.environ.update(MARK)
    try:
        yield
    finally:
        with _lock:
            _blocks -= 1
            if not _blocks:
                for name in MARK:
                    os.environ.pop(name, None)
                while _withheld:
                    os.environ.setdefault(*_withheld.popitem())
