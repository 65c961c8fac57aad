"""Records spans with OpenTelemetry, and sends them to a collector from a thread."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from datadownload_services.runtime.settings import TracingSettings

# A stop waits this long for a collector that is away.
_EXPORT_TIMEOUT = 3


class Recorder:
    def __init__(self, settings: TracingSettings, service_name: str) -> None:
        about = {SERVICE_NAME: service_name, SERVICE_VERSION: version("datadownload")}
        self._provider = TracerProvider(
            ParentBasedTraceIdRatio(settings.sample_ratio),
            Resource.create(about),
            shutdown_on_exit=False,
        )
        exporter = OTLPSpanExporter(
            str(settings.url),
            timeout=_EXPORT_TIMEOUT,
            channel_options=(("grpc.enable_http_proxy", 0),),  # type: ignore[arg-type]
        )
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("datadownload")
        self._propagator = TraceContextTextMapPropagator()

    @contextmanager
    def span(
        self,
        name: str,
        kind: str,
        parent: Mapping[str, str] | None,
        attributes: Mapping[str, str] | None,
    ) -> Iterator[None]:
        context = None if parent is None else self._propagator.extract(parent, Context())
        # An exception's text may hold a URL or a customer's data, so only its type is sent.
        with self._tracer.start_as_current_span(
            name,
            context,
            trace.SpanKind[kind],
            attributes,
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield
            except Exception as error:
                span.set_status(trace.StatusCode.ERROR, type(error).__name__)
                raise

    def annotate(self, attributes: Mapping[str, str | int]) -> None:
        trace.get_current_span().set_attributes(attributes)

    def headers(self) -> Mapping[str, str]:
        headers: dict[str, str] = {}
        self._propagator.inject(headers)
        return headers

    def close(self) -> None:
        """Send what is left."""
        self._provider.shutdown()
