"""The order of extracts, and how their GDAL processes end. Each queue has one place."""

import os
import tempfile
from pathlib import Path

import psutil
import pytest

from datadownload import ResourceExhausted, v1
from datadownload_services.geodatabase.gdal import Gdal
from datadownload_services.package.extracts import scratch
from datadownload_services.package.extracts.packing import Extracting
from tests.extracts.extracts import HILL, LAKE, NORTH, SOUTH, ended, extracted, submit
from tests.support.pauses import paused
from tests.support.waiting import eventually

MAX_WAITING = 4


@pytest.fixture(scope="module")
async def geo_stack(new_geo):
    settings = {"geo": {"jobs_per_queue": 1}, "packages": {"max_waiting": MAX_WAITING}}
    async with new_geo(**settings) as running:
        yield running


@pytest.fixture
def stalled_gdal(monkeypatch, tmp_path):
    """ogr2ogr itself waits for ever, on a pipe. Gives a function that lists such processes."""
    os.mkfifo(pipe := tmp_path / "never")
    translate = Gdal.translate
    monkeypatch.setattr(Gdal, "translate", lambda *given: translate(*given, "--optfile", pipe))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def processes():
        everyone = psutil.process_iter(["cmdline"], ad_value=())
        return [each for each in everyone if str(pipe) in each.info["cmdline"]]

    return processes


def of(dataset):
    return lambda _, job, *rest: job.dataset_id == dataset.id


async def test_a_full_core_queue_delays_no_other(stack, user, dataset):
    core = await stack.dataset(category=v1.DATASET_CATEGORY_CORE)
    with paused(Extracting, "_pack", of(core)) as busy:
        jobs = [await submit(user, core)]
        await busy.reached()
        jobs += [await submit(user, core, priority=10 - n) for n in range(MAX_WAITING)]
        with pytest.raises(ResourceExhausted):
            await submit(user, core, HILL)

        await extracted(user, dataset)
        export = await user.packages.wait((await user.exports.create("tasks")).id)
        assert export.state == v1.PACKAGE_STATE_COMPLETE
        stages = [(await user.packages.get(job.id)).extract.stage for job in jobs]
        assert stages == [v1.EXTRACT_STAGE_EXPORTING, *[v1.EXTRACT_STAGE_QUEUED] * MAX_WAITING]
        for job in reversed(jobs):
            await user.packages.cancel(job.id)


async def test_a_higher_priority_goes_first_and_then_the_older(stack, user, dataset):
    with paused(Extracting, "_pack", of(dataset)) as busy:
        await submit(user, dataset)
        await busy.reached()
        asked = {HILL: 0, LAKE: 5, NORTH: 10, SOUTH: 5}
        jobs = [await submit(user, dataset, code, priority=asked[code]) for code in asked]
    done = [await user.packages.wait(job.id) for job in jobs]
    done.sort(key=lambda job: job.finish_time.ToMicroseconds())
    assert [job.extract.division_code for job in done] == [NORTH, LAKE, SOUTH, HILL]


async def test_cancelling_ends_gdal_and_leaves_nothing(
    stack, user, dataset, stalled_gdal, monkeypatch, tmp_path
):
    job = await submit(user, dataset)
    [process] = await eventually(stalled_gdal)
    assert process.name() == "ogr2ogr"
    await user.packages.cancel(job.id)

    await eventually(process.is_running, equals=False)
    await eventually(lambda: list(tmp_path.glob("datadownload-clip-*")), equals=[])
    assert await stack.object_keys(f"DataDownloadPackage/{job.id}") == []
    monkeypatch.undo()
    assert not (await extracted(user, dataset)).extract.reused


async def test_a_job_whose_gdal_is_killed_starts_over(user, dataset, stalled_gdal, monkeypatch):
    job = await submit(user, dataset)
    [process] = await eventually(stalled_gdal)
    monkeypatch.undo()
    process.kill()
    assert (await user.packages.wait(job.id)).extract.feature_count


async def test_a_clip_that_takes_too_long_is_ended(stack, user, dataset, stalled_gdal):
    await stack.stop()
    await stack.start(geo={"clip_timeout": 1})
    try:
        assert (await ended(user, dataset)).error == "clipping took more than 1 s"
        assert stalled_gdal() == []
    finally:
        stack.forget("clip_timeout", within="geo")


async def test_the_folder_of_a_killed_worker_goes_but_not_one_in_use(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    async with scratch.scratch_folder() as in_use:
        abandoned = Path(tempfile.mkdtemp(prefix="datadownload-clip-"))
        for folder in (in_use, abandoned):
            os.utime(folder, (0, 0))
        async with scratch.scratch_folder():
            assert (in_use.exists(), abandoned.exists()) == (True, False)
