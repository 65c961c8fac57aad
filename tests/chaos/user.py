"""A user of the SDK who tells the checker everything that they ask for and get."""

import asyncio
import itertools
import time
import uuid
import zipfile
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

import datadownload
from datadownload import JobFailed, v1
from datadownload.errors import TRANSIENT, Aborted, FailedPrecondition, NotFound, ResourceExhausted
from datadownload.states import enum_word
from datadownload_services.package.jobs import FAULT_LASTED
from tests.chaos.task_rules import WORKER_LOST, task_problems
from tests.chaos.upstream import Unit
from tests.support.waiting import collect

_numbers = itertools.count()


async def insist(call, *, done_if=()):
    """Repeat a call until it is answered. `done_if` is how a repeat of it may be refused."""
    while True:
        try:
            return await call()
        except done_if:
            return None
        except (*TRANSIENT, Aborted, ResourceExhausted):
            await asyncio.sleep(0.2)


class User:
    def __init__(self, client, checker, folder):
        self.client = client
        self._checker = checker
        self._history = checker.history
        self._folder = folder

    async def ask(self, order):
        if order.refresh:
            self._history.refreshing(unit for site in order.sites for unit in order.units(site))
        task = await self.client.tasks.create(**order.arguments())
        self._checker.orders[task.id] = order
        return task.id

    async def get(self, order):
        return await self.ended(await self.ask(order))

    async def ended(self, task_id):
        """Wait for a task, and check it."""
        tasks, order = self.client.tasks, self._checker.orders[task_id]
        while True:
            task = await tasks.wait(task_id)
            items, files = await collect(tasks.items(task_id)), await self.files(task_id)
            # A retry whose caller gave up on it may have started the task again.
            if (await tasks.get(task_id)).finish_time == task.finish_time:
                break
        for item in items:
            if item.outcome == "deleted" and not self._history.was_deleted(Unit.of(item)):
                self._checker.note(f"wrong task: {task_id} says that {Unit.of(item)} was deleted")
        for problem in task_problems(order, task, items, files, self._checker.upstream.sites):
            self._checker.note(f"wrong task: {task_id}: {problem}")
        for item in items:
            if item.outcome in ("fetched", "revised"):
                since = _seconds(task.create_time)
                self._history.committed(
                    Unit.of(item), item.revision, by=time.time(), served_since=since
                )
        return task

    async def files(self, task_id):
        return await collect(self.client.tasks.documents(task_id))

    async def cancel(self, task_id):
        await insist(lambda: self.client.tasks.cancel(task_id), done_if=FailedPrecondition)

    async def retry(self, task_id):
        await insist(lambda: self.client.tasks.retry(task_id), done_if=FailedPrecondition)
        return await self.ended(task_id)

    async def delete(self, task_id):
        await insist(lambda: self.client.tasks.delete(task_id), done_if=NotFound)
        del self._checker.orders[task_id]

    async def read(self, task_id, file, format_name=""):
        """The edition of one file of a task, or None if it was deleted."""
        return await self._read(
            f"task {task_id}",
            Unit.of(file, file.original_name),
            lambda path: self.client.tasks.save_file(
                task_id, file, output=path, format=format_name
            ),
        )

    async def read_stored(self, document, entry=None, format_name=""):
        """For an admin."""
        return await self._read(
            "the catalogue",
            Unit.of(document.unit, entry.file.name if entry else ""),
            lambda path: self.client.documents.save_file(
                document.id, output=path, entry_id=entry.id if entry else "", format=format_name
            ),
        )

    async def _read(self, how, unit, save):
        path, began = self._new_path(), time.time()
        try:
            info = await save(path)
        except NotFound:
            if not self._history.was_deleted(unit):
                raise
            return None
        data = path.read_bytes()
        path.unlink()
        facts = {"began": began, "ended": time.time(), "final": info.final}
        return self._history.delivered(
            how,
            unit,
            info.name,
            data,
            info.revision,
            fetch_began=_seconds(info.fetch_time),
            **facts,
        )

    async def delete_document(self, document):
        """For an admin. One try, since each might remove another frozen body."""
        self._history.deleting(Unit.of(document.unit))
        with suppress(*TRANSIENT, FailedPrecondition, NotFound):
            await self.client.documents.delete(document.id, force=True)

    async def pack(self, task_ids, format_name=""):
        held = await self._held_by(task_ids)
        asked = {"format": format_name, "request_id": str(uuid.uuid4())}
        package = await insist(lambda: self.client.packages.create(task_ids, **asked))
        # A double submit gives the first job, which may have listed its files already.
        self._checker.packages.setdefault(package.id, held)
        return package.id

    async def packed(self, package_id):
        """Wait for a package, and check it and every file in it."""
        package = await self.client.packages.wait(package_id)
        if package.state == v1.PACKAGE_STATE_COMPLETE:
            await self._unpack(package)
        elif package.dead_letter:
            if not package.error.startswith((WORKER_LOST, FAULT_LASTED)):
                self._checker.note(f"wrong package: {package_id} is a dead letter: {package.error}")
        elif package.state == v1.PACKAGE_STATE_FAILED:
            self._checker.note(f"wrong package: {package_id} failed: {package.error}")
        return package

    async def cancel_package(self, package_id):
        await insist(lambda: self.client.packages.cancel(package_id), done_if=FailedPrecondition)

    async def retry_package(self, package_id):
        await insist(lambda: self.client.packages.retry(package_id), done_if=FailedPrecondition)
        return await self.packed(package_id)

    async def delete_package(self, package_id):
        await insist(lambda: self.client.packages.delete(package_id), done_if=NotFound)
        del self._checker.packages[package_id]

    async def _unpack(self, package):
        path, ended = self._new_path(), time.time()
        try:
            await self.client.packages.save(package.id, output=path)
        except (FailedPrecondition, JobFailed):
            held = await self._held_by(package.task_ids)
            is_expired = enum_word(await self.client.packages.get(package.id)) == "expired"
            if not (is_expired and any(map(self._history.was_deleted, held))):
                raise
            self._checker.counts["ZIPs withdrawn"] += 1
            return
        report = datadownload.verify(path)
        with zipfile.ZipFile(path) as archive:
            for file in report.files:
                self._history.delivered(
                    f"package {package.id}",
                    Unit.of(file, file.original_name),
                    file.path,
                    archive.read(file.path),
                    file.revision,
                    began=_seconds(package.create_time),
                    ended=ended,
                    final=file.final,
                    fetch_began=datetime.fromisoformat(file.fetched_at).timestamp(),
                )
                await asyncio.sleep(0)
        size = path.stat().st_size
        path.unlink()
        packed = Counter(Unit.of(file, file.original_name) for file in report.files)
        deleted = [Unit.of(gap, gap.file_name) for gap in report.failures if gap.stage == "deleted"]
        packed.update(deleted)
        true = {
            "lacks only what was deleted": all(map(self._history.was_deleted, deleted)),
            "has its tasks' files": (
                self._checker.packages[package.id]
                <= packed
                <= await self._held_by(package.task_ids)
            ),
            "has true counts": package.done_count == package.total_count == packed.total(),
            "has its true size": package.size == size,
            "is complete only if its tasks are": (
                not report.complete or all(task.state == "complete" for task in report.tasks)
            ),
        }
        for claim in (claim for claim, holds in true.items() if not holds):
            self._checker.note(f"wrong package: it is not so that {package.id} {claim}")
        self._checker.counts["ZIPs opened"] += 1

    async def _held_by(self, task_ids):
        files = [file for task_id in task_ids for file in await self.files(task_id)]
        return Counter(Unit.of(file, file.original_name) for file in files)

    def _new_path(self):
        return self._folder / f"download-{next(_numbers)}"


def _seconds(timestamp):
    return timestamp.ToDatetime(UTC).timestamp()
