"""From a tick or a delivery to the request that it stands for. The same occasion gives the same request."""

import re
import time
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import UNSET

from hyperchart._errors import HyperchartError
from hyperchart._journal.base import require_run_id
from hyperchart._service import requests
from hyperchart._service.triggers.definitions import Trigger, chart_name
from hyperchart._service.triggers.values import EventReader
from hyperchart._settings import Settings
from hyperchart._values import Json, digest

TAG = "trigger"
"""The tag that holds the name of the trigger which started a run."""


class Occasion(NamedTuple):
    """One tick or one delivery."""

    id: str
    suffix: str
    """What follows the trigger's name in the run's id."""
    event: Json
    headers: Mapping[str, str]


def tick_occasion(trigger: Trigger, tick: int) -> Occasion:
    assert trigger.schedule is not None
    at = trigger.schedule.text(tick)
    return Occasion(at, time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(tick // 1000)), {"scheduled_at": at}, {})


def delivery_occasion(trigger: Trigger, id: str, event: Json, headers: Mapping[str, str]) -> Occasion:
    # The digest keeps apart the ids that differ only in case, or in what a run's id cannot hold.
    legible = re.findall(r"[A-Za-z0-9]+", id[:40])
    return Occasion(id, "-".join([*legible, digest([trigger.name, id])[:12]]), event, headers)


def request_for(
    trigger: Trigger, occasion: Occasion, settings: Settings
) -> requests.Start | requests.Signal | str:
    """Text says why the trigger's `if` lets this one pass. A value that cannot be worked out raises."""
    reader, written = EventReader(occasion.event, occasion.headers), trigger.written
    if trigger.condition is not None and (objection := reader.objection(trigger.condition)):
        return objection
    run_id = f"{trigger.name}-{occasion.suffix}" if trigger.run_id is None else reader.text(trigger.run_id)
    if written.signal:
        if (key := reader.value(trigger.key)) is None and written.key is not None:
            problem = f"'triggers.{trigger.name}.key' is null, and with no key the signal is another waiter's"
            raise HyperchartError("INVALID_SIGNAL", f"{problem}; leave such events out with `if`")
        return requests.Signal(
            run_id=run_id,
            name=written.signal,
            output=UNSET if trigger.payload is UNSET else reader.value(trigger.payload),
            key=key,
            id=f"{trigger.name}:{occasion.id}",
            **written.options,
        )
    require_run_id(run_id)
    if not isinstance(args := reader.value(trigger.args), dict):
        raise HyperchartError("INVALID_ARGUMENTS", f"'triggers.{trigger.name}.args' must give an object")
    return requests.Start(
        chart=chart_name(settings, written.chart or ""),
        args=args,
        run_id=run_id,
        workdir=str(settings.project),
        tags={tag: reader.text(value) for tag, value in trigger.tags.items()} | {TAG: trigger.name},
        **written.options,
    )
