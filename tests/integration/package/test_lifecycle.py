"""Creating once, listing, deleting and expiring packages, and the record of it all."""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, timedelta

import pytest

from datadownload import (
    AlreadyExists,
    FailedPrecondition,
    NotFound,
    PermissionDenied,
    v1,
)
from datadownload_services.package.zips.packing import Packing, _Members
from tests.integration.package.zips import (
    API,
    DAY,
    EMS_LOG,
    NEXT_DAY,
    ended_package,
    ended_task,
    is_in,
    more_than_a_part,
    objects_of,
    put_log,
    saved,
    sha256,
)
from tests.support.pauses import paused
from tests.support.waiting import collect, eventually


async def cancelled_package(user, task, by=None):
    with paused(Packing, "pack") as packing:
        package = await user.packages.create(task.id)
        await packing.reached()
        return await (by or user).packages.cancel(package.id)


async def ids(packages):
    return [package.id async for package in packages]


async def test_a_repeated_request_id_makes_one_package(stack, user, site):
    task = await ended_task(user, site)
    made = await asyncio.gather(*(user.packages.create(task.id, request_id="a") for _ in range(5)))
    assert list({package.id for package in made}) == await ids(user.packages.list())
    with pytest.raises(AlreadyExists):
        await user.packages.create(task.id, format="csv", request_id="a")
    admin = await stack.user(admin=True)
    theirs = await admin.packages.wait((await admin.packages.create(task.id, request_id="a")).id)
    assert theirs.id != (await user.packages.wait(made[0].id)).id


async def test_a_running_job_shows_its_total_and_can_only_be_cancelled(user, site):
    task = await ended_task(user, site, end=NEXT_DAY)
    with paused(_Members, "add", lambda _, task_id, file, *rest: file.date == DAY) as first:
        package = await user.packages.create(task.id, paths=site.serial)
        await first.reached()
        running = await user.packages.get(package.id)
        assert running.state == v1.PACKAGE_STATE_RUNNING
        assert (running.done_count, running.total_count) == (0, 2)
        for refused in (user.packages.delete, user.packages.retry, user.packages.link):
            with pytest.raises(FailedPrecondition, match="running"):
                await refused(package.id)
        assert await user.packages.cancel(package.id) == await user.packages.cancel(package.id)
    with pytest.raises(FailedPrecondition, match="cancelled"):
        await user.packages.retry(package.id)
    await user.packages.delete(package.id)
    assert await ids(user.packages.list()) == []


async def test_a_complete_job_can_be_neither_cancelled_nor_retried(user, site):
    package = await ended_package(user, await ended_task(user, site))
    for refused in (user.packages.cancel, user.packages.retry):
        with pytest.raises(FailedPrecondition, match="complete"):
            await refused(package.id)


async def test_jobs_are_listed_newest_first_by_owner_state_and_time(own_stack, site):
    user, other = await own_stack.user(), await own_stack.user()
    task = await ended_task(user, site)
    old = await ended_package(user, task)
    own_stack.clock.advance(seconds=5)
    new = await cancelled_package(user, task)
    mine, since = user.packages.list, new.create_time.ToDatetime(UTC)
    assert await ids(mine()) == [new.id, old.id]
    assert await ids(mine(state=v1.PACKAGE_STATE_COMPLETE)) == [old.id]
    assert await ids(mine(created_after=since)) == [new.id]
    assert await ids(mine(created_before=since)) == [old.id]
    assert await ids(other.packages.list()) == await ids(own_stack.admin.packages.list()) == []
    assert {new.id, old.id} <= set(await ids(own_stack.admin.packages.list(all_users=True)))
    with pytest.raises(PermissionDenied):
        await ids(mine(all_users=True))

    http = own_stack.http(user.token)
    first = (await http.get(f"{API}/packages?pageSize=1")).json()
    token = {"pageSize": 1, "pageToken": first["nextPageToken"]}
    second = (await http.get(f"{API}/packages", params=token)).json()
    assert [job["id"] for job in first["packages"] + second["packages"]] == [new.id, old.id]
    assert second["nextPageToken"] == ""


@pytest.mark.parametrize("already_gone", [False, True])
async def test_deleting_removes_the_object_and_the_record(stack, user, site, already_gone):
    package = await ended_package(user, await ended_task(user, site))
    [key] = await objects_of(stack, package)
    if already_gone:
        await stack.objects.remove(key)
    await user.packages.delete(package.id)
    assert await objects_of(stack, package) == []
    with pytest.raises(NotFound):
        await user.packages.get(package.id)


@asynccontextmanager
async def relay_to(url):
    """Another address of the object store, and a function that cuts it off."""
    writers = []

    async def pipe(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)

    async def serve(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(url.host, url.port)
        writers.extend([writer, far_writer])
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    def cut():
        server.close()
        for writer in writers:
            writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", cut
    finally:
        cut()


async def test_a_delete_that_the_store_fails_is_finished_by_the_sweep(own_stack, site):
    user = await own_stack.user()
    package = await ended_package(user, await ended_task(user, site))
    async with (
        relay_to(own_stack.settings.s3.url) as (url, cut),
        own_stack.replica(["package"], s3={"url": url}) as replica,
    ):
        cut()
        await replica.client(user.token).packages.delete(package.id)

    def objects_later():
        own_stack.clock.advance(minutes=5)
        return objects_of(own_stack, package)

    await eventually(objects_later, equals=[])


async def test_a_download_that_is_under_way_outlasts_the_deletion(own_stack, site):
    user = await own_stack.user(url=own_stack.grpc)
    put_log(site, DAY, more_than_a_part() * 2)
    package = await ended_package(user, await ended_task(user, site, kinds=EMS_LOG))

    chunks = user.packages._service.open_package(v1.OpenPackageRequest(id=package.id))
    first = await anext(chunks)
    await user.packages.delete(package.id)

    assert await objects_of(own_stack, package)
    data = b"".join(chunk.data for chunk in [first, *await collect(chunks)])
    assert sha256(data) == package.sha256


async def test_a_zip_lasts_7_days_and_its_record_30_more(own_stack, site):
    user, clock = await own_stack.user(), own_stack.clock
    task = await ended_task(user, site)
    package = await ended_package(user, task)
    expiry = package.expire_time.ToDatetime(UTC)
    assert expiry - package.finish_time.ToDatetime(UTC) == timedelta(days=7)

    clock.set(expiry - timedelta(hours=1))
    assert (await saved(user, package)).report["complete"]
    later = await ended_package(user, task)

    clock.set(expiry)
    reply = await own_stack.http(user.token).get(f"{API}/packages/{package.id}/file")
    assert reply.json()["error"]["details"][0]["reason"] == "PACKAGE_EXPIRED"
    await eventually(lambda: is_in(user, package, "expired"))
    await eventually(lambda: objects_of(own_stack, package), equals=[])
    assert await is_in(user, later, "complete")

    # The second expiry shows that a sweep has run at this time.
    clock.set(expiry + timedelta(days=30, hours=-1))
    await eventually(lambda: objects_of(own_stack, later), equals=[])
    assert await is_in(user, package, "expired")
    clock.set(expiry + timedelta(days=30))
    await eventually(lambda: ids(user.packages.list()), equals=[later.id])
    await user.packages.delete(later.id)


async def test_every_change_and_download_is_audited(stack, user, site):
    task = await ended_task(user, site)
    package = await ended_package(user, task)
    await stack.http(user.token).head(f"{API}/packages/{package.id}/file")
    await saved(user, package)
    await user.packages.delete(package.id)
    cancelled = await cancelled_package(user, task, by=stack.admin)

    async def audited(target):
        return sorted([(e.action, e.user) async for e in stack.admin.audit.list(target=target.id)])

    created = ("package.create", user.name)
    await eventually(lambda: audited(cancelled), equals=[("package.cancel", "admin"), created])
    assert await audited(package) == [
        created,
        ("package.delete", user.name),
        ("package.download", user.name),
    ]


async def test_the_owner_is_told_of_every_ending(stack, user, site):
    task = await ended_task(user, site)
    complete = await ended_package(user, task)
    cancelled = await cancelled_package(user, task, by=stack.admin)
    with paused(Packing, "pack") as packing:
        failed = await user.packages.create(task.id)
        await packing.reached()
        await user.tasks.delete(task.id)

    async def told():
        notices = await collect(user.notifications.list())
        return sorted((n.state, n.package_id, n.title) for n in notices if n.package_id)

    endings = {"cancelled": cancelled, "complete": complete, "failed": failed}
    await eventually(told, equals=[(state, p.id, p.file_name) for state, p in endings.items()])
