"""Endless watches and replays, against a scripted server."""

import json

import pytest

from datadownload import NotFound, Unavailable, v1
from tests.client.samples import in_turn, requests

DOWN = Unavailable("restarting")


def update(*message_ids):
    events = [v1.DeviceEvent(message_id=number, gga={"quality": 0}) for number in message_ids]
    return v1.DeviceUpdate(device={"id": "a/b", "simulated": True}, events=events)


async def test_a_watch_outlasts_breaks_until_it_is_refused(backend, scripted_client):
    backend.script["WatchDevice"] = in_turn(
        [update(1), DOWN], [DOWN], [update(2)], [update(3), NotFound("there is no device")]
    )
    updates = scripted_client.devices.watch("a/b")
    assert [await anext(updates) for _ in range(3)] == [update(1), update(2), update(3)]
    with pytest.raises(NotFound):
        await anext(updates)
    assert {request.id for request in requests(backend, "WatchDevice")} == {"a/b"}


async def test_the_command_prints_each_event_on_a_line_across_a_break(backend, scripted_cli):
    backend.script["WatchDevice"] = in_turn([update(), update(1, 2), DOWN], [update(3, 4)])
    result = await scripted_cli("device", "watch", "a/b", "--events", "--json", "--limit", 3)
    assert [json.loads(line)["messageId"] for line in result.stdout.splitlines()] == ["1", "2", "3"]
    assert result.stderr == "This data is simulated.\n"


async def test_a_replay_counts_over_all_pages(backend, scripted_client):
    backend.script["ReplayMessages"] = in_turn(
        [v1.ReplayMessagesResponse(replayed_count=5, next_page_token="more")],
        [v1.ReplayMessagesResponse(replayed_count=2)],
    )
    assert await scripted_client.devices.replay("D", only_failed=True) == 7
    assert requests(backend, "ReplayMessages")[-1] == v1.ReplayMessagesRequest(
        device_id="D", only_failed=True, page_token="more"
    )
