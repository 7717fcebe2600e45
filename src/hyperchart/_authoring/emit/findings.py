"""What is learnt about a chart while its document is written: positions and mistakes."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

from hyperchart._authoring.builders.locations import Location
from hyperchart._authoring.builders.parts import Part
from hyperchart._authoring.emit.assignability import AssignabilityCheck
from hyperchart._authoring.emit.scopes import Scope
from hyperchart._chart.source import At, Diagnostic, Position
from hyperchart._usercode.pytypes import Annotation


class Findings:
    def __init__(self) -> None:
        self.sites: dict[At, Location] = {}
        """The call that built each part."""
        self.assignability = AssignabilityCheck()
        self.ref_sites: list[Location] = []
        self.diagnostics: dict[tuple[str, str, str, int], Diagnostic] = {}
        """One for each mistake in the source, however often the part that has it is placed."""

    def position(self, at: At) -> Position:
        """A place inside a part is found too, from the call that built that part."""
        length = next(length for length in range(len(at), -1, -1) if at[:length] in self.sites)
        return self.sites[at[:length]].position(at[length:])


class Spot(Struct, frozen=True, eq=False):
    """The place in the document that is being written."""

    findings: Findings
    scope: Scope
    at: At
    prefix: str
    """The path of the sub-chart or actor that `scope` is in."""
    event: Annotation = Any
    """Inside a transition: the type of the event's output."""
    lender: Scope | None = None
    """Inside `notify`: the state whose inputs and items may be read."""

    def __truediv__(self, key: str | int) -> Spot:
        return Spot(self.findings, self.scope, (*self.at, key), self.prefix, self.event, self.lender)

    @property
    def path(self) -> str:
        return ".".join(filter(None, (self.prefix, self.scope.path)))

    def enter(self, part: Part) -> None:
        self.findings.sites[self.at] = part._site
        for fault in part._faults:
            self.report(*fault)

    def report(
        self,
        code: str,
        message: str,
        fix: str,
        site: Location | None = None,
        severity: Literal["error", "warning"] = "error",
    ) -> None:
        position = self.findings.position(self.at) if site is None else site.position()
        found = Diagnostic(
            code=code,
            message=message,
            fix=fix,
            severity=severity,
            path=self.path,
            at=self.at,
            file=position.file,
            line=position.line,
        )
        self.findings.diagnostics.setdefault((code, message, position.file, position.line), found)
