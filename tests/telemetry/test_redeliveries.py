from dataclasses import replace

import pytest

from datadownload_services.telemetry.store import messages
from datadownload_services.telemetry.store.redeliveries import Window
from datadownload_services.telemetry.subscription import IN_FLIGHT, Subscription
from tests.support.broker import new_device
from tests.telemetry.history import at
from tests.telemetry.test_ingestor import INGESTOR, numbered, payloads, rows

FIRST = messages.Message("A", "t/A", 1, False, at(), b"same", packet_id=7)
AGAIN = replace(FIRST, redelivered=True)


def others(count):
    return [replace(FIRST, packet_id=100 + number) for number in range(count)]


@pytest.mark.parametrize(
    ("between", "message", "is_stored"),
    [
        ([], AGAIN, False),
        ([AGAIN], AGAIN, False),
        (others(IN_FLIGHT - 1), AGAIN, False),
        ([replace(FIRST, qos=0, packet_id=None)] * IN_FLIGHT, AGAIN, False),
        ([], FIRST, True),
        ([], replace(AGAIN, packet_id=8), True),
        ([], replace(AGAIN, topic="t/B"), True),
        ([], replace(AGAIN, payload=b"other"), True),
        (others(IN_FLIGHT), AGAIN, True),
        ([replace(FIRST, payload=b"the id was free again")], AGAIN, True),
    ],
)
def test_only_a_dup_of_a_message_in_the_window_is_dropped(between, message, is_stored):
    window = Window()
    window.admit([FIRST, *between])

    assert window.admit([message]) == [message] * is_stored


@pytest.fixture
async def stack(new_telemetry, logged_errors):
    async with new_telemetry(roles=INGESTOR) as running:
        yield running


async def test_a_whole_window_that_was_committed_but_not_acknowledged_is_stored_once(
    stack, monkeypatch
):
    device, sent = new_device(), [b"same"] * (IN_FLIGHT + 50)
    with monkeypatch.context() as patch:
        patch.setattr(Subscription, "acknowledge", lambda *_: None)
        await stack.publish(device, *sent)
        await stack.stored(device, IN_FLIGHT)
        await stack.stop()

    await stack.start()
    await stack.publish(last := new_device(), b"last")
    await stack.stored(last, 1)

    assert await payloads(stack) == [*sent, b"last"]


async def test_a_dup_that_was_never_committed_is_stored_and_marked(stack, monkeypatch):
    device, store = new_device(), messages.store
    await stack.publish(device, b"same")
    await stack.stored(device, 1)

    async def fail_once(*_, **__):
        monkeypatch.setattr(messages, "store", store)
        raise ConnectionError

    monkeypatch.setattr(messages, "store", fail_once)
    await stack.publish(device, b"same")
    await stack.stored(device, 2)

    assert [row["redelivered"] for row in await rows(stack)] == [False, True]


@pytest.mark.parametrize("qos", [0, 1])
async def test_a_commit_whose_answer_was_lost_is_not_made_again(stack, monkeypatch, qos):
    device, store = new_device(), messages.store

    async def lose_the_answer(*arguments, **options):
        monkeypatch.setattr(messages, "store", store)
        await store(*arguments, **options)
        raise ConnectionError

    monkeypatch.setattr(messages, "store", lose_the_answer)
    await stack.publish(device, *numbered(1), qos=qos)
    await stack.stored(device, 1)
    await stack.publish(last := new_device(), b"last")
    await stack.stored(last, 1)

    assert await payloads(stack) == [*numbered(1), b"last"]


async def test_a_new_session_begins_with_an_empty_window(stack):
    device = new_device()
    await stack.publish(device, b"same")
    await stack.stored(device, 1)
    [row] = await rows(stack)
    again = replace(AGAIN, topic=row["topic"], packet_id=row["packet_id"])
    assert (await Window.committed(stack.postgres)).admit([again]) == []

    await stack.stop()
    await stack.start(mqtt={"client_id": new_device()})

    assert (await Window.committed(stack.postgres)).admit([again]) == [again]
