"""What a geodatabase holds, as far as a clip has to know."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from datadownload_services.geodatabase.gdal import Gdal, GeodatabaseError

# No other driver may look at a source: some of them read whatever a file points to.
AS_GEODATABASE = ("-if", "OpenFileGDB")
WITH_SYSTEM_TABLES = (*AS_GEODATABASE, "-oo", "LIST_ALL_TABLES=YES")
PLAIN_DATE_TIME = "esriFieldTypeDate"

# A raster's pixels are in a table of its name with this before it.
_PIXELS = "fras_blk_"


@dataclass(frozen=True)
class Field:
    name: str
    # GDAL's, such as "Integer" and "Int16".
    type: str
    subtype: str


@dataclass(frozen=True)
class Layer:
    name: str
    alias: str
    # The feature dataset that it is in.
    group: str
    fields: Sequence[Field]
    # GDAL's, such as "PointZM". Empty for a table.
    geometry_type: str
    # The origins and scales by which a geodatabase stores coordinates, such as "MOrigin".
    grid: Mapping[str, float]

    def field(self, name: str) -> Field | None:
        return next((each for each in self.fields if each.name.lower() == name.lower()), None)


@dataclass(frozen=True)
class Contents:
    layers: Sequence[Layer]
    rasters: Sequence[str]


@dataclass(frozen=True)
class Definition:
    """What ArcGIS notes about a layer, and GDAL does not show."""

    # By name, such as "esriFieldTypeGUID".
    field_types: Mapping[str, str]
    # Whether its date-times without an offset are in UTC, rather than in no stated zone.
    is_in_utc: bool
    # Its fields of date-times without an offset that hold fractions of a second.
    precise_fields: Sequence[str]


async def read_contents(gdal: Gdal, source: Path) -> Contents:
    """Refuses a source with a layer that GDAL cannot read.

    GDAL passes over some of those without a word, so the geodatabase's own list is the measure.
    """
    catalogue = await gdal.rows(*WITH_SYSTEM_TABLES, source, "GDB_SystemCatalog")
    names = [row["Name"] for row in catalogue]
    rasters = [name for name in names if _PIXELS + name in names]
    tables = [
        name
        for name in names
        if name not in rasters and not name.lower().startswith(("gdb_", "fras_"))
    ]
    try:
        described = await _describe(gdal, source)
    except GeodatabaseError:
        if culprit := await _first_unreadable(gdal, source, tables):
            raise _unreadable([culprit]) from None
        raise
    groups = {
        name: group["name"]
        for group in described.get("rootGroup", {}).get("groups", ())
        for name in group["layerNames"]
    }
    layers = [_layer(each, groups.get(each["name"], "")) for each in described["layers"]]
    listed = {layer.name for layer in layers}
    if skipped := [name for name in tables if name not in listed]:
        raise _unreadable(skipped)
    return Contents(layers, [name for name in rasters if name not in listed])


async def read_definitions(gdal: Gdal, source: Path) -> dict[str, Definition]:
    """By layer."""
    where = ("-where", "Definition LIKE '%<GPFieldInfoEx %'")
    items = await gdal.rows(*WITH_SYSTEM_TABLES, *where, source, "GDB_Items")
    return {item["Name"]: _definition(item["Definition"]) for item in items}


def fields_of(described: Any) -> list[Field]:
    return [Field(f["name"], f["type"], f.get("subType", "")) for f in described["fields"]]


def _layer(described: Any, group: str) -> Layer:
    geometry: Any = next(iter(described["geometryFields"]), {})
    return Layer(
        name=described["name"],
        alias=described.get("metadata", {}).get("", {}).get("ALIAS_NAME", ""),
        group=group,
        fields=fields_of(described),
        geometry_type=geometry.get("type", ""),
        grid=geometry.get("coordinatePrecisionFormatSpecificOptions", {}).get(
            "FileGeodatabase", {}
        ),
    )


def _definition(xml: str) -> Definition:
    root = ElementTree.fromstring(xml)
    fields = {field.findtext("Name", ""): field for field in root.iter("GPFieldInfoEx")}
    return Definition(
        {name: field.findtext("FieldType", "") for name, field in fields.items()},
        is_in_utc=root.findtext("IsTimeInUTC", "").strip() == "true",
        precise_fields=[
            name
            for name, field in fields.items()
            if field.findtext("FieldType") == PLAIN_DATE_TIME
            and field.findtext("HighPrecision") == "true"
        ],
    )


async def _describe(gdal: Gdal, source: Path, *layers: str) -> Any:
    return await gdal.describe(*AS_GEODATABASE, "-so", "-nocount", source, *layers)


async def _first_unreadable(gdal: Gdal, source: Path, names: Sequence[str]) -> str | None:
    """By halving, since GDAL's errors name no layer."""
    try:
        if names:
            await _describe(gdal, source, *names)
    except GeodatabaseError:
        if not (half := len(names) // 2):
            return names[0]
        first = await _first_unreadable(gdal, source, names[:half])
        return first or await _first_unreadable(gdal, source, names[half:])
    return None


def _unreadable(names: Sequence[str]) -> GeodatabaseError:
    more = f" and {len(names) - 10:,} more" if names[10:] else ""
    which = f"layers {', '.join(names[:10])}{more}" if names[1:] else f"layer {names[0]}"
    return GeodatabaseError(
        f"GDAL cannot read the {which}: uncompress the geodatabase in ArcGIS if it is compressed "
        "(CDF, SDC), or else replace its missing or damaged files"
    )
