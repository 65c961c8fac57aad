"""What a geodatabase holds, as far as a clip has to know."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from datadownload_services.geodatabase.gdal import Gdal

# No other driver may look at a source: some of them read whatever a file points to.
AS_GEODATABASE = ("-if", "OpenFileGDB")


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


async def read_layers(gdal: Gdal, source: Path) -> list[Layer]:
    described = await gdal.describe(*AS_GEODATABASE, "-so", "-nocount", source)
    groups = {
        name: group["name"]
        for group in described.get("rootGroup", {}).get("groups", ())
        for name in group["layerNames"]
    }
    return [_layer(each, groups.get(each["name"], "")) for each in described["layers"]]


async def read_id_fields(gdal: Gdal, source: Path) -> dict[str, dict[str, str]]:
    """By layer, the ArcGIS types of its GUID and GlobalID fields, which GDAL shows as text."""
    items = await gdal.rows(
        *(*AS_GEODATABASE, "-oo", "LIST_ALL_TABLES=YES"),
        *("-where", "Definition LIKE '%<GPFieldInfoEx %'", source, "GDB_Items"),
    )
    return {item["Name"]: _id_fields(item["Definition"]) for item in items}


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


def _id_fields(definition: str) -> dict[str, str]:
    fields = ElementTree.fromstring(definition).iter("GPFieldInfoEx")
    types = {field.findtext("Name", ""): field.findtext("FieldType", "") for field in fields}
    return {name: type_ for name, type_ in types.items() if type_.endswith(("GUID", "GlobalID"))}
