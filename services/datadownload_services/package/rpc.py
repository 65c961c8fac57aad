"""PackageService's messages in and out."""

from collections.abc import AsyncGenerator

from datadownload import v1
from datadownload.states import package_has_ended
from datadownload_services.package.files import PackageFiles
from datadownload_services.package.lifecycle import Lifecycle
from datadownload_services.package.packages import Packages, package_message, topic
from datadownload_services.runtime.access import Caller
from datadownload_services.runtime.files import FileStream
from datadownload_services.runtime.signals import Signals


class PackageRpc:
    def __init__(
        self, lifecycle: Lifecycle, packages: Packages, files: PackageFiles, signals: Signals
    ) -> None:
        self._lifecycle = lifecycle
        self._packages = packages
        self._files = files
        self._signals = signals

    async def create_package(self, request: v1.CreatePackageRequest, caller: Caller) -> v1.Package:
        return await self._lifecycle.create(request, caller.user)

    async def get_package(self, request: v1.GetPackageRequest, caller: Caller) -> v1.Package:
        return package_message(await self._packages.get(request.id, caller.user))

    def watch_package(
        self, request: v1.WatchPackageRequest, caller: Caller
    ) -> AsyncGenerator[v1.Package, None]:
        get = v1.GetPackageRequest(id=request.id)
        return self._signals.watch(
            topic(request.id), lambda: self.get_package(get, caller), package_has_ended
        )

    async def list_packages(
        self, request: v1.ListPackagesRequest, caller: Caller
    ) -> v1.ListPackagesResponse:
        packages, token = await self._packages.page(request, caller.user)
        return v1.ListPackagesResponse(
            packages=map(package_message, packages), next_page_token=token
        )

    async def cancel_package(self, request: v1.CancelPackageRequest, caller: Caller) -> v1.Package:
        return await self._lifecycle.cancel(request.id, caller.user)

    async def retry_package(self, request: v1.RetryPackageRequest, caller: Caller) -> v1.Package:
        return await self._lifecycle.retry(request.id, caller.user)

    async def delete_package(
        self, request: v1.DeletePackageRequest, caller: Caller
    ) -> v1.DeletePackageResponse:
        await self._lifecycle.delete(request.id, caller.user)
        return v1.DeletePackageResponse()

    def open_package(self, request: v1.OpenPackageRequest, caller: Caller) -> FileStream:
        return self._files.open(request, caller.user)

    async def create_package_link(
        self, request: v1.CreatePackageLinkRequest, caller: Caller
    ) -> v1.Link:
        return await self._files.link(request.id, caller.user)
