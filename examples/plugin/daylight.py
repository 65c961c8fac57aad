"""A kind, and a type of source that serves it."""

import math
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from datadownload import v1
from datadownload_services import plugins

DAYLIGHT = plugins.Declaration(
    description="How long the sun is up.", columns={"hours": "number", "polar": "boolean"}
)


class Place(BaseModel):
    latitude: float
    zone: ZoneInfo


class AlmanacSettings(plugins.SourceSettings):
    places: dict[str, Place]


class Almanac(plugins.Source[AlmanacSettings]):
    settings_class = AlmanacSettings

    def __init__(self, name: str, settings: AlmanacSettings, kinds: plugins.Kinds) -> None:
        super().__init__(name, settings, kinds)
        self.knows_sites = True
        self.serve(
            "daylight", {serial: place.latitude for serial, place in settings.places.items()}
        )

    async def site(self, serial: str) -> plugins.Site | None:
        place = self.settings.places.get(serial)
        return plugins.Site(plugins.choose_zone(place.zone.key, None)) if place else None

    async def fetch(
        self, kind: plugins.Kind, unit: v1.Unit, uploading: plugins.WhileUploading
    ) -> plugins.Parts:
        if unit.site not in self.settings.places:
            raise plugins.Rejected(f"the almanac has no latitude for {unit.site}")
        day = plugins.LocalDay.of(unit).date.timetuple().tm_yday
        declination = math.radians(-23.44) * math.cos(2 * math.pi * (day + 10) / 365)
        latitude = math.radians(self.settings.places[unit.site].latitude)
        cosine = -math.tan(latitude) * math.tan(declination)
        hours = 24 * math.acos(min(max(cosine, -1), 1)) / math.pi
        row = {"hours": round(hours, 2), "polar": abs(cosine) >= 1}
        for part in plugins.parts_from_rows(kind.tables[0], [row]):
            yield part
