"""An extract from its request to its ZIP, and the clips behind it."""

import asyncio
import zipfile

import pytest

from datadownload import FailedPrecondition, InvalidArgument, v1
from datadownload_services.geodatabase.clipping import FORMATS, Clip
from datadownload_services.kinds import geo_extract
from datadownload_services.local.demo import geodatabase as demo
from datadownload_services.package.extracts.clips import Clips
from tests.extracts.extracts import (
    HARBOUR,
    NORTH,
    column,
    ended,
    extracted,
    layers_of,
    opened,
    submit,
    write_points,
)
from tests.integration.package.zips import API
from tests.support.geo import unpack
from tests.support.pauses import paused
from tests.support.waiting import collect, eventually


async def clips_of(stack, dataset):
    return await collect(stack.admin.documents.list(kind="geo-extract", site=dataset.id))


async def own_source(stack, name, values):
    rows = [{"township": "990102001", "value": value} for value in values]
    await write_points(stack.gdal, stack.geo_folder / name, rows)
    return name


@pytest.mark.parametrize("extension", FORMATS)
async def test_an_extract_holds_exactly_the_divisions_features(stack, user, tmp_path, extension):
    dataset = await stack.dataset(name=f"地块 {extension}", shared_layers=[demo.SHARED_LAYER])
    job = await extracted(user, dataset, NORTH, format=extension)
    path, report = await opened(stack, user, job, tmp_path)

    assert path.name == f"地块 {extension}_{NORTH}.{extension}"
    source = await layers_of(stack.gdal, stack.geo_folder / demo.SOURCE)
    layers = await layers_of(stack.gdal, path)
    assert set(layers) == {"parcels", "wells", "land_uses"}
    for name, layer in layers.items():
        wanted = [
            feature
            for feature in source[name]["features"]
            if name == demo.SHARED_LAYER or feature["properties"]["township"].startswith("9901")
        ]
        assert layer["features"] == wanted
    counts = {"parcels": 150, "wells": 24, "land_uses": 4}
    assert {each["name"]: each["featureCount"] for each in report["layers"]} == counts
    assert {each.name: each.feature_count for each in job.extract.contents.layers} == counts
    assert report["leftOutLayers"] == job.extract.contents.left_out_layers == ["survey_notes"]
    assert (job.extract.layer_count, job.extract.feature_count) == (3, 178)
    assert job.extract.empty_reason == report["emptyReason"] == ""
    assert not path.with_name("NO_FEATURES.txt").exists()
    assert job.title == f"地块 {extension}: North City"
    await eventually(user.notifications.unread_count, equals=1)


@pytest.mark.parametrize(
    ("shared", "ending"), [([], "."), ([demo.SHARED_LAYER], " apart from its shared layers.")]
)
async def test_an_extract_with_no_feature_says_so(stack, user, tmp_path, shared, ending):
    await stack.admin.divisions.set("sea", ["000"])
    dataset = await stack.dataset(shared_layers=shared)
    job = await extracted(user, dataset, "sea")
    path, report = await opened(stack, user, job, tmp_path)

    reason = job.extract.empty_reason
    said = f"{dataset.name} has no features in division sea, so this extract is empty{ending}"
    assert reason.startswith(said)
    assert report["emptyReason"] == reason
    assert path.with_name("NO_FEATURES.txt").read_text() == f"{reason}\n"
    [listed] = (await stack.http(user.token).get(f"{API}/packages")).json()["packages"]
    assert listed["extract"]["emptyReason"] == reason


async def test_a_layer_that_gdal_skips_fails_the_job_and_refuses_a_new_dataset(stack, user):
    source = stack.geo_folder / await own_source(stack, "compressed.gdb", [1])
    await write_points(stack.gdal, source, [{"township": "990102001"}], "pipes")
    dataset = await stack.dataset(source=source.name)
    await extracted(user, dataset)
    max(source.glob("*.gdbtable")).with_suffix(".gdbtable.cdf").touch()

    job = await ended(user, dataset)
    assert job.state == v1.PACKAGE_STATE_FAILED
    assert job.error.startswith("GDAL cannot read the layer pipes")
    with pytest.raises(InvalidArgument, match="source: GDAL cannot read the layer pipes"):
        await stack.dataset(source=source.name)


async def test_a_clip_by_an_earlier_method_is_replaced(stack, user, dataset, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(geo_extract, "_METHOD", "1")
        await extracted(user, dataset)
    assert not (await extracted(user, dataset)).extract.reused

    async def methods():
        return [clip.unit.parameters["method"] for clip in await clips_of(stack, dataset)]

    await eventually(methods, equals=[geo_extract._METHOD])


async def test_the_zip_opens_with_its_password_and_not_without(stack, user, dataset, tmp_path):
    job = await extracted(user, dataset)
    await user.packages.save(job, output=(path := tmp_path / "extract.zip"))
    password = job.extract.password

    assert len(password) == 16
    for wrong in ("", password.swapcase()):
        assert not unpack(stack.seven_zip, path, wrong, tmp_path / "wrong")
    assert not any(
        file.stat().st_size for file in (tmp_path / "wrong").rglob("*.*") if file.is_file()
    )
    assert unpack(stack.seven_zip, path, password, tmp_path / "right")
    with zipfile.ZipFile(path) as archive:
        assert {(each.compress_type, each.flag_bits & 1) for each in archive.infolist()} == {
            (99, 1)
        }


async def test_another_system_submits_polls_and_downloads_with_a_token(stack, user, dataset):
    http = stack.http(user.token)
    asked = {"dataset": dataset.name, "divisionCode": HARBOUR}
    with paused(Clips, "obtain") as working:
        job = (await http.post(f"{API}/extracts", json=asked)).json()
        await working.reached()
        running = (await http.get(f"{API}/packages/{job['id']}")).json()
        assert (await http.post(f"{API}/extracts", json=asked)).json()["id"] == job["id"]
    await user.packages.wait(job["id"])
    done = (await http.get(f"{API}/packages/{job['id']}")).json()

    stages = [each["extract"]["stage"].rpartition("_")[2] for each in (job, running, done)]
    assert stages == ["QUEUED", "EXPORTING", "DONE"]
    file = await http.get(f"{API}/packages/{job['id']}/file")
    assert len(file.content) == int(done["size"])


async def test_a_code_with_a_quote_stays_a_value(stack, user, tmp_path):
    code = "O'Brien' OR 'a'='a"
    rows = [{"township": each} for each in (code, "O'Brien", "a")]
    await write_points(stack.gdal, stack.geo_folder / "quotes.gdb", rows)
    await stack.admin.divisions.set(code, [code])
    job = await extracted(user, await stack.dataset(source="quotes.gdb"), code)
    path, _ = await opened(stack, user, job, tmp_path)
    assert column((await layers_of(stack.gdal, path))["points"], "township") == [code]


async def test_a_second_user_waits_for_no_clip_and_gets_another_password(
    stack, user, dataset, gdal_runs, tmp_path
):
    first, other = await extracted(user, dataset), await stack.user()
    assert gdal_runs
    gdal_runs.clear()
    second = await extracted(other, dataset)

    assert gdal_runs == []
    assert (first.extract.reused, second.extract.reused) == (False, True)
    assert first.extract.contents == second.extract.contents
    await other.packages.save(second, output=(path := tmp_path / "extract.zip"))
    assert not unpack(stack.seven_zip, path, first.extract.password, tmp_path)
    assert unpack(stack.seven_zip, path, second.extract.password, tmp_path)
    [clip] = await clips_of(stack, dataset)
    assert clip.state == v1.DOCUMENT_STATE_FROZEN


async def test_users_who_ask_at_once_share_one_clip(stack, user, dataset):
    other = await stack.user()
    with paused(Clip, "make") as clipping:
        first = await submit(user, dataset)
        await clipping.reached()
        with paused(Clips, "obtain", after=True) as deferred:
            second = await submit(other, dataset)
            await deferred.returned()
    jobs = await asyncio.gather(user.packages.wait(first.id), other.packages.wait(second.id))
    assert [(job.error, job.extract.reused) for job in jobs] == [("", False), ("", True)]
    assert await stack.mongo("PackageUpload").count_documents({"subject": second.id}) == 1


async def test_waiting_for_a_clip_does_not_forgive_lost_workers(stack, user, dataset):
    jobs = stack.mongo("Package")
    with paused(Clip, "make") as clipping:
        await submit(user, dataset)
        await clipping.reached()
        with paused(Clips, "obtain") as asking:
            waiting = {"_id": (await submit(await stack.user(), dataset)).id}
            await asking.reached()
            await jobs.update_one(waiting, {"$set": {"lost_claims": 2}})
        record = await eventually(lambda: jobs.find_one(waiting | {"state": "pending"}))
        assert record.get("lost_claims") == 2


async def test_a_changed_source_is_clipped_again_and_its_old_clip_goes(stack, user, tmp_path):
    dataset = await stack.dataset(source=await own_source(stack, "changing.gdb", [1]))
    await extracted(user, dataset)
    (stack.geo_folder / "changing.gdb" / "a.sr.lock").touch()
    assert (await extracted(user, dataset)).extract.reused
    [old] = await clips_of(stack, dataset)

    await own_source(stack, "changing.gdb", [2, 3])
    job = await extracted(user, dataset)
    path, _ = await opened(stack, user, job, tmp_path)
    assert column((await layers_of(stack.gdal, path))["points"], "value") == [2, 3]

    async def is_stored():
        return [clip.id == old.id for clip in await clips_of(stack, dataset)]

    await eventually(is_stored, equals=[False])
    await stack.admin.datasets.delete(dataset.id)
    assert await clips_of(stack, dataset) == []


async def test_a_source_that_changes_during_the_clip_is_never_stored_as_the_old(stack, user):
    dataset = await stack.dataset(source=await own_source(stack, "racing.gdb", [1]))
    with paused(Clip, "make", after=True) as clipped:
        job = await submit(user, dataset)
        await clipped.reached()
        await own_source(stack, "racing.gdb", [2, 3])
    assert (await user.packages.wait(job.id)).extract.feature_count == 2
    assert len(await clips_of(stack, dataset)) == 1


async def test_a_source_that_is_away_at_the_end_of_the_clip_is_tried_again(stack, user):
    dataset = await stack.dataset(source=await own_source(stack, "swapped.gdb", [1]))
    with paused(Clip, "make", after=True) as clipped:
        job = await submit(user, dataset)
        await clipped.reached()
        (stack.geo_folder / "swapped.gdb").rename(stack.geo_folder / "swapped-out")
        with paused(Clips, "obtain") as again:
            clipped.resume()
            await again.reached()
            await own_source(stack, "swapped.gdb", [2, 3])
    assert (await user.packages.wait(job.id)).extract.feature_count == 2


async def test_a_changed_mapping_or_shared_layer_is_clipped_again(stack, user, dataset):
    counts = []
    for data_codes in (["990102001"], ["990102001", "990202001"]):
        await stack.admin.divisions.set("moving", data_codes)
        counts.append((await extracted(user, dataset, "moving")).extract.feature_count)
    await stack.admin.datasets.update(dataset.id, shared_layers=[demo.SHARED_LAYER])
    counts.append((await extracted(user, dataset, "moving")).extract.feature_count)
    assert counts == [29, 58, 62]


async def test_a_missing_source_fails_the_job_until_it_is_back(stack, user):
    dataset = await stack.dataset(source=await own_source(stack, "away.gdb", [1]))
    (stack.geo_folder / "away.gdb").rename(stack.geo_folder / "elsewhere")
    job = await ended(user, dataset)
    assert job.error == "the folder of geodatabases holds no 'away.gdb'"
    assert job.extract.password == ""

    (stack.geo_folder / "elsewhere").rename(stack.geo_folder / "away.gdb")
    await user.packages.retry(job.id)
    assert (await user.packages.wait(job.id)).extract.feature_count == 1

    async def states():
        return [record.state async for record in user.extracts.records()]

    await eventually(states, equals=[v1.PACKAGE_STATE_COMPLETE])


async def test_a_bad_request_names_its_cause_and_leaves_no_job(stack, user):
    dataset = await stack.dataset(formats=["gpkg"])
    for options, cause in [
        ({"code": "123456"}, "'123456' is not mapped"),
        ({"code": ""}, "divisionCode: a code has 1 to 64"),
        ({"format": "gdb"}, "comes as gpkg"),
        ({"priority": 11}, "priority"),
        ({"priority": -1}, "priority"),
    ]:
        with pytest.raises(InvalidArgument, match=cause):
            await submit(user, dataset, **options)
    await stack.admin.datasets.update(dataset.id, disabled=True)
    with pytest.raises(FailedPrecondition, match="is disabled"):
        await submit(user, dataset)
    assert await collect(user.packages.list()) == []


async def test_records_outlive_their_jobs_and_give_the_counts(stack, user):
    other = await stack.user()
    land = await stack.dataset(subtype="land")
    core = await stack.dataset(subtype="land", category=v1.DATASET_CATEGORY_CORE)
    jobs = [await extracted(user, dataset) for dataset in (land, land, core)]
    await extracted(other, land)
    with paused(Clips, "obtain"):
        jobs.append(await user.packages.cancel((await submit(user, core)).id))
    for job in jobs:
        await user.packages.delete(job.id)

    async def records():
        return [(each.id, each.state, each.size) async for each in user.extracts.records()]

    await eventually(records, equals=[(job.id, job.state, job.size) for job in reversed(jobs)])
    sums = await collect(user.extracts.statistics())
    assert [(each.category, each.subtype, each.download_count) for each in sums] == [
        (v1.DATASET_CATEGORY_BASIC, "land", 2),
        (v1.DATASET_CATEGORY_CORE, "land", 1),
    ]
    assert (await user.datasets.get(land.id)).download_count == 3


async def test_a_server_without_geodatabases_says_so(new_stack):
    async with new_stack(roles=["account", "package", "gateway"]) as plain:
        http = plain.http(plain.admin_token)
        for reply in (
            await http.post(f"{API}/extracts", json={}),
            await http.get(f"{API}/geo/datasets"),
        ):
            assert "NOT_SET_UP" in reply.text
            assert "geo.folder" in reply.text
