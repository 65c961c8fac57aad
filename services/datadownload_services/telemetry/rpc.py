"""TelemetryService's messages in and out."""

from contextlib import aclosing
from dataclasses import dataclass

from datadownload import v1
from datadownload_services.runtime.access import Caller
from datadownload_services.runtime.files import FileStream
from datadownload_services.runtime.outbox import Outbox
from datadownload_services.runtime.paging import check_batch
from datadownload_services.telemetry.devices import Devices
from datadownload_services.telemetry.raw_files import RawFiles
from datadownload_services.telemetry.spans import Span


@dataclass(frozen=True, kw_only=True)
class TelemetryRpc:
    devices: Devices
    raw_files: RawFiles
    outbox: Outbox

    async def find_devices(
        self, request: v1.FindDevicesRequest, _: Caller
    ) -> v1.FindDevicesResponse:
        check_batch("ids", request.ids)
        known = await self.devices.known(request.ids)
        return v1.FindDevicesResponse(known_ids=[device.id for device in known])

    async def open_device_raw(self, request: v1.OpenDeviceRawRequest, caller: Caller) -> FileStream:
        # TaskService fetches for everybody, and checks and audits each user itself.
        user = v1.User(admin=True) if caller.service else caller.user
        span, device = Span.of(request), await self.devices.get(request.id, user)
        file = self.raw_files.open(device, span, request.read)
        if not caller.service:
            file = self.outbox.audit_download(
                file, request.read, user, "device.download", device.id
            )
        async with aclosing(file) as chunks:
            async for chunk in chunks:
                yield chunk
