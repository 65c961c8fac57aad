"""Every row of a repeated hour gets its own instant and day, however the reply is served."""

from datetime import date, datetime, timedelta
from itertools import compress
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from aiohttp import web

from datadownload import v1
from datadownload_services.document.store import loading
from datadownload_services.document.store.loading import Load
from datadownload_services.kinds.days import LocalDay
from datadownload_services.kinds.timeline import micros
from datadownload_services.runtime.objects.spool import Spool
from datadownload_services.trust.body import RowsCheck
from tests.support.configured import serving

KIND = '[kinds.k]\ncolumns = { at = "time", dev = "text", n = "integer" }\nsamples = true\n'
PAGED = 'url = "/?s={site}&d={date}&o={offset}"\nrows = "rows"\npaging = { by = "offset" }'


async def stored(source, day):
    """The columns that would be loaded."""
    kind, parts = source.sources.offered.get("k"), await source.parts("k", "A", *day)
    unit = v1.Unit(kind="k", date=day[0], zone=v1.Zone(name=day[1]))
    check, [table] = RowsCheck(kind, unit, source.sources.served(kind).rules), kind.tables
    for part in parts:
        check.add(part)
    with Spool() as body:
        for part in parts:
            body.append(part)
        batches = [batch for _, batch in loading._batches([Load(kind, "00", body, check.finish())])]
    at, _, n = (field.name for field in table.fields)
    columns = pa.Table.from_batches(batches).select([n, f"{at}_utc", f"{at}_local", f"{at}_raw"])
    counts = (c.cast(pa.int64()) if pa.types.is_timestamp(c.type) else c for c in columns.columns)
    return sorted(zip(*(column.to_pylist() for column in counts), strict=True))


@pytest.mark.parametrize("via", ["pages", "long file"])
@pytest.mark.parametrize("stamps", ["start", "end"])
@pytest.mark.parametrize(("order", "minutes"), [("time", 60), ("reverse", 15), ("clock", 15)])
@pytest.mark.parametrize(
    ("day", "site", "clock"),
    [
        ("2025-10-26", "Europe/London", "Europe/Brussels"),
        ("2025-10-25", "UTC", "Europe/Brussels"),
        ("2025-10-26", "UTC", "Europe/Brussels"),
        ("2025-11-01", "America/Havana", "America/Havana"),
        ("2025-11-02", "America/Havana", "America/Havana"),
    ],
)
async def test_each_row_gets_its_instant(
    configure, tmp_path, day, site, clock, order, minutes, stamps, via
):
    local, step = LocalDay(date.fromisoformat(day), ZoneInfo(site)), timedelta(minutes=minutes)
    first, last = (local.midnight(n) for n in ((0, 1) if via == "pages" else (-1, 2)))
    shift = step * (stamps == "end")
    times = [first + shift + step * (n // 2) for n in range(2 * ((last - first) // step))]
    rows = [
        {"at": f"{at.astimezone(ZoneInfo(clock)):%Y-%m-%d %H:%M}", "dev": "ab"[n % 2], "n": n}
        for n, at in enumerate(times)
    ][:: -1 if order == "reverse" else 1]
    if order == "clock":
        rows.sort(key=lambda row: (row["at"], row["dev"]))
    lines = "".join("{at},{dev},{n}\n".format(**row) for row in rows)
    (tmp_path / "A.csv").write_text(f"at,dev,n\n{lines}")

    async def page(request):
        return web.json_response({"rows": rows[int(request.query["o"]) :][:7]})

    async with serving(page) as url:
        place = f'url = "{url}"' if via == "pages" else 'type = "files"\nfolder = "."'
        mapping = PAGED if via == "pages" else 'path = "{site}.csv"'
        source = await configure(
            f"{KIND}[sources.s]\n{place}\n[sources.s.kinds.k]\n{mapping}\n"
            f'key = ["at", "dev"]\ntime_zone = "{clock}"'
        )
        found = await stored(source, (day, site))

    own = list(compress(enumerate(times), (local.start <= t - shift < local.end for t in times)))
    assert [row[:3] for row in found] == [
        (n, micros(at), micros(at.astimezone(local.zone).replace(tzinfo=None))) for n, at in own
    ]
    if site != clock:
        assert [datetime.fromisoformat(row[3].decode()) for row in found] == [at for _, at in own]
