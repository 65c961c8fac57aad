"""Gathers what went wrong during a run, and looks the whole system over after it."""

import asyncio
import random
import time
from collections import Counter

from datadownload import v1
from datadownload.states import enum_word, package_has_ended, task_has_ended
from tests.chaos.cluster import PATIENCE
from tests.chaos.fingerprints import FORMATS
from tests.chaos.history import History
from tests.chaos.leftovers import leftovers
from tests.chaos.user import User
from tests.support.waiting import collect


class Checker:
    """It answers for the sites of the orders that its users make."""

    def __init__(self, cluster, upstream, folder):
        self.upstream = upstream
        self.history = History(upstream)
        # What must exist: each task's order, and the files that each package must hold at least.
        self.orders, self.packages = {}, {}
        self.counts = Counter()
        self.admin = User(cluster.admin, self, folder)
        self._cluster = cluster
        self._folder = folder
        self._noted = []
        self._users = []

    async def new_user(self):
        self._users.append(User(await self._cluster.new_client(), self, self._folder))
        return self._users[-1]

    def note(self, problem):
        self._noted.append(problem)

    async def problems(self, patience=PATIENCE):
        """Call this once nobody is asking for anything. `patience` is for the sweeps."""
        await self._check_tasks()
        await self._check_packages()
        await self._read_catalogue()
        unswept = await self._unswept(patience)
        self.counts["objects"] = len(await self._cluster.stack.object_keys())
        self.counts["files compared with the upstream's"] = self.history.file_count
        self.counts["frozen bodies"] = self.history.frozen_count
        logged = [
            f"logged error: {member.name}: {error}"
            for member in self._cluster.members.values()
            for error in member.logged_errors()
        ]
        return [*self._noted, *self.history.problems(), *unswept, *logged]

    async def _check_tasks(self):
        found = {t.id: t for user in self._users async for t in user.client.tasks.list()}
        for task_id in found.keys() ^ self.orders.keys():
            self.note(f"wrong task: {task_id} {'exists' if task_id in found else 'is lost'}")
        for task_id in found.keys() & self.orders.keys():
            if task_has_ended(found[task_id]):
                self.counts[f"tasks {enum_word(await self.admin.ended(task_id))}"] += 1
            else:
                self.note(f"wrong task: {task_id} is still {enum_word(found[task_id])}")

    async def _check_packages(self):
        found = {p.id: p for user in self._users async for p in user.client.packages.list()}
        for lost in found.keys() ^ self.packages.keys():
            self.note(f"wrong package: {lost} {'exists' if lost in found else 'is lost'}")
        for package in found.values():
            self.counts[f"packages {enum_word(package)}"] += 1
            if not package_has_ended(package):
                self.note(f"wrong package: {package.id} is still {enum_word(package)}")

    async def _read_catalogue(self):
        documents, dice = self._cluster.admin.documents, random.Random(0)
        sites = {site for order in self.orders.values() for site in order.sites}
        unread = [document for site in sites async for document in documents.list(site=site)]
        self.counts["documents"] = len(unread)
        self.counts["later revisions"] = sum(document.revision > 1 for document in unread)
        self.counts["later revisions that are empty"] = sum(
            d.revision > 1 and d.empty for d in unread
        )
        for key, count in Counter(d.request_key for d in unread if d.current).items():
            if count > 1:
                self.note(f"wrong body: {key} has {count} current revisions")
        for document in unread:
            if document.current and document.empty and document.revision > 1:
                self.note(f"wrong body: a refresh that found nothing emptied {document.id}")

        async def read_some():
            while unread:
                document = unread.pop()
                if document.storage_type == v1.STORAGE_TYPE_FILE_LIST:
                    for entry in await collect(documents.entries(document.id)):
                        if entry.stored:
                            await self.admin.read_stored(document, entry)
                elif not document.empty:
                    format_name = dice.choice(FORMATS[document.unit.kind])
                    await self.admin.read_stored(document, format_name=format_name)

        await asyncio.gather(*(read_some() for _ in range(4)))

    async def _unswept(self, patience):
        deadline = time.monotonic() + patience
        while (found := await leftovers(self._cluster.stack)) and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
        return found
