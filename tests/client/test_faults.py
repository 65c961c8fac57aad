"""What the SDK does about pages, breaks and bad endings, against a scripted server."""

import pytest

from datadownload import (
    DataLoss,
    InvalidArgument,
    JobFailed,
    NotFound,
    Unavailable,
    VerificationError,
    v1,
)
from tests.client.samples import (
    FILES,
    in_turn,
    report_of,
    requests,
    script_download,
    script_package,
    zip_of,
)

DOWN = Unavailable("restarting")
RUNNING = v1.Task(id="t1", state=v1.TASK_STATE_RUNNING)
COMPLETE = v1.Task(id="t1", state=v1.TASK_STATE_COMPLETE)


@pytest.fixture
def download(scripted_client, tmp_path):
    return lambda **options: scripted_client.download(
        "ROME", kinds="power-flow", output=tmp_path / "out.zip", **options
    )


async def test_a_creation_is_repeated_under_one_request_id(backend, scripted_client):
    script_download(backend)
    backend.script["CreateTask"] = in_turn([DOWN], [DOWN], [RUNNING])
    await scripted_client.tasks.create("ROME", kinds="power-flow")
    await scripted_client.tasks.create("ROME", kinds="power-flow")
    first, second, third, other = (sent.request_id for sent in requests(backend, "CreateTask"))
    assert first == second == third != other


async def test_a_change_that_may_have_happened_is_not_repeated(backend, scripted_client):
    backend.script["CreateToken"] = [DOWN]
    with pytest.raises(Unavailable):
        await scripted_client.tokens.create()
    assert len(backend.calls) == 1


async def test_a_watch_reconnects_until_a_final_state(backend, scripted_client):
    backend.script["WatchTask"] = in_turn([RUNNING, DOWN], [DOWN], [RUNNING], [COMPLETE, DOWN])
    assert [task async for task in scripted_client.tasks.watch("t1")] == [
        RUNNING,
        RUNNING,
        COMPLETE,
    ]


async def test_a_watch_ends_when_its_task_is_deleted(backend, scripted_client):
    backend.script["WatchTask"] = [RUNNING, NotFound("no such task")]
    with pytest.raises(NotFound):
        await scripted_client.tasks.wait("t1")


async def test_a_list_follows_tokens_past_an_empty_page_and_a_fault(backend, scripted_client):
    backend.script["ListTasks"] = in_turn(
        [v1.ListTasksResponse(tasks=[RUNNING], next_page_token="a")],
        [v1.ListTasksResponse(next_page_token="b")],
        [DOWN],
        [v1.ListTasksResponse(tasks=[COMPLETE])],
    )
    assert [task async for task in scripted_client.tasks.list(site="X")] == [RUNNING, COMPLETE]
    sent = [(request.site, request.page_token) for request in requests(backend, "ListTasks")]
    assert sent == [("X", ""), ("X", "a"), ("X", "b"), ("X", "b")]


async def test_a_purge_adds_up_its_pages(backend, scripted_client):
    backend.script["PurgeDocuments"] = in_turn(
        [v1.PurgeDocumentsResponse(deleted_count=2, in_use_count=1, next_page_token="a")],
        [v1.PurgeDocumentsResponse(deleted_count=3, fetching_count=4)],
    )
    assert await scripted_client.documents.purge(site="X") == v1.PurgeDocumentsResponse(
        deleted_count=5, in_use_count=1, fetching_count=4
    )


async def test_batches_may_be_longer_than_the_server_allows(backend, scripted_client):
    backend.script["BatchDeleteTasks"] = lambda r: [v1.BatchDeleteTasksResponse(deleted_ids=r.ids)]
    ids = [f"t{number}" for number in range(1001)]
    assert await scripted_client.tasks.batch_delete(ids) == ids
    assert [len(call.request.ids) for call in backend.calls] == [1000, 1]


async def test_a_damaged_archive_gives_its_whole_members_first(backend, scripted_client):
    entry = v1.ArchiveEntry(path="a.log")
    backend.script["ListArchiveEntries"] = [v1.ArchiveListing(entries=[entry], damage="it is cut")]
    members = scripted_client.documents.archive_members("d")
    assert await anext(members) == entry
    with pytest.raises(DataLoss, match="it is cut"):
        await anext(members)


async def test_marking_no_notification_does_not_mark_all(backend, scripted_client):
    await scripted_client.notifications.mark_read([])
    assert not backend.calls


async def test_a_download_watches_and_never_polls(backend, download):
    script_download(backend)
    stages = []
    result = await download(on_progress=lambda progress: stages.append(progress.stage))
    assert result.complete
    assert list(dict.fromkeys(stages)) == ["fetching", "packing", "downloading", "verifying"]
    assert [call.method for call in backend.calls] == [
        "ListKinds",
        "CreateTask",
        "WatchTask",
        "CreatePackage",
        "WatchPackage",
        "OpenPackage",
    ]


async def test_a_format_that_no_kind_has_makes_no_task(backend, download):
    script_download(backend)
    with pytest.raises(InvalidArgument, match="format"):
        await download(format="xlsx")
    assert not requests(backend, "CreateTask")


async def test_a_failed_package_gives_its_reason(backend, download):
    script_download(backend)
    failed = v1.Package(id="p1", state=v1.PACKAGE_STATE_FAILED, error="a.html did not render")
    backend.script["WatchPackage"] = [failed]
    with pytest.raises(JobFailed, match=r"package p1 ended as failed: a\.html did not render"):
        await download()


async def test_a_zip_that_belies_its_report_is_not_left_on_disk(backend, download, tmp_path):
    script_download(backend)
    script_package(backend, zip_of(list(FILES.items())[1:], report_of()))
    with pytest.raises(VerificationError, match="is missing"):
        await download()
    assert not list(tmp_path.iterdir())
