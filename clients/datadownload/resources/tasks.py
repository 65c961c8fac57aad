"""`client.tasks`"""

import uuid
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from datetime import UTC, datetime

from datadownload import v1
from datadownload.arguments import (
    TODAY,
    Day,
    FilePath,
    Strings,
    contents,
    day_text,
    latest_today,
    strings,
    timestamp,
)
from datadownload.channel import Channel
from datadownload.paging import PAGE_SIZE, pages, rows
from datadownload.progress import OnProgress, Progress
from datadownload.resources.kinds import KnownKinds
from datadownload.resources.task_files import AsyncTaskFiles
from datadownload.selections import KindChoices
from datadownload.states import task_has_ended

# The ids of a BatchGet travel in the URL, which proxies limit to a few kilobytes.
_GET_BATCH = 100
_DELETE_BATCH = 1000


def quoted(serial: str) -> str:
    """As a request takes it whole, whatever it holds."""
    return '"' + serial.replace('"', '""') + '"'


class AsyncTasks(AsyncTaskFiles):
    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        self._kinds = KnownKinds(channel)

    async def create(
        self,
        sites: Strings = (),
        *,
        kinds: KindChoices,
        start_date: Day | None = None,
        end_date: Day | None = None,
        up_to_today: bool = False,
        refresh: bool = False,
        sites_file: FilePath | bytes | None = None,
        groups: Strings = (),
        all_sites: bool = False,
        description: str = "",
        request_id: str = "",
    ) -> v1.Task:
        """Ask for data, and return at once.

        A kind is `NAME`, `NAME:A,B` with subtypes or devTypes, or a `v1.Selection`. Both dates are
        included. `end_date="today"` stops each site at its own today. `refresh` fetches stored
        days again, frozen ones too. Pass a `request_id` to make the call safe to repeat from
        another process. `groups` and `all_sites` add sites from the catalogue.
        """
        request = await self._request(sites, kinds, start_date, end_date, up_to_today, sites_file)
        request.groups[:], request.all_sites = strings(groups), all_sites
        request.description, request.refresh = description, refresh
        request.request_id = request_id or str(uuid.uuid4())
        return await self._service.create_task(request)

    async def estimate(
        self,
        sites: Strings = (),
        *,
        kinds: KindChoices,
        start_date: Day | None = None,
        end_date: Day | None = None,
        up_to_today: bool = False,
        refresh: bool = False,
        sites_file: FilePath | bytes | None = None,
        groups: Strings = (),
        all_sites: bool = False,
    ) -> v1.Estimate:
        """What `create` would need to fetch. Nothing is stored."""
        request = await self._request(sites, kinds, start_date, end_date, up_to_today, sites_file)
        request.groups[:], request.all_sites = strings(groups), all_sites
        request.validate_only, request.refresh = True, refresh
        return (await self._service.create_task(request)).estimate

    async def get(self, task_id: str) -> v1.Task:
        """A task with its progress."""
        return await self._service.get_task(v1.GetTaskRequest(id=task_id))

    async def batch_get(self, task_ids: Strings) -> Sequence[v1.Task]:
        """Those of the tasks that the caller can see."""
        ids = strings(task_ids)
        found: list[v1.Task] = []
        for start in range(0, len(ids), _GET_BATCH):
            request = v1.BatchGetTasksRequest(ids=ids[start : start + _GET_BATCH])
            found += (await self._service.batch_get_tasks(request)).tasks
        return found

    def watch(self, task_id: str) -> AsyncGenerator[v1.Task, None]:
        """The task now and at every change, up to a final state. It reconnects after a break."""
        request = v1.WatchTaskRequest(id=task_id)
        return self._channel.watch(lambda: self._service.watch_task(request), task_has_ended)

    async def wait(self, task_id: str, *, on_progress: OnProgress | None = None) -> v1.Task:
        """The task in its final state, whichever that is."""
        async with aclosing(self.watch(task_id)) as changes:
            async for task in changes:
                if on_progress:
                    on_progress(Progress.of_task(task))
        return task

    async def describe(self, task_id: str, description: str, *, etag: str = "") -> v1.Task:
        """Replace the description."""
        request = v1.UpdateTaskRequest(id=task_id, description=description, etag=etag)
        return await self._service.update_task(request)

    async def cancel(self, task_id: str) -> v1.Task:
        """Stop a pending or running task. What it has got stays readable."""
        return await self._service.cancel_task(v1.CancelTaskRequest(id=task_id))

    async def retry(self, task_id: str) -> v1.Task:
        """Run the failures of a failed or partly successful task again."""
        return await self._service.retry_task(v1.RetryTaskRequest(id=task_id))

    async def run_again(self, task_id: str) -> v1.Task:
        """A new task for the same sites, days and kinds. Groups are looked up anew."""
        task = await self.get(task_id)
        return await self.create(
            map(quoted, await self.named_sites(task_id)),
            kinds=task.selections,
            start_date=task.start_date,
            end_date=task.end_date,
            up_to_today=task.up_to_today,
            refresh=task.refresh,
            groups=task.groups,
            all_sites=task.all_sites,
            description=task.description,
        )

    async def named_sites(self, task_id: str) -> Sequence[str]:
        """The serials that the task named, beside its groups."""
        return (await self._service.get_task_sites(v1.GetTaskSitesRequest(id=task_id))).sites

    async def delete(self, task_id: str) -> None:
        """Delete a task that has ended. Its documents stay in the shared store."""
        await self._service.delete_task(v1.DeleteTaskRequest(id=task_id))

    async def batch_delete(self, task_ids: Strings) -> Sequence[str]:
        """Delete those of the tasks that the caller may delete, and return their ids."""
        ids = strings(task_ids)
        deleted: list[str] = []
        for start in range(0, len(ids), _DELETE_BATCH):
            request = v1.BatchDeleteTasksRequest(ids=ids[start : start + _DELETE_BATCH])
            deleted += (await self._service.batch_delete_tasks(request)).deleted_ids
        return deleted

    def items(
        self,
        task_id: str,
        *,
        site: str = "",
        date: Day | None = None,
        kind: str = "",
        state: v1.ItemState.ValueType = v1.ITEM_STATE_UNSPECIFIED,
        doubtful: bool = False,
        partial_match: bool = False,
    ) -> AsyncGenerator[v1.Item, None]:
        """The task's items, by site, kind and date."""
        request = v1.ListItemsRequest(
            id=task_id,
            site=site,
            date=day_text(date),
            kind=kind,
            state=state,
            doubtful=doubtful,
            partial_match=partial_match,
            page_size=PAGE_SIZE,
        )
        return rows(self._service.list_items, request, lambda page: page.items)

    def file_attempts(self, task_id: str, item_key: str) -> AsyncGenerator[v1.FileAttempt, None]:
        """How each file of an item fared, for a kind that is a list of files."""
        request = v1.ListFileAttemptsRequest(id=task_id, item_key=item_key, page_size=PAGE_SIZE)
        return rows(self._service.list_file_attempts, request, lambda page: page.file_attempts)

    def coverage(self, task_id: str, *, kind: str = "") -> AsyncGenerator[v1.TaskCoverage, None]:
        """The site-by-day grid, in blocks of sites. Each block has the `dates` of its columns."""
        request = v1.GetTaskCoverageRequest(id=task_id, kind=kind, page_size=PAGE_SIZE)
        return pages(self._service.get_task_coverage, request)

    async def _request(
        self,
        sites: Strings,
        kinds: KindChoices,
        start_date: Day | None,
        end_date: Day | None,
        up_to_today: bool,
        sites_file: FilePath | bytes | None,
    ) -> v1.CreateTaskRequest:
        if end_date == TODAY or (up_to_today and not end_date):
            end_date, up_to_today = latest_today(datetime.now(UTC)), True
        choices = [kinds] if isinstance(kinds, str | v1.Selection) else list(kinds)
        selections = [choice for choice in choices if isinstance(choice, v1.Selection)]
        # Only text needs the server's help to be understood.
        if len(selections) < len(choices):
            selections = await self._kinds.select(choices)
        return v1.CreateTaskRequest(
            sites=strings(sites),
            sites_file=await contents(sites_file),
            start_date=day_text(start_date),
            end_date=day_text(end_date),
            up_to_today=up_to_today,
            selections=selections,
        )

    def list(
        self,
        *,
        all_users: bool = False,
        site: str = "",
        state: v1.TaskState.ValueType = v1.TASK_STATE_UNSPECIFIED,
        created_after: datetime | None = None,
        created_before: datetime | None = None,
        description: str = "",
        partial_match: bool = False,
    ) -> AsyncGenerator[v1.Task, None]:
        """The caller's tasks, or for an admin everybody's, newest first."""
        request = v1.ListTasksRequest(
            all_users=all_users,
            site=site,
            state=state,
            created_after=timestamp(created_after),
            created_before=timestamp(created_before),
            description=description,
            partial_match=partial_match,
            page_size=PAGE_SIZE,
        )
        return rows(self._service.list_tasks, request, lambda page: page.tasks)
