"""How one service calls the others."""

from collections.abc import Mapping

import grpc
import structlog

from datadownload.grpc_transport import GrpcTransport, Metadata
from datadownload.v1 import stubs
from datadownload_services.runtime.observe import tracing
from datadownload_services.runtime.rpc.holders import Holders, acting_for
from datadownload_services.runtime.rpc.tokens import Signer
from datadownload_services.runtime.settings import ServiceName

REQUEST_ID_KEY = "x-request-id"
TASK_ID_KEY = "x-task-id"
# A call that has it gives precedence to users' calls.
BULK_KEY = "x-bulk"
# No header can hold it, so no request id does.
_BEFORE_TRACE = "\n"


class Peers:
    """Stubs whose calls name the calling service and the user that it acts for."""

    def __init__(
        self,
        caller: str,
        channels: Mapping[ServiceName, grpc.aio.Channel],
        signer: Signer,
        *,
        bulk: bool = False,
    ) -> None:
        self._marks: Metadata = ((BULK_KEY, "1"),) if bulk else ()
        self._caller = caller
        self._signer = signer
        self.accounts = stubs.AccountService(GrpcTransport(channels["account"], self._metadata))
        self.documents = stubs.DocumentService(GrpcTransport(channels["document"], self._metadata))
        self.file_requests = stubs.FileRequestService(
            GrpcTransport(channels["file_request"], self._metadata)
        )
        self.geo = stubs.GeoService(GrpcTransport(channels["geo"], self._metadata))
        self.telemetry = stubs.TelemetryService(
            GrpcTransport(channels["telemetry"], self._metadata)
        )
        self.tasks = stubs.TaskService(GrpcTransport(channels["task"], self._metadata))
        self.packages = stubs.PackageService(GrpcTransport(channels["package"], self._metadata))
        self.fleet = stubs.FleetService(GrpcTransport(channels["task"], self._metadata))
        self.holders = Holders(self.accounts, self.fleet)

    def _metadata(self) -> Metadata:
        context = structlog.contextvars.get_contextvars()
        metadata = (
            (
                "authorization",
                f"Bearer {self._signer.service_token(self._caller, acting_for.get())}",
            ),
            (REQUEST_ID_KEY, context.get("request_id", "")),
            (TASK_ID_KEY, context.get("task_id", "")),
            *self._marks,
        )
        span = tracing.traceparent()
        return (*metadata, (tracing.TRACEPARENT, span)) if span else metadata


def request_id() -> str:
    """Names the current request, and its span if it has one, in a job's record."""
    name = str(structlog.contextvars.get_contextvars().get("request_id", ""))
    span = tracing.traceparent()
    return f"{name}{_BEFORE_TRACE}{span}" if span else name


def split_request_id(recorded: str) -> tuple[str, str]:
    """The id for a worker's logs, and the parent of its span."""
    name, _, span = recorded.partition(_BEFORE_TRACE)
    return name, span
