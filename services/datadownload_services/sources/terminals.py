"""The source of `gnss-raw`: what TelemetryService has received."""

from collections.abc import Collection, Sequence
from contextlib import aclosing

from datadownload import v1
from datadownload.errors import TRANSIENT, ApiError
from datadownload.v1 import stubs
from datadownload_services.kinds.days import LocalDay
from datadownload_services.kinds.kind import Kind
from datadownload_services.kinds.registry import Kinds
from datadownload_services.runtime.clock import timestamp
from datadownload_services.sources.errors import Invalid, SourceError
from datadownload_services.sources.source import Parts, Source, SourceSettings, WhileUploading

NAME = "telemetry"


class Terminals(Source[SourceSettings]):
    """Without `service`, it only says what it would serve."""

    def __init__(
        self, kinds: Kinds, service: stubs.TelemetryService | None, *, simulated: bool
    ) -> None:
        super().__init__(
            NAME, SourceSettings(simulated=simulated, max_concurrent_requests=4), kinds
        )
        self._service = service
        for kind in kinds:
            if kind.of_terminals:
                self.mappings[kind.name], self.rules[kind.name] = {}, v1.DayRules()

    async def known(self, ids: Sequence[str]) -> Collection[str]:
        assert self._service
        try:
            return set((await self._service.find_devices(v1.FindDevicesRequest(ids=ids))).known_ids)
        except TRANSIENT as error:
            raise SourceError(error.message) from None

    async def fetch(self, kind: Kind, unit: v1.Unit, uploading: WhileUploading) -> Parts:
        assert self._service
        day = LocalDay.of(unit)
        request = v1.OpenDeviceRawRequest(
            id=unit.device, start=timestamp(day.start), end=timestamp(day.end)
        )
        try:
            async with aclosing(self._service.open_device_raw(request)) as chunks:
                async for chunk in chunks:
                    if (info := chunk.info).size or info.doubts:
                        yield v1.BodyPart(file=v1.ListedFile(name=info.name), doubts=info.doubts)
                    if data := chunk.data:
                        yield v1.BodyPart(chunk=data)
        except ApiError as error:
            raise (SourceError if isinstance(error, TRANSIENT) else Invalid)(
                error.message
            ) from None
