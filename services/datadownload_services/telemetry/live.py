"""Devices with their latest state, now and as it changes.

Watches poll PostgreSQL, so that telemetry needs no other store to be live.
"""

import asyncio
from collections.abc import AsyncGenerator

from datadownload import v1
from datadownload_services.runtime.threads import in_thread
from datadownload_services.telemetry.gnss.state import State
from datadownload_services.telemetry.gnss.summary import summarise
from datadownload_services.telemetry.store.devices import Devices
from datadownload_services.telemetry.store.event_reading import Bookmark, Events

_LIST_INTERVAL = 0.5
_DEVICE_INTERVAL = 0.25


class LiveDevices:
    def __init__(self, devices: Devices, events: Events) -> None:
        self._devices = devices
        self._events = events

    async def page(
        self, request: v1.ListDevicesRequest | v1.WatchDevicesRequest, user: v1.User
    ) -> v1.ListDevicesResponse:
        devices, token = await self._devices.page(request, user)
        states = await self._devices.states([device.id for device in devices])

        def reply() -> v1.ListDevicesResponse:
            by_id = {device.id: device for device in devices}
            for device_id, parts, _ in states:
                by_id[device_id].state.CopyFrom(summarise(State.load(parts), with_satellites=False))
            return v1.ListDevicesResponse(devices=devices, next_page_token=token)

        return await in_thread(reply)

    async def watch_page(
        self, request: v1.WatchDevicesRequest, user: v1.User
    ) -> AsyncGenerator[v1.ListDevicesResponse, None]:
        sent = None
        while True:
            if (page := await self.page(request, user)) != sent:
                yield (sent := page)
            await asyncio.sleep(_LIST_INTERVAL)

    async def get(self, device_id: str, user: v1.User) -> v1.GnssDevice:
        return (await self._read(device_id, user))[0]

    async def watch(self, device_id: str, user: v1.User) -> AsyncGenerator[v1.DeviceUpdate, None]:
        sent, last_sequence = await self._read(device_id, user)
        bookmark = Bookmark(last_sequence)
        yield v1.DeviceUpdate(device=sent)
        while True:
            if bookmark == Bookmark(last_sequence):
                await asyncio.sleep(_DEVICE_INTERVAL)
            device, last_sequence = await self._read(device_id, user)
            events: list[v1.DeviceEvent] = []
            if bookmark != Bookmark(last_sequence):
                events, bookmark = await self._events.stored_after(
                    device_id, bookmark, last_sequence
                )
            if events or device != sent:
                yield v1.DeviceUpdate(device=(sent := device), events=events)

    async def _read(self, device_id: str, user: v1.User) -> tuple[v1.GnssDevice, int]:
        """With the sequence of the last events that its state has taken in."""
        device = await self._devices.get(device_id, user)
        for _, parts, last_sequence in await self._devices.states([device_id]):
            device.state.CopyFrom(summarise(State.load(parts)))
            return device, last_sequence
        return device, 0
