"""A site's power and charge through one day."""

from typing import BinaryIO

from datadownload import v1
from datadownload_services.formats.chart import Series, write_chart
from datadownload_services.kinds import views
from datadownload_services.kinds.column_types import INTEGER, LOCAL_TIME, NUMBER
from datadownload_services.kinds.days import LocalDay
from datadownload_services.kinds.kind import Kind
from datadownload_services.kinds.renderers import Body, Renderer, as_csv, json_rows, write_envelope
from datadownload_services.kinds.tables import Table, fields_of
from datadownload_services.kinds.views import View

_FIELDS = fields_of(
    device_time=LOCAL_TIME,
    power_fhp=NUMBER,
    power_gen=NUMBER,
    power_load=NUMBER,
    power_sun=NUMBER,
    power_uti=NUMBER,
    soc=NUMBER,
    kwh_total=NUMBER,
    run_status=INTEGER,
)
_POINTS = views.rows_of("power_flow_point")
_METRICS = (
    views.number("powerFhp", "power_fhp"),
    views.number("powerGen", "power_gen"),
    views.number("powerLoad", "power_load"),
    views.number("powerSun", "power_sun"),
    views.number("powerUti", "power_uti"),
    views.number("soc", "soc"),
    views.number("kwhTotal", "kwh_total"),
    views.integer("runStatus", "run_status"),
)
_SERIES = {
    "power_sun": Series("Solar", "kW"),
    "power_fhp": Series("Battery", "kW"),
    "power_uti": Series("Grid", "kW"),
    "power_load": Series("Load", "kW"),
    "power_gen": Series("Generator", "kW"),
    "soc": Series("State of charge", "%"),
    "kwh_total": Series("Energy", "kWh"),
    "run_status": Series("Run status", ""),
}
_LOCAL_TIME = views.time("deviceTimeLocal", "device_time_local", raw="device_time_raw")

_JSON = View(
    "PowerFlow", _POINTS, (*views.local_time_fields("deviceTime", "device_time"), *_METRICS)
)
_SHEET = View(
    "PowerFlow",
    _POINTS,
    (_LOCAL_TIME, views.instant("deviceTimeUtc", "device_time_utc"), *_METRICS),
)
_META = View("PowerFlow", views.rows_of("power_flow_meta"), (views.integer("index", "index"),))
_CHART = View(
    "PowerFlow",
    _POINTS,
    (
        views.time("deviceTimeUtc", views.in_utc("device_time_utc")),
        views.time("deviceTimeLocal", "device_time_local"),
        *(views.number(series.label, column) for column, series in _SERIES.items()),
    ),
)


def _write_html(body: Body, out: BinaryIO) -> None:
    unit = body.document.unit
    day = LocalDay.of(unit)
    simulated = " · simulated data" if unit.source.simulated else ""
    write_chart(
        out,
        title=f"{unit.site} · {unit.date}",
        subtitle=f"Power flow · times in {unit.zone.name}{simulated}",
        series=list(_SERIES.values()),
        day=(day.start, day.end),
        batches=_CHART.batches(body.run),
    )


def _write_json(body: Body, out: BinaryIO) -> None:
    meta = list(_META.batches(body.run))
    index = meta[0][0][0].as_py() if meta else None
    write_envelope(out, body, json_rows(_JSON, body.run), {"index": index})


KIND = Kind(
    name="power-flow",
    description="Solar, battery, grid and load power, and the state of charge, through the day.",
    folder="PowerFlow",
    storage=v1.STORAGE_TYPE_ROWS,
    tables=(
        Table("power_flow_meta", fields_of(index=INTEGER), counted=False),
        Table("power_flow_point", _FIELDS, samples=True),
    ),
    usual_interval=300,
    flat=views.flat_table("power_flow_point", _JSON, "device_time"),
    renderers={
        "html": Renderer(_write_html, [_CHART]),
        "json": Renderer(_write_json, [_META, _JSON]),
        "csv": as_csv(_SHEET),
    },
)
