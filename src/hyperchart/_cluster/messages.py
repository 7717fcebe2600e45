"""What a driver asks of a worker and what it gets back, as the text that a job's row holds."""

from typing import Any, TypeAlias

import msgspec
from msgspec import Struct, structs

from hyperchart._errors import HyperchartError
from hyperchart._machine.effects import (
    ActionResult,
    CacheQuery,
    Failure,
    File,
    Perform,
    Request,
    Validate,
    Verdict,
)
from hyperchart._machine.facts import ArtifactRef, GateAnswered, GateOpened, Question, RunOptions
from hyperchart._program import Program
from hyperchart._values import Json, decode, encode_text


class Declined(HyperchartError):
    """This worker will not take the job. Another may."""


class WorkerError(Struct, frozen=True):
    """The worker's own, such as a full disk. It stops the run, and is no failure of the action."""

    code: str
    message: str


class Paused(Struct, frozen=True):
    """An agent stopped at the run's limit."""


class Asked(Struct, frozen=True):
    """An agent put its work down to ask these."""

    questions: tuple[Question, ...]


class Packed(Struct, frozen=True):
    """The files that an action reads by path, put in the store; None if they cannot travel."""

    files: tuple[ArtifactRef, ...] | None


Outcome: TypeAlias = ActionResult | Verdict | Failure | WorkerError | Paused | Asked | Packed

_OUTCOMES: dict[str, type[Outcome]] = {
    "Claim": ActionResult,
    "Verdict": Verdict,
    "Failure": Failure,
    "Trouble": WorkerError,
    "Paused": Paused,
    "Asked": Asked,
    "Packed": Packed,
}
"""By the tag that a job's row holds."""
_TAGS = {kind: tag for tag, kind in _OUTCOMES.items()}


class RunInfo(Struct, frozen=True, kw_only=True):
    """The run, as far as its actions need to know it."""

    run_id: str
    revision: int
    """The fact that started the run or last revised it."""
    seq: int
    salt: str
    workdir: str
    options: RunOptions
    tokens: int
    cost_usd: float


class JobRequest(Struct, frozen=True, kw_only=True):
    run: RunInfo
    in_workdir: bool
    """If not, the work is done in a new folder that holds only what it declares."""
    packing: bool
    """Whether only to store the files that the work reads by path, so that it can be done elsewhere."""
    node: str
    request: Request
    files: list[tuple[list[str | int], File]]
    """Where in `request.args` each file belongs. In JSON it could not be told from the user's own data."""
    claim: ActionResult | None
    """What a guard is to judge; None for an action."""
    pins: tuple[ArtifactRef, ...] = ()
    cache: CacheQuery | None = None
    answered: tuple[tuple[GateOpened, GateAnswered], ...] = ()
    fields: dict[str, Json]

    def work(self, program: Program) -> Perform | Validate:
        for (*outer, last), file in self.files:
            holder: Any = self.request.args
            for key in outer:
                holder = holder[key]
            holder[last] = file
        common = {**self.fields, "node": program.nodes[self.node], "request": self.request, "pins": self.pins}
        return (
            Perform(**common, answered=self.answered, cache=self.cache)
            if self.claim is None
            else Validate(**common, claim=self.claim)
        )


def write_request(run: RunInfo, work: Perform | Validate, *, in_workdir: bool, packing: bool) -> str:
    fields = structs.asdict(work)
    del fields["node"], fields["request"], fields["worktrees"], fields["setups"]
    claim = fields.pop("claim", None)
    request = JobRequest(
        run=run,
        in_workdir=in_workdir,
        packing=packing,
        node=work.node.path,
        request=work.request,
        files=_files_in(work.request.args),
        claim=claim,
        pins=fields.pop("pins"),
        cache=fields.pop("cache", None),
        answered=fields.pop("answered", ()),
        fields=fields,
    )
    return encode_text(request)


def read_request(text: str) -> JobRequest:
    return msgspec.convert(decode(text), JobRequest)


def write_outcome(outcome: Outcome) -> str:
    return encode_text([_TAGS[type(outcome)], outcome])


def read_outcome(text: str) -> Outcome:
    kind, fields = decode(text)
    return msgspec.convert(fields, _OUTCOMES[kind])


def _files_in(args: Json) -> list[tuple[list[str | int], File]]:
    found = []
    pending: list[tuple[list[str | int], Json]] = [([], args)]
    while pending:
        place, value = pending.pop()
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, File):
                found.append(([*place, key], item))
            elif isinstance(item, dict | list):
                pending.append(([*place, key], item))
    return found
