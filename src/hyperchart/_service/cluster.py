"""Reaching the Temporal server of a cluster."""

import asyncio
from typing import TYPE_CHECKING

from hyperchart._errors import HyperchartError, needing_extra
from hyperchart._settings import Settings

if TYPE_CHECKING:
    from temporalio.client import Client

_TIMEOUT_S = 10


def require_cluster(settings: Settings, address: str) -> None:
    """Refuse, before a run is changed, if there is no cluster at that address to hand it to."""
    asyncio.run(connect(settings, address))


async def connect(settings: Settings, address: str) -> "Client":
    """The namespace, TLS and API key come from Temporal's own file and variables. `TEMPORAL_UNAVAILABLE`."""
    if settings.store is None:
        raise HyperchartError(
            "INVALID_SETTINGS",
            "--temporal needs a store that workers share; set HYPERCHART_STORE to a postgresql:// address",
        )
    with needing_extra("temporal", "--temporal"):
        from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
        from temporalio.client import Client
        from temporalio.envconfig import ClientConfig
        from temporalio.runtime import Runtime, TelemetryConfig
        from temporalio.service import RPCError
    try:
        config = ClientConfig.load_client_connect_config()
        config["target_host"] = address
        # Its own log would repeat every failed poll; an outage is reported once, by whoever offers jobs.
        runtime = Runtime(telemetry=TelemetryConfig(logging=None))
        async with asyncio.timeout(_TIMEOUT_S):
            client = await Client.connect(**config, runtime=runtime)
            await client.workflow_service.describe_namespace(
                DescribeNamespaceRequest(namespace=client.namespace)
            )
    except (RuntimeError, ValueError, OSError, RPCError) as error:
        # Further lines quote the configuration file, which may hold a key.
        cause = str(error).partition("\n")[0][:400]
        raise HyperchartError(
            "TEMPORAL_UNAVAILABLE",
            f"cannot use Temporal at {address}: {cause or 'it does not answer'}; check the "
            "address (HOST:PORT), and TEMPORAL_NAMESPACE, TEMPORAL_API_KEY and TEMPORAL_TLS",
        ) from None
    return client
