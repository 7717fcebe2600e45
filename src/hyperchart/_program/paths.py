"""The paths of states in a run, which say more than those in the chart."""

import re

_KEY = re.compile(r"#[A-Za-z0-9_-]+")
_GENERATION_OR_WORKER = re.compile(r"~\d+|\.\$worker(?:-\d+)?")


class StatePath(str):
    """Such as `projects#a.@editor~2.$worker-0.apply`: a map's key, an actor's generation, a pool's worker."""

    __slots__ = ()

    @property
    def keyed(self) -> str:
        """With its map keys only, as a scenario writes it: `projects#a.@editor.apply`."""
        return _GENERATION_OR_WORKER.sub("", self) if "@" in self else str(self)

    @property
    def static(self) -> str:
        """The path of the state as it is written, which is its node's: `projects.@editor.apply`."""
        return _KEY.sub("", self.keyed)

    def covers(self, concrete: str) -> bool:
        """Whether this is the concrete path, with any of its keys, generations or workers left out."""
        given = {step for step in self.split(".") if not set("#~$").isdisjoint(step)}
        return self.static == StatePath(concrete).static and given <= set(concrete.split("."))
