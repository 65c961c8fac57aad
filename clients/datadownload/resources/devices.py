"""`client.devices`"""

from collections.abc import AsyncGenerator
from datetime import datetime

from datadownload import v1
from datadownload.arguments import FilePath, Strings, strings, timestamp
from datadownload.channel import Channel
from datadownload.paging import PAGE_SIZE, pages, rows
from datadownload.progress import OnProgress
from datadownload.resources.links import link_to
from datadownload.saving import save
from datadownload.v1.stubs import TelemetryService


class AsyncDevices:
    """GNSS terminals. `start` is included, `end` is not, and either may be left out."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._service = TelemetryService(channel)

    def list(self, *, search: str = "") -> AsyncGenerator[v1.GnssDevice, None]:
        """The devices that the caller may see, by id. `search` is text that the id holds."""
        request = v1.ListDevicesRequest(search=search, page_size=PAGE_SIZE)
        return rows(self._service.list_devices, request, lambda page: page.devices)

    async def get(self, device_id: str) -> v1.GnssDevice:
        """A device with its latest state."""
        return await self._service.get_device(v1.GetDeviceRequest(id=device_id))

    def watch(self, device_id: str) -> AsyncGenerator[v1.DeviceUpdate, None]:
        """The device now, and then its new state and events, without end.

        It reconnects after a break, and goes on from the state at that time. Use `events` for
        those that came meanwhile.
        """
        request = v1.WatchDeviceRequest(id=device_id)
        return self._channel.watch(lambda: self._service.watch_device(request), lambda _: False)

    def events(
        self,
        device_id: str,
        *,
        start: datetime | None = None,
        end: datetime | None = None,
        types: Strings = (),
        newest_first: bool = False,
    ) -> AsyncGenerator[v1.DeviceEvent, None]:
        """What was parsed, by the device's own time. A type is such as `nmea_gga`."""
        request = v1.ListDeviceEventsRequest(
            id=device_id,
            start=timestamp(start),
            end=timestamp(end),
            types=strings(types),
            newest_first=newest_first,
            page_size=PAGE_SIZE,
        )
        return rows(self._service.list_device_events, request, lambda page: page.events)

    def messages(
        self,
        device_id: str,
        *,
        start: datetime | None = None,
        end: datetime | None = None,
        state: v1.ParseState.ValueType = v1.PARSE_STATE_UNSPECIFIED,
    ) -> AsyncGenerator[v1.RawMessage, None]:
        """The messages that are not yet archived, as they arrived, with how parsing went."""
        request = v1.ListDeviceMessagesRequest(
            id=device_id,
            start=timestamp(start),
            end=timestamp(end),
            state=state,
            page_size=PAGE_SIZE,
        )
        return rows(self._service.list_device_messages, request, lambda page: page.messages)

    def gaps(
        self, *, start: datetime | None = None, end: datetime | None = None
    ) -> AsyncGenerator[v1.IngestGap, None]:
        """The periods in which any device's messages may have been lost, the latest first."""
        request = v1.ListIngestGapsRequest(
            start=timestamp(start), end=timestamp(end), page_size=PAGE_SIZE
        )
        return rows(self._service.list_ingest_gaps, request, lambda page: page.gaps)

    async def save_raw(
        self,
        device_id: str,
        *,
        output: FilePath,
        start: datetime | None = None,
        end: datetime | None = None,
        on_progress: OnProgress | None = None,
    ) -> v1.FileInfo:
        """Save the bytes that arrived in a range, resuming after breaks and checking SHA-256.

        The result has `doubts` if the range overlaps one of the `gaps`.
        """
        return await save(self._channel, _raw(device_id, start, end), output, on_progress)

    async def link(
        self, device_id: str, *, start: datetime | None = None, end: datetime | None = None
    ) -> v1.Link:
        """A short-lived link to the bytes of a range, which works without a token."""
        return await link_to(self._channel, _raw(device_id, start, end))

    async def replay(
        self,
        device_id: str = "",
        *,
        start: datetime | None = None,
        end: datetime | None = None,
        only_failed: bool = False,
    ) -> int:
        """Have messages parsed again, and count them. No id means every device. For admins."""
        request = v1.ReplayMessagesRequest(
            device_id=device_id, start=timestamp(start), end=timestamp(end), only_failed=only_failed
        )
        replies = pages(self._service.replay_messages, request)
        return sum([page.replayed_count async for page in replies])


def _raw(device_id: str, start: datetime | None, end: datetime | None) -> v1.OpenDeviceRawRequest:
    return v1.OpenDeviceRawRequest(id=device_id, start=timestamp(start), end=timestamp(end))
