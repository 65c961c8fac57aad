"""An export module: the time zones, with the time in each."""

from collections.abc import Mapping
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from datadownload import InvalidArgument, v1
from datadownload_services import plugins

NAMES = sorted(available_timezones())


async def build(user: v1.User, filters: Mapping[str, str]) -> plugins.ExportTable:
    names = [name for name in NAMES if name.startswith(filters.get("prefix", ""))]
    if not names:
        raise InvalidArgument.of("filters.prefix", "no zone begins with it")
    rows = [{"zone": name, "now": f"{datetime.now(ZoneInfo(name)):%H:%M %z}"} for name in names]
    return plugins.table_of_rows("Time zones", rows, {"zone": "Zone", "now": "Local time"})


ZONES = plugins.ExportModule("Time zones", build, filters=["prefix"], admin_only=False)
