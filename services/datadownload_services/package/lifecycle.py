"""What users do to a package: create, cancel, retry, delete."""

from collections.abc import Sequence
from datetime import datetime

from datadownload import routes, v1
from datadownload.errors import Aborted, FailedPrecondition, InvalidArgument, NotFound
from datadownload.selections import check_merge
from datadownload.v1 import stubs
from datadownload_services.kinds.kind import Kind
from datadownload_services.kinds.registry import Kinds
from datadownload_services.package.contents import PAGE_SIZE, chosen_format, file_parts
from datadownload_services.package.kind_versions import with_earlier_versions
from datadownload_services.package.packages import (
    ACTIVE,
    Also,
    Packages,
    notification_message,
    package_message,
)
from datadownload_services.runtime.access import visible_to
from datadownload_services.runtime.claims import FINISHED
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.ids import new_id
from datadownload_services.runtime.ledger import Ledger
from datadownload_services.runtime.mongo import Record, Session
from datadownload_services.runtime.outbox import Outbox
from datadownload_services.runtime.paging import check_batch
from datadownload_services.runtime.peers import request_id
from datadownload_services.runtime.queue import Queue
from datadownload_services.runtime.requests import create_once

MAX_PATHS = 10_000
MAX_PATH_BYTES = 4 * 1024 * 1024
# How far creation looks through a task's gaps before it leaves the question to a worker.
_PAGES_SEARCHED = 20


def zip_name(task_ids: Sequence[str], now: datetime) -> str:
    subject = task_ids[0] if len(task_ids) == 1 else "Multiple"
    return f"DataDownload_{subject}_{now:%Y%m%dT%H%M%SZ}.zip"


class Lifecycle:
    def __init__(
        self,
        packages: Packages,
        kinds: Kinds,
        tasks: stubs.TaskService,
        documents: stubs.DocumentService,
        objects: Ledger,
        outbox: Outbox,
        queue: Queue,
        clock: Clock,
    ) -> None:
        self._packages = packages
        self._kinds = kinds
        self._tasks = tasks
        self._documents = documents
        self._objects = objects
        self._outbox = outbox
        self._queue = queue
        self._clock = clock

    async def create(self, request: v1.CreatePackageRequest, user: v1.User) -> v1.Package:
        self._check(request)
        visible = await self._tasks.batch_get_tasks(v1.BatchGetTasksRequest(ids=request.task_ids))
        if not (task_ids := [task.id for task in visible.tasks]):
            raise NotFound(f"there is no task {request.task_ids[0][:64]!r}")
        file = await self._only_file(task_ids[0], request.paths) if request.paths else None
        # Whoever asks for a merged table gets its columns, even of one day.
        if file:
            kind = (await with_earlier_versions(self._kinds, self._documents)).of(file)
            if not (request.merge and kind.flat):
                return self._direct(task_ids[0], file, kind, request.format)
        now = self._clock()
        package = {
            "_id": new_id(now),
            "state": "pending",
            "owner_id": user.id,
            "owner": user.name,
            "file_name": zip_name(task_ids, now),
            "task_ids": task_ids,
            "format": request.format,
            "merge": request.merge,
            "paths": list(request.paths),
            "total": 0 if request.paths else sum(task.file_count for task in visible.tasks),
            "done": 0,
            "created_at": now,
            "request_id": request_id(),
            "due_at": now,
        }
        package = await create_once(
            self._packages.records,
            package,
            request.request_id,
            request,
            lambda record: self._packages.insert(record, self._audit(user, "create")),
        )
        await self._queue.wake()
        return package_message(package)

    async def cancel(self, package_id: str, user: v1.User) -> v1.Package:
        async def also(cancelled: Record, session: Session) -> None:
            await self._audit(user, "cancel")(cancelled, session)
            await self._outbox.notify(notification_message(cancelled), session)

        package = await self._packages.change(
            {"_id": package_id, "state": {"$in": ACTIVE}, **visible_to(user)},
            {"$set": {"state": "cancelled", "finished_at": self._clock()}, "$unset": FINISHED},
            also,
        ) or await self._packages.get(package_id, user)
        if package["state"] != "cancelled":
            raise FailedPrecondition(f"the package has already ended as {package['state']}")
        return package_message(package)

    async def retry(self, package_id: str, user: v1.User) -> v1.Package:
        again = {"state": "pending", "done": 0, "request_id": request_id(), "due_at": self._clock()}
        package = await self._packages.change(
            {"_id": package_id, "state": "failed", **visible_to(user)},
            {"$set": again, "$unset": {"error": "", "finished_at": ""}},
            self._audit(user, "retry"),
        )
        if package is None:
            state = (await self._packages.get(package_id, user))["state"]
            raise FailedPrecondition(
                f"only a failed package can be retried, and this one is {state}"
            )
        await self._queue.wake()
        return package_message(package)

    async def delete(self, package_id: str, user: v1.User) -> None:
        package = await self._packages.get(package_id, user)
        if package["state"] in ACTIVE:
            raise FailedPrecondition(f"the package is {package['state']}; cancel it first")
        if "object" in package:
            await self._objects.remove_now(package["object"])
        if not await self._packages.remove(package, self._audit(user, "delete")):
            await self._packages.get(package_id, user)
            raise Aborted("the package changed meanwhile; look at it again")

    def _check(self, request: v1.CreatePackageRequest) -> None:
        if not request.task_ids:
            raise InvalidArgument.of("taskIds", "name at least one task")
        check_batch("taskIds", request.task_ids)
        check_merge(request.merge, request.format)
        formats = dict.fromkeys(name for kind in self._kinds for name in kind.renderers)
        if request.format and request.format not in formats:
            raise InvalidArgument.of(
                "format",
                f"{request.format[:40]!r} is not a format; choose from {', '.join(formats)}",
            )
        check_batch("paths", request.paths, MAX_PATHS)
        if request.paths and len(set(request.task_ids)) > 1:
            raise InvalidArgument.of("paths", "choose among the files of one task, not several")
        if not all(path.strip("/") for path in request.paths):
            raise InvalidArgument.of("paths", "one is empty; for the whole task, give none")
        if sum(len(path.encode()) for path in request.paths) > MAX_PATH_BYTES:
            raise InvalidArgument.of(
                "paths", f"are longer than {MAX_PATH_BYTES >> 20} MiB together"
            )

    async def _only_file(self, task_id: str, paths: Sequence[str]) -> v1.TaskDocument | None:
        request = v1.ListTaskContentsRequest(id=task_id, paths=paths, page_size=2)
        files: list[v1.TaskDocument] = []
        for _ in range(_PAGES_SEARCHED):
            page = await self._tasks.list_task_contents(request)
            files += page.documents
            # With a gap in a chosen folder, only a ZIP's report can say what is missing.
            if len(files) != 1 or page.gaps:
                break
            if not page.next_page_token or set(paths) == {files[0].logical_path}:
                return files[0]
            request.page_token, request.page_size = page.next_page_token, PAGE_SIZE
        return None

    def _direct(
        self, task_id: str, file: v1.TaskDocument, kind: Kind, wanted_format: str
    ) -> v1.Package:
        format_name = chosen_format(kind, wanted_format)
        opening = (
            v1.OpenTaskFileRequest(id=task_id, entry_id=file.entry_id)
            if file.entry_id
            else v1.OpenTaskDocumentRequest(
                id=task_id, document_id=file.document_id, format=format_name
            )
        )
        return v1.Package(
            state=v1.PACKAGE_STATE_COMPLETE,
            file_name=file_parts(file, format_name)[-1],
            task_ids=[task_id],
            format=wanted_format,
            total_count=1,
            done_count=1,
            direct_url=routes.url_for(opening),
        )

    def _audit(self, user: v1.User, verb: str) -> Also:
        return lambda package, session: self._outbox.audit(
            user, f"package.{verb}", package["_id"], package["file_name"], session
        )
