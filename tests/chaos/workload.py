"""Users who keep overlapping tasks, packages, reads and deletions going until told to stop."""

import asyncio
import itertools
import random
from collections import Counter, deque

from datadownload import v1
from datadownload.errors import DataDownloadError
from tests.chaos.cluster import PATIENCE
from tests.chaos.fingerprints import FORMATS
from tests.chaos.orders import UNKNOWN_SITE, Order, open_day, past_day
from tests.support.waiting import collect

_USERS = 4
_KINDS = tuple(FORMATS)
_RETRYABLE = (v1.TASK_STATE_FAILED, v1.TASK_STATE_PARTIAL_SUCCESS)


class Workload:
    def __init__(self, checker, seed):
        self.counts = Counter()
        self._checker = checker
        self._seed = seed
        upstream = checker.upstream
        self._sites = [upstream.add_site(zone) for zone in ("Asia/Tokyo", "America/Phoenix", "UTC")]
        self._empty_site = upstream.add_site(empty=True)
        # Only this site's documents are deleted, so that the others must stay readable.
        self._deleted_site = upstream.add_site()
        checker.history.unpruned_sites.add(self._deleted_site)
        self._turns = itertools.count()
        # Files of open days, which are read while other tasks refresh them.
        self._open_files = deque(maxlen=30)
        # Files of frozen days, which must stay as they are while other tasks revise those days.
        self._frozen_files = deque(maxlen=30)
        self._stopping = False
        self._jobs = []

    async def start(self):
        users = [await self._checker.new_user() for _ in range(_USERS + 1)]
        turns = [(self._download, user) for user in users[1:]]
        turns += [(self._replace_document, users[0]), (self._read, self._checker.admin)]
        self._jobs = [
            asyncio.create_task(self._repeat(turn, user, random.Random(f"{self._seed} {number}")))
            for number, (turn, user) in enumerate(turns)
        ]

    async def stop(self):
        """Let each user finish what they have begun."""
        self._stopping = True
        if self._jobs:
            ended, stuck = await asyncio.wait(self._jobs, timeout=PATIENCE)
            await self.abandon()
            if stuck:
                self._checker.note(f"stuck: {len(stuck)} users still wait after {PATIENCE} s")
            for job in ended:
                job.result()

    async def abandon(self):
        for job in self._jobs:
            job.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)

    async def retry_failures(self):
        """With the faults over, a retry must leave nothing failed but an unknown site."""
        admin = self._checker.admin
        async with asyncio.timeout(PATIENCE):
            for task in await admin.client.tasks.batch_get(list(self._checker.orders)):
                while task.state in _RETRYABLE and any(
                    failure.outcome != "unknown_site" for failure in task.failures
                ):
                    self.counts["tasks retried after the faults"] += 1
                    task = await admin.retry(task.id)

    async def _repeat(self, turn, user, dice):
        while not self._stopping:
            try:
                await turn(user, dice)
            except DataDownloadError as error:
                self._checker.note(f"refused: {turn.__name__.strip('_')}: {error!r}")
            await asyncio.sleep(dice.uniform(0.1, 0.5))

    async def _download(self, user, dice):
        orders = [self._order(dice) for _ in range(dice.choice((1, 1, 2)))]
        task_ids = [await user.ask(order) for order in orders]
        self.counts["tasks"] += len(task_ids)
        self.counts["tasks that refresh"] += sum(order.refresh for order in orders)
        if dice.random() < 0.15:
            await asyncio.sleep(dice.uniform(0, 0.5))
            await user.cancel(task_ids[0])
            self.counts["task cancels"] += 1
        for task_id in task_ids:
            task = await user.ended(task_id)
            if task.state in _RETRYABLE and dice.random() < 0.7:
                await user.retry(task_id)
                self.counts["task retries"] += 1
        await self._package(user, task_ids, dice)
        if orders[0].last_day == open_day():
            self._open_files += [(task_ids[0], file) for file in await user.files(task_ids[0])]
        elif dice.random() < 0.2:
            await user.delete(task_ids[0])
            self.counts["task deletions"] += 1
        else:
            self._frozen_files += [(task_ids[0], file) for file in await user.files(task_ids[0])]

    def _order(self, dice):
        rare = (self._empty_site, self._deleted_site, UNKNOWN_SITE)
        sites = (*dice.sample(self._sites, 2), *(site for site in rare if dice.random() < 0.1))
        kinds = tuple(dice.sample(_KINDS, dice.randint(1, 3)))
        if dice.random() < 0.5:
            return Order(sites, kinds, open_day())
        # The window creeps on, so that a range has days that are stored, in flight and new.
        return Order(
            sites, kinds, past_day(next(self._turns) // 3), dice.randint(1, 3), dice.random() < 0.35
        )

    async def _package(self, user, task_ids, dice):
        package_id = await user.pack(task_ids, dice.choice(("", "csv", "json")))
        self.counts["packages"] += 1
        if dice.random() < 0.1:
            await asyncio.sleep(dice.uniform(0, 0.3))
            await user.cancel_package(package_id)
            self.counts["package cancels"] += 1
        if (await user.packed(package_id)).state == v1.PACKAGE_STATE_FAILED:
            await user.retry_package(package_id)
            self.counts["package retries"] += 1
        if dice.random() < 0.3:
            await user.delete_package(package_id)
            self.counts["package deletions"] += 1

    async def _read(self, admin, dice):
        if files := dice.choice((self._open_files, self._frozen_files)):
            task_id, file = dice.choice(files)
            await admin.read(task_id, file, dice.choice(FORMATS[file.kind]))

    async def _replace_document(self, user, dice):
        admin, day = self._checker.admin, dice.choice((open_day(), past_day()))
        task_id = await user.ask(Order((self._deleted_site,), tuple(dice.sample(_KINDS, 2)), day))
        self.counts["tasks"] += 1
        stored = await collect(admin.client.documents.list(site=self._deleted_site))
        for document in dice.sample(stored, min(len(stored), 2)):
            await admin.delete_document(document)
            self.counts["document deletions"] += 1
        await user.ended(task_id)
        for file in await user.files(task_id):
            await user.read(task_id, file)
