"""Whether a run is traced. It is if the user has set up an OpenTelemetry SDK, and otherwise costs nothing."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hyperchart._runtime.session import Session
    from hyperchart._runtime.spans import Spans


def spans_for(session: "Session") -> "Spans | None":
    # Whoever has set a provider has imported this module, so there is no need to import it to find out.
    if (trace := sys.modules.get("opentelemetry.trace")) is None:
        return None
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return None
    from hyperchart._runtime.spans import Spans

    return Spans(session)
