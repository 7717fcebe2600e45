"""What the page can do to a run. A body has the fields of the service's request, and its work is detached."""

from hyperchart._errors import HyperchartError
from hyperchart._runtime.revise.changes import change_lines
from hyperchart._runtime.views.inspector.reads import brief
from hyperchart._service import children
from hyperchart._service.requests import request_from
from hyperchart._values import Json
from hyperchart._web.site import Site

_ACTIONS = ("respond", "steer", "stop", "resume", "retry", "redo", "rewind", "fork")


def launch(site: Site, body: dict[str, Json]) -> Json:
    return _submit(site, body | {"type": "start", "chart": site.charts.target(str(body.get("chart", "")))})


def act(site: Site, run_id: str, action: str, body: dict[str, Json]) -> Json:
    if action not in _ACTIONS:
        raise HyperchartError("ACTION_NOT_FOUND", f"there is no action {action!r}")
    return _submit(site, body | {"type": action, "run_id": run_id})


def _submit(site: Site, data: dict[str, Json]) -> Json:
    if "workdir" in data:
        raise HyperchartError("INVALID_REQUEST", "the inspector takes no `workdir`; use the command line")
    outcome = children.submit(site.client.settings, request_from(data))
    if not (data.get("dry_run") and (plan := outcome.plan)):
        return brief(outcome.summary)
    return {
        "planned_at": plan.planned_at,
        "kept": len(plan.keep),
        "total": len(plan.run),
        "run": plan.run[:100],
        "usage": plan.usage,
        "adopted": list(change_lines(plan.adopted, "")),
    }
