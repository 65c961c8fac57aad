import structlog

from datadownload_services.runtime.observe import tracing
from datadownload_services.runtime.rpc.peers import request_id, split_request_id

PARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


async def test_nothing_is_made_or_recorded_while_tracing_is_off():
    async with tracing.exporting(None, "any"):
        assert tracing.span("one") is tracing.span("another")
        with (
            tracing.span("call", "SERVER", PARENT),
            structlog.contextvars.bound_contextvars(request_id="an id"),
        ):
            assert tracing.traceparent() == ""
            assert request_id() == "an id"


def test_a_record_made_without_tracing_has_no_parent():
    assert split_request_id("an id") == ("an id", "")
