"""`client.extracts`"""

# ruff: noqa: A002

import uuid
from collections.abc import AsyncGenerator
from datetime import datetime
from functools import partial
from pathlib import Path

from datadownload import v1
from datadownload.arguments import FilePath, timestamp
from datadownload.channel import Channel
from datadownload.new_jobs import SavedPackage, save_new
from datadownload.paging import PAGE_SIZE, rows
from datadownload.progress import OnProgress
from datadownload.resources.packages import AsyncPackages
from datadownload.v1.stubs import GeoService, PackageService


class AsyncExtracts:
    """A dataset is given by its name or its id."""

    def __init__(self, channel: Channel) -> None:
        self._geo = GeoService(channel)
        self._service = PackageService(channel)
        self._packages = AsyncPackages(channel)

    async def create(
        self,
        dataset: str,
        division_code: str,
        *,
        format: str = "",
        priority: int = 0,
        request_id: str = "",
    ) -> v1.Package:
        """Start clipping a division as "gdb" or "gpkg", into an encrypted ZIP.

        The job is a package. Once it is complete, `packages.get` and `packages.wait` give its
        owner `extract.password`. Of the priorities 0 to 10, the highest goes first.
        """
        request = v1.CreateExtractRequest(
            dataset=dataset,
            division_code=division_code,
            format=format,
            priority=priority,
            request_id=request_id or str(uuid.uuid4()),
        )
        return await self._service.create_extract(request)

    async def download(
        self,
        dataset: str,
        division_code: str,
        *,
        output: FilePath = ".",
        format: str = "",
        priority: int = 0,
        on_progress: OnProgress | None = None,
    ) -> SavedPackage:
        """Create an extract, wait for it and save it. Raises `JobFailed` if it ends without a file.

        If `output` is a folder, the ZIP gets the server's name for it. The result's
        `package.extract.password` opens it.
        """
        create = partial(self.create, dataset, division_code, format=format, priority=priority)
        return await save_new(self._packages, create, Path(output), on_progress)

    def records(
        self,
        *,
        all_users: bool = False,
        user: str = "",
        dataset: str = "",
        category: v1.DatasetCategory.ValueType = v1.DATASET_CATEGORY_UNSPECIFIED,
        state: v1.PackageState.ValueType = v1.PACKAGE_STATE_UNSPECIFIED,
        created_after: datetime | None = None,
        created_before: datetime | None = None,
    ) -> AsyncGenerator[v1.ExtractRecord, None]:
        """The caller's extracts that have ended, newest first. A record outlives its package.

        An admin may ask for everybody's, or for one user's.
        """
        request = v1.ListExtractRecordsRequest(
            all_users=all_users or bool(user),
            user=user,
            dataset=dataset,
            category=category,
            state=state,
            created_after=timestamp(created_after),
            created_before=timestamp(created_before),
            page_size=PAGE_SIZE,
        )
        return rows(self._geo.list_extract_records, request, lambda page: page.records)

    def statistics(
        self, *, all_users: bool = False, user: str = "", by_user: bool = False
    ) -> AsyncGenerator[v1.ExtractStatistic, None]:
        """The caller's completed extracts, summed by category and subtype.

        An admin may ask for everybody's together, for one user's, or for each user's apart.
        """
        request = v1.ListExtractStatisticsRequest(
            all_users=all_users or by_user or bool(user),
            user=user,
            by_user=by_user,
            page_size=PAGE_SIZE,
        )
        return rows(self._geo.list_extract_statistics, request, lambda page: page.statistics)
