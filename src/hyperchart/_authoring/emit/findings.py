"""What is learnt about a chart while its document is written: positions and mistakes."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from hyperchart._authoring.builders.locations import Location, Positions
from hyperchart._authoring.builders.parts import Part
from hyperchart._authoring.emit.assignability import AssignabilityCheck
from hyperchart._authoring.emit.scopes import Scope
from hyperchart._chart.source import At, Diagnostic
from hyperchart._usercode.pytypes import Annotation


class Findings:
    def __init__(self) -> None:
        self.positions = Positions()
        self.assignability = AssignabilityCheck()
        self.ref_sites: list[Location] = []
        self.diagnostics: dict[tuple[str, str, str, int], Diagnostic] = {}
        """One for each mistake in the source, however often the part that has it is placed."""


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

    def within(self, scope: Scope) -> Spot:
        return replace(self, scope=scope)

    def routing(self, event: Annotation) -> Spot:
        return replace(self, event=event)

    def lending(self, scope: Scope) -> Spot:
        return replace(self, lender=scope)

    @property
    def path(self) -> str:
        return ".".join(filter(None, (self.prefix, self.scope.path)))

    def enter(self, part: Part) -> None:
        self.findings.positions.sites[self.at] = part._site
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
        position = self.findings.positions[self.at] if site is None else site.position()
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
