"""Whether a run is traced. It is if the user has set up an OpenTelemetry SDK, and otherwise costs nothing."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hyperchart._runtime.driver.spans import Spans
    from hyperchart._runtime.run.leased_run import LeasedRun


def spans_for(leased: "LeasedRun") -> "Spans | None":
    # Whoever has set a provider has imported this module, so there is no need to import it to find out.
    if (trace := sys.modules.get("opentelemetry.trace")) is None:
        return None
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return None
    from hyperchart._runtime.driver.spans import Spans

    return Spans(leased)
