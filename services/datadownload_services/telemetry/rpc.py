"""TelemetryService's messages in and out."""

from dataclasses import dataclass

from datadownload import v1
from datadownload_services.runtime.access import Caller
from datadownload_services.runtime.paging import check_batch
from datadownload_services.telemetry.devices import Devices


@dataclass(frozen=True, kw_only=True)
class TelemetryRpc:
    devices: Devices

    async def find_devices(
        self, request: v1.FindDevicesRequest, _: Caller
    ) -> v1.FindDevicesResponse:
        check_batch("ids", request.ids)
        known = await self.devices.known(request.ids)
        return v1.FindDevicesResponse(known_ids=[device.id for device in known])
