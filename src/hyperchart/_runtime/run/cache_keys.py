"""The first half of a cache key: all that a run knows of a request.

It has what the action is given, and not the chart's text that gave it. So it holds no state's name, and a
state may be renamed, moved into a map or copied to another chart.
"""

import hashlib
import re
from collections.abc import Iterator
from copy import copy
from operator import attrgetter

from hyperchart._chart import model
from hyperchart._chart.paths import COPIES
from hyperchart._errors import HyperchartError
from hyperchart._machine import facts
from hyperchart._machine.effects import Perform, Request, Validate
from hyperchart._machine.evaluator import Evaluator
from hyperchart._machine.frames import ActionFrame
from hyperchart._machine.state import RunState
from hyperchart._program import Node
from hyperchart._runtime.run.leased_run import LeasedRun
from hyperchart._runtime.run.versions import describe, identity
from hyperchart._values import Json, digest, encode

STEM = 32
"""The length of a stem, in hex digits."""

_RENDERED = ("args", "env", "stdin", "task", "instructions", "reads", "artifacts", "functions")
_OF_AGENTS = ("name", "model", "thinking", "tools")
"""These count as they are resolved, where the agent runs."""
_COPY_FOLDER = re.compile(re.escape(COPIES.encode()) + rb"[0-9a-f]+/")
"""Its name comes from the state's path."""
_CONTENT = attrgetter("path", "sha256", "executable")
_WORD = re.compile(r"""[^\s"'`=,;:<>|&()\[\]{}]+""")


class Stems:
    def __init__(self, leased: LeasedRun) -> None:
        self._leased = leased
        self._definitions: dict[Node[model.ActionState], str] = {}

    def of(self, frame: ActionFrame, work: Perform | Validate) -> tuple[str, Request | None] | None:
        """The stem, and the guard's request. None if that cannot be rendered, which the guard will report."""
        node, visits = frame.node, self._leased.run.visits
        try:
            is_action = isinstance(work, Perform)
            request = work.request if is_action else Evaluator(visits, frame).request(node.state.action)
            validate = node.state.validate
            guard = _guard_request(visits, frame, request, validate) if validate else None
        except HyperchartError:
            return None
        if node not in self._definitions:
            self._definitions[node] = digest(_definition(node, self._leased.running_pin))
        text = encode((self._definitions[node], _given(request), guard and _given(guard)))
        stem = hashlib.blake2b(_COPY_FOLDER.sub(b"", text), digest_size=STEM // 2).hexdigest()
        return stem, guard


def earlier_artifacts(
    run: RunState, frame: ActionFrame, request: Request, guard: Request | None, workdir: str
) -> tuple[str, ...]:
    """The paths of the run's artifacts that an action may see although no ref gave them to it.

    It may edit one in place. Or its path has become plain text, by way of an input, a result or a sub-chart's
    argument, or is spelt again in a command line.
    """
    if not run.pins:
        return ()
    state, texts = frame.node.state, set[str]()
    for code, given in ((state.action, request), (state.validate, guard)):
        if given:
            args = code.args if isinstance(code, model.Script) and given.argv is None else given.argv
            texts.update(_texts((given.text, args, given.args, given.env, given.artifacts)))
    words = {word.rstrip(".") for text in texts for word in _WORD.findall(text)}
    pins = run.own_pins(frame, (each.removeprefix(f"{workdir}/") for each in texts | words))
    return tuple(sorted({each.path for each in pins} - {each.path for each in request.needs}))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def _guard_request(
    visits: dict[str, int], frame: ActionFrame, request: Request, guard: model.Guard
) -> Request:
    """As it will be, but for the content of the action's artifacts, which are yet to be written."""
    unwritten = {name: facts.ArtifactRef(path=path, sha256="") for name, path in request.artifacts.items()}
    ahead = copy(frame)
    ahead.claim = facts.ActionCompleted(seq=0, at=0, path="", invocation=0, event="", artifacts=unwritten)
    return Evaluator(visits, ahead).request(guard)


def _given(request: Request) -> object:
    """The order of a chart's own names does not count. That of the keys within a value does."""
    named = sorted(request.args.items()), sorted(request.env.items()), sorted(request.artifacts.items())
    needs = sorted(map(_CONTENT, request.needs))
    given = request.text, request.argv, request.reads, needs, *named
    return given if request.instructions is None else (*given, request.instructions)


def _definition(node: Node[model.ActionState], pin: facts.ChartVersion) -> Json:
    state = node.state
    code = {"action": state.action, "guard": state.validate}
    # An agent is offered the events, and any other action that names none ends with the only one.
    return (
        identity(node, pin)
        | {part: _fixed(each) for part, each in code.items()}
        | {
            "agent": None,
            "events": sorted(node.routes),
        }
    )


def _fixed(code: model.Action | model.Guard | None) -> Json:
    """What rendering leaves as it is."""
    if code is None:
        return None
    described = describe(code, without=_RENDERED + _OF_AGENTS * isinstance(code, model.Agent))
    described["shapes"] = {
        name: (describe(each.shape), each.unchanged) for name, each in code.artifacts.items()
    }
    if isinstance(code, model.Script) and all(isinstance(each, str) for each in code.args):
        described["args"] = code.args
    return described
