"""`client.packages`"""

# ruff: noqa: A002

import asyncio
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import datetime
from pathlib import Path

from datadownload import v1
from datadownload.arguments import FilePath, Strings, strings, timestamp
from datadownload.channel import Channel
from datadownload.errors import Internal, JobFailed
from datadownload.paging import PAGE_SIZE, rows
from datadownload.part_file import check_writable
from datadownload.progress import OnProgress, Progress
from datadownload.resources.links import absolute
from datadownload.routes import parse_url
from datadownload.saving import FileRequest, save
from datadownload.states import enum_word, package_has_ended
from datadownload.v1.stubs import PackageService


class AsyncPackages:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._service = PackageService(channel)

    async def create(
        self,
        task_ids: Strings,
        *,
        format: str = "",
        merge: str = "",
        paths: Strings = (),
        request_id: str = "",
    ) -> v1.Package:
        """Start building a ZIP of tasks, or of some files and folders of one task.

        With `merge`, "csv" or "parquet", it has one table for each structured kind and subtype.
        When `paths` come to one file that is not merged, no job is made: the result has a
        `direct_url` and no `id`. `save` takes either.
        """
        request = v1.CreatePackageRequest(
            task_ids=strings(task_ids),
            format=format,
            merge=merge,
            paths=strings(paths),
            request_id=request_id or str(uuid.uuid4()),
        )
        return await self._service.create_package(request)

    async def get(self, package_id: str) -> v1.Package:
        """A package with its progress."""
        return await self._service.get_package(v1.GetPackageRequest(id=package_id))

    def list(
        self,
        *,
        all_users: bool = False,
        state: v1.PackageState.ValueType = v1.PACKAGE_STATE_UNSPECIFIED,
        type: v1.PackageType.ValueType = v1.PACKAGE_TYPE_UNSPECIFIED,
        dead_letters: bool = False,
        created_after: datetime | None = None,
        created_before: datetime | None = None,
    ) -> AsyncGenerator[v1.Package, None]:
        """The caller's packages, or for an admin everybody's, newest first.

        With `dead_letters`, only those that a lasting fault made fail. `retry` requeues one.
        """
        request = v1.ListPackagesRequest(
            all_users=all_users,
            state=state,
            type=type,
            dead_letters=dead_letters,
            created_after=timestamp(created_after),
            created_before=timestamp(created_before),
            page_size=PAGE_SIZE,
        )
        return rows(self._service.list_packages, request, lambda page: page.packages)

    def watch(self, package_id: str) -> AsyncGenerator[v1.Package, None]:
        """The package now and at every change, up to a final state. It reconnects after a break."""
        request = v1.WatchPackageRequest(id=package_id)
        return self._channel.watch(lambda: self._service.watch_package(request), package_has_ended)

    async def wait(self, package_id: str, *, on_progress: OnProgress | None = None) -> v1.Package:
        """The package in its final state, whichever that is."""
        async with aclosing(self.watch(package_id)) as changes:
            async for package in changes:
                if on_progress:
                    on_progress(Progress.of_package(package))
        return package

    async def save(
        self, package: v1.Package | str, *, output: FilePath, on_progress: OnProgress | None = None
    ) -> v1.FileInfo:
        """Wait for a package and save its file, resuming after breaks and checking its SHA-256.

        Raises `JobFailed` if the package ends without a file.
        """
        if not isinstance(package, str) and package.direct_url:
            return await save(self._channel, _request_at(package.direct_url), output, on_progress)
        await asyncio.to_thread(check_writable, Path(output))
        package_id = package if isinstance(package, str) else package.id
        ended = await self.wait(package_id, on_progress=on_progress)
        if ended.state != v1.PACKAGE_STATE_COMPLETE:
            cause = ended.error or "it has no file"
            raise JobFailed(f"package {package_id} ended as {enum_word(ended)}: {cause}")
        return await save(self._channel, v1.OpenPackageRequest(id=package_id), output, on_progress)

    async def link(self, package_id: str) -> v1.Link:
        """A short-lived link to a complete package's file, which works without a token."""
        link = await self._service.create_package_link(v1.CreatePackageLinkRequest(id=package_id))
        return absolute(link, self._channel)

    async def cancel(self, package_id: str) -> v1.Package:
        """Stop a pending or running package."""
        return await self._service.cancel_package(v1.CancelPackageRequest(id=package_id))

    async def retry(self, package_id: str) -> v1.Package:
        """Build a failed package again."""
        return await self._service.retry_package(v1.RetryPackageRequest(id=package_id))

    async def delete(self, package_id: str) -> None:
        """Delete a package that has ended, and its file. An export is cancelled if need be."""
        await self._service.delete_package(v1.DeletePackageRequest(id=package_id))


def _request_at(url: str) -> FileRequest:
    _, request = parse_url("GET", url)
    if not isinstance(request, FileRequest):
        raise Internal(f"the server named {url} as a file, which it is not")
    return request
