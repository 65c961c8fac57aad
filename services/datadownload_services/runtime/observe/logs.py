"""Structured logs on standard error."""

import logging
import sys

import structlog

from datadownload_services.runtime.outages import is_outage
from datadownload_services.runtime.settings import LogSettings


def _outage_as_warning(record: logging.LogRecord) -> bool:
    """A library may leave an outage in a future that nobody awaits, which asyncio reports."""
    if record.exc_info and (error := record.exc_info[1]) and is_outage(error):
        record.levelno, record.levelname = logging.WARNING, "WARNING"
    return True


def configure_logging(settings: LogSettings) -> None:
    common: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        # Plain tracebacks: the richer formatters print local variables, which hold credentials.
        structlog.processors.format_exc_info,
    ]
    renderer: structlog.typing.Processor = (
        structlog.processors.JSONRenderer()
        if settings.format == "json"
        else structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"])
    )
    structlog.configure(
        processors=[*common, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(settings.level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    libraries = logging.StreamHandler()
    libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=common)
    )
    logging.basicConfig(level=logging.WARNING, handlers=[libraries], force=True)
    logging.getLogger("asyncio").addFilter(_outage_as_warning)
    logging.getLogger("datadownload").setLevel(settings.level.upper())
