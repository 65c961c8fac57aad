"""Puts messages straight into PostgreSQL, and reads what the parser made of them."""

from datetime import timedelta

from datadownload import v1
from datadownload.v1 import stubs
from datadownload_services.telemetry.store import messages
from tests.support.waiting import eventually

# With no ingestor, so that the tests are the only writer.
SERVING = ["account", "telemetry", "gateway"]
PARSING = [*SERVING, "parse-worker"]


def service(client):
    return stubs.TelemetryService(client._channel)


async def put(stack, device, *payloads):
    await put_each(stack, [(device, payload) for payload in payloads])


async def put_each(stack, pairs):
    async with stack.postgres.acquire() as connection:
        last = max(stack.clock(), await messages.last_arrival(connection))
        batch = [
            messages.Message(
                device, stack.topic(device), 1, False, last + timedelta(microseconds=n), payload
            )
            for n, (device, payload) in enumerate(pairs, 1)
        ]
        await messages.store(connection, batch, simulated=False)


async def settled(stack):
    query = "SELECT count(*) FROM data_download_raw_message_parse WHERE due_at IS NOT NULL"
    await eventually(lambda: stack.postgres.fetchval(query), equals=0)


async def pages(call, request):
    found = [await call(request)]
    while found[-1].next_page_token:
        request.page_token = found[-1].next_page_token
        found.append(await call(request))
    return found


async def events_of(stack, device, **fields):
    request = v1.ListDeviceEventsRequest(id=device, **{"page_size": 1000, **fields})
    found = await pages(service(stack.admin).list_device_events, request)
    return [event for page in found for event in page.events]


async def messages_of(stack, device, **fields):
    request = v1.ListDeviceMessagesRequest(id=device, **{"page_size": 1000, **fields})
    found = await pages(service(stack.admin).list_device_messages, request)
    return [message for page in found for message in page.messages]


async def state_of(stack, device):
    return (await service(stack.admin).get_device(v1.GetDeviceRequest(id=device))).state


async def replay(stack, **fields):
    found = await pages(service(stack.admin).replay_messages, v1.ReplayMessagesRequest(**fields))
    return sum(page.replayed_count for page in found)


def keys(events):
    return [(event.message_id, event.position) for event in events]
