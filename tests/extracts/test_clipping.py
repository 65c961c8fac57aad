"""What a clip holds, by real GDAL and with no servers."""

import re
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from datadownload import v1
from datadownload_services.geodatabase.clipping import FORMATS, Clip
from datadownload_services.geodatabase.gdal import Gdal, GeodatabaseError
from datadownload_services.geodatabase.layers import WITH_SYSTEM_TABLES, read_definitions
from datadownload_services.runtime.settings import StartupError
from tests.extracts.extracts import column, layers_of, write_points
from tests.support.public_data import public_file

ODD_CODES = ["O'Brien", "x' OR '1'='1", 'say "a"', "ab", "AB", "a_", "a%", "a!", "01", "1", "鼓楼"]

each_format = pytest.mark.parametrize("extension", FORMATS)


@pytest.fixture
def gdal(geo_tools):
    return geo_tools.gdal


@pytest.fixture(scope="module")
async def odd(geo_tools, tmp_path_factory):
    path = tmp_path_factory.mktemp("odd") / "odd.gdb"
    rows = [{"code": code, "n": n, "big": 5_000_000_001 + n} for n, code in enumerate(ODD_CODES)]
    await write_points(geo_tools.gdal, path, [*rows, {"code": None, "n": None, "big": None}])
    return path


async def clip(gdal, source, output, field, codes):
    dataset = v1.Dataset(division_field=field)
    return await Clip(gdal, source, output).make(dataset, codes, lambda *_: None)


def geometries(geo_tools, path, layer, *options):
    """As WKT, since JSON has no M."""
    command = [geo_tools.gdal_dir / "ogrinfo", "-ro", "-q", "-fields=NO", *options, path, layer]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return re.findall(r"^  ([A-Z]+ Z?M? ?\(.*)", listed, re.MULTILINE)


@each_format
async def test_a_64_bit_field_stays_an_integer(gdal, odd, tmp_path, extension):
    await clip(gdal, odd, output := tmp_path / f"out.{extension}", "big", ["5000000001"])
    points = (await layers_of(gdal, output))["points"]
    assert [field["type"] for field in points["fields"] if field["name"] == "big"] == ["Integer64"]
    assert list(map(repr, column(points, "big"))) == ["5000000001"]


@pytest.mark.parametrize(
    "codes",
    [["O'Brien"], ["x' OR '1'='1", 'say "a"'], ["ab", "1", "鼓楼"], ["a_", "a%", "a!"]],
    ids=["quote", "sql", "case", "wildcards"],
)
async def test_a_code_is_a_value_and_matches_only_itself(gdal, odd, tmp_path, codes):
    await clip(gdal, odd, output := tmp_path / "out.gdb", "CODE", codes)
    assert column((await layers_of(gdal, output))["points"], "code") == codes


async def test_in_a_field_of_numbers_other_codes_match_nothing(gdal, odd, tmp_path):
    codes = ["2", "1) OR (1=1", "n", "4294967299"]
    await clip(gdal, odd, output := tmp_path / "out.gdb", "n", codes)
    assert column((await layers_of(gdal, output))["points"], "n") == [2]


async def test_five_thousand_codes_fit(gdal, odd, tmp_path):
    codes = ["AB", *(f"{'x' * 50}{number}" for number in range(4999))]
    contents = await clip(gdal, odd, tmp_path / "out.gdb", "code", codes)
    assert [layer.feature_count for layer in contents.layers] == [1]


async def test_a_division_without_features_gives_empty_layers(gdal, odd, tmp_path):
    await clip(gdal, odd, output := tmp_path / "out.gdb", "n", ["none"])
    assert (await layers_of(gdal, output))["points"]["features"] == []


@each_format
async def test_the_public_sample_keeps_its_domains_aliases_system_z_and_m(
    geo_tools, gdal, tmp_path, extension
):
    source, output = public_file("test_fgdb.gdb.zip"), tmp_path / f"out.{extension}"
    codes = ["3704000006", "5604100001"]
    contents = await clip(gdal, source, output, "FC_SEGMENT", codes)

    assert sum(layer.feature_count for layer in contents.layers) > 0
    assert "basetable" in contents.left_out_layers
    before, after = await gdal.describe("-so", source), await gdal.describe("-so", output)
    originals = {layer["name"]: layer for layer in before["layers"]}
    assert {layer["name"] for layer in after["layers"]} == {each.name for each in contents.layers}
    used = set()
    for layer in after["layers"]:
        original = originals[layer["name"]]
        for key in ("name", "type", "subType", "alias", "domainName"):
            ours, theirs = ([f.get(key) for f in each["fields"]] for each in (layer, original))
            assert ours == theirs, key
        if extension == "gdb":
            assert layer["fields"] == original["fields"]
        used |= {field["domainName"] for field in layer["fields"] if "domainName" in field}
        [ours], [theirs] = layer["geometryFields"], original["geometryFields"]
        assert ours["type"] == theirs["type"]
        assert ours["type"].endswith("ZM")
        assert ours["coordinateSystem"]["wkt"] == theirs["coordinateSystem"]["wkt"]
        where = ("-where", f"FC_SEGMENT IN ({', '.join(codes)})")
        wanted = geometries(geo_tools, source, layer["name"], *where)
        assert len(wanted) == layer["featureCount"]
        assert geometries(geo_tools, output, layer["name"]) == wanted
    # A GeoPackage cannot hold a domain that has no values.
    kept = {name for name in used if before["domains"][name]["codedValues"] or extension == "gdb"}
    assert len(kept) >= 5
    for name in kept:
        assert after["domains"][name]["codedValues"] == before["domains"][name]["codedValues"]


@each_format
async def test_measures_keep_their_values(geo_tools, gdal, tmp_path, extension):
    shapes = {
        "POINTZM": "POINT ZM (1 2 3 4.5)",
        "MULTILINESTRINGM": "MULTILINESTRING M ((1 2 7,3 4 8))",
    }
    source, output, text = (tmp_path / name for name in ("in.gdb", f"out.{extension}", "a.csv"))
    for name, shape in shapes.items():
        text.write_text(f'WKT,code\n"{shape}",a\n"{shape}",b\n')
        options = ("-nln", name.lower() + "s", "-nlt", name, "-oo", "KEEP_GEOM_COLUMNS=NO")
        await gdal.translate("-overwrite", "-of", "OpenFileGDB", *options, source, text)
    await clip(gdal, source, output, "code", ["a"])
    for name in shapes:
        original, _ = geometries(geo_tools, source, name.lower() + "s")
        assert "M (" in original
        assert geometries(geo_tools, output, name.lower() + "s") == [original]


async def test_a_copy_that_lacks_features_is_refused(gdal, odd, tmp_path, monkeypatch):
    translate = Gdal.translate
    monkeypatch.setattr(Gdal, "translate", lambda *given: translate(*given, "-limit", "1"))
    with pytest.raises(GeodatabaseError, match="points came to 1 features, but the source has 2"):
        await clip(gdal, odd, tmp_path / "out.gdb", "n", ["1", "2"])


async def test_a_damaged_source_fails_without_naming_its_folder(gdal, tmp_path):
    await write_points(gdal, source := tmp_path / "in.gdb", [{"code": "a" * 50}] * 100)
    table = max(source.glob("*.gdbtable"))
    table.write_bytes(table.read_bytes()[:-2000])
    with pytest.raises(GeodatabaseError, match="the layer points") as raised:
        await clip(gdal, source, tmp_path / "out.gdb", "code", ["a" * 50])
    assert str(tmp_path) not in str(raised.value)


@each_format
@pytest.mark.parametrize(("in_utc", "zone"), [("NO", ""), ("YES", "+00")])
@pytest.mark.parametrize("fields", ["code,plain,offset", "code,plain,big", "code,plain"])
async def test_date_times_keep_their_offset_or_their_lack_of_one(
    gdal, tmp_path, extension, in_utc, zone, fields
):
    source, output, text = (tmp_path / name for name in ("in.gdb", f"out.{extension}", "t.csv"))
    plain = [None, f"2026/06/01 08:00:00{zone}"]
    offset = ["2026/06/01 08:00:00+08", "2026/06/01 08:00:00.125-0330"]
    text.write_text(f"code,plain,offset,big\na,,{offset[0]},1\na,{plain[1]},{offset[1]},2\n")
    text.with_suffix(".csvt").write_text("String,DateTime,DateTime,Integer64")
    await gdal.translate(
        *("-select", fields, "-lco", "TARGET_ARCGIS_VERSION=ARCGIS_PRO_3_2_OR_LATER", source, text),
        *("-lco", "COLUMN_TYPES=plain=esriFieldTypeDate", "-lco", f"TIME_IN_UTC={in_utc}"),
    )
    await clip(gdal, source, output, "code", ["a"])

    copy = (await layers_of(gdal, output))["t"]
    assert column(copy, "plain") == plain
    if "offset" in fields:
        assert column(copy, "offset") == offset
    if extension == "gdb":
        assert await read_definitions(gdal, output) == await read_definitions(gdal, source)


@each_format
@pytest.mark.parametrize("shape", ["POINT", "POINTM"])
async def test_a_high_precision_date_time_keeps_its_milliseconds(gdal, tmp_path, extension, shape):
    source, output, text = (tmp_path / name for name in ("in.gdb", f"out.{extension}", "t.csv"))
    time = "2026/06/01 08:00:00.625"
    text.write_text(f"WKT,code,时间\nPOINT M (1 2 3),b,\nPOINT M (1 2 3),a,{time}\n")
    text.with_suffix(".csvt").write_text("WKT,String,DateTime")
    await gdal.translate("-nlt", shape, "-limit", "0", "-lco", "TIME_IN_UTC=NO", source, text)
    marked = "replace(Definition, '时间</Name>', '时间</Name><HighPrecision>true</HighPrecision>')"
    update = f"UPDATE GDB_Items SET Definition = {marked} WHERE Name = 't'"
    await gdal.execute(source, update, *WITH_SYSTEM_TABLES, "-dialect", "sqlite")
    await gdal.translate("-append", source, text)
    await clip(gdal, source, output, "code", ["a"])

    [feature] = (await layers_of(gdal, output))["t"]["features"]
    assert (feature["fid"], feature["properties"]["时间"]) == (2, time)
    if extension == "gdb":
        assert await read_definitions(gdal, output) == await read_definitions(gdal, source)


@each_format
async def test_a_chinese_alias_and_a_coded_domain_survive(gdal, tmp_path, extension):
    draft, source = tmp_path / "draft.gpkg", tmp_path / "in.gdb"
    await write_points(gdal, tmp_path / "plain.gdb", [{"code": "a", "material": "PE"}])
    await gdal.translate(draft, tmp_path / "plain.gdb")
    with closing(sqlite3.connect(draft)) as database:
        database.executescript(
            """
            CREATE TABLE gpkg_data_columns (
                table_name, column_name, name, title, description, mime_type, constraint_name);
            CREATE TABLE gpkg_data_column_constraints (constraint_name, constraint_type, value,
                min, min_is_inclusive, max, max_is_inclusive, description);
            INSERT INTO gpkg_data_columns (table_name, column_name, name, constraint_name)
                VALUES ('points', 'material', '管材', 'materials');
            INSERT INTO gpkg_data_column_constraints
                (constraint_name, constraint_type, value, description)
                VALUES ('materials', 'enum', 'PE', '聚乙烯');
            """
        )
    await gdal.translate(source, draft)
    await clip(gdal, source, output := tmp_path / f"out.{extension}", "code", ["a"])

    copy = await gdal.describe("-so", output)
    [field] = [each for each in copy["layers"][0]["fields"] if each["name"] == "material"]
    assert (field["alias"], field["domainName"]) == ("管材", "materials")
    assert copy["domains"]["materials"]["codedValues"] == {"PE": "聚乙烯"}


@pytest.fixture(scope="module")
async def three_layers(geo_tools, tmp_path_factory):
    path = tmp_path_factory.mktemp("three") / "three.gdb"
    for layer in ("roads", "管线", "wells"):
        await write_points(geo_tools.gdal, path, [{"code": "a"}], layer)
    return path


@pytest.mark.parametrize(
    "spoil",
    [
        lambda table: table.with_suffix(".gdbtable.cdf").touch(),
        lambda table: table.with_suffix(".gdbtable.sdc").touch(),
        lambda table: table.unlink(),
        lambda table: table.with_suffix(".gdbtablx").unlink(),
        lambda table: table.write_bytes(table.read_bytes()[:50]),
    ],
    ids=["cdf", "sdc", "missing", "no index of rows", "cut short"],
)
@pytest.mark.parametrize("is_zipped", [False, True])
async def test_a_layer_that_gdal_cannot_read_is_named(
    gdal, three_layers, tmp_path, spoil, is_zipped
):
    source = shutil.copytree(three_layers, tmp_path / "in.gdb")
    spoil(sorted(source.glob("*.gdbtable"))[-2])
    if is_zipped:
        source = tmp_path / shutil.make_archive(source, "zip", tmp_path, source.name)
    with pytest.raises(GeodatabaseError, match="GDAL cannot read the layer 管线: uncompress"):
        await clip(gdal, source, tmp_path / "out.gdb", "code", ["a"])


async def test_a_source_that_is_all_compressed_names_a_layer(gdal, three_layers, tmp_path):
    source = shutil.copytree(three_layers, tmp_path / "in.gdb")
    for table in sorted(source.glob("*.gdbtable"))[-3:]:
        table.with_suffix(".gdbtable.cdf").touch()
    with pytest.raises(GeodatabaseError, match="GDAL cannot read the layer roads"):
        await clip(gdal, source, tmp_path / "out.gdb", "code", ["a"])


async def test_a_raster_is_named_as_left_out(gdal, three_layers, tmp_path):
    """GDAL cannot write a raster, so this has only its tables' names, which GDAL does not list."""
    source = shutil.copytree(three_layers, tmp_path / "in.gdb")
    for name in ("relief", "fras_blk_relief", "fras_bnd_relief"):
        await write_points(gdal, source, [{"n": 1}], name)
    for table in sorted(source.glob("*.gdbtable"))[-3:]:
        table.unlink()
    contents = await clip(gdal, source, tmp_path / "out.gdb", "code", ["a"])
    assert (len(contents.layers), contents.left_out_layers) == (3, ["relief"])


async def test_a_missing_or_old_gdal_names_the_setting(tmp_path):
    with pytest.raises(StartupError, match=r"geo\.gdal_dir.*lacks ogr2ogr"):
        await Gdal.find(tmp_path)
    for name in ("ogr2ogr", "ogrinfo"):
        (tmp_path / name).write_text("#!/bin/sh\necho GDAL 3.6.2, released 2023/01/02\n")
        (tmp_path / name).chmod(0o755)
    with pytest.raises(StartupError, match=r"is GDAL 3\.6\.2; install GDAL 3\.9"):
        await Gdal.find(tmp_path)
