"""What actions and stores tell each other about locks on the paths of artifacts."""

from typing import NamedTuple


class Holder(NamedTuple):
    """An action, guard or command that wants some paths."""

    id: str
    run_id: str
    state: str
    """The state's path; empty for a command."""
    alias: str = ""
    """Another name by which a run that it starts may know it."""
    callers: tuple[str, ...] = ()
    """The ids and aliases of the holders that started its run, and wait for that."""


class Blocker(NamedTuple):
    path: str
    run_id: str
    state: str

    def __str__(self) -> str:
        whose = f"'{self.state}' of" if self.state else "a command on"
        return f"{self.path} is in use by {whose} the run '{self.run_id}'"


class LastUse(NamedTuple):
    """Who last had a path, and so answers for the bytes there."""

    salt: str
    """Tells the run from all others, even from an earlier one with its id."""
    state: str
    made: bool
    """Whether a run made the file, as opposed to finding it there."""
