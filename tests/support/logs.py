"""The services' logs during tests: warnings and errors are printed, and errors are also kept."""

import structlog

errors = []


def _keep_problems(_, level, event):
    if level in ("debug", "info"):
        raise structlog.DropEvent
    if level != "warning":
        errors.append(dict(event))
    return event


def configure():
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.format_exc_info,
            _keep_problems,
            structlog.processors.add_log_level,
            structlog.dev.ConsoleRenderer(
                colors=False, exception_formatter=structlog.dev.plain_traceback
            ),
        ]
    )
