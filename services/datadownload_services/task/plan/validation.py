"""The stage that checks a task's sites, a chunk at a time, before anything is planned."""

from dataclasses import replace

from pymongo import UpdateOne

from datadownload import v1
from datadownload_services.runtime.clock import Clock
from datadownload_services.runtime.settings import TaskSettings
from datadownload_services.runtime.stores.mongo import Collection, Record
from datadownload_services.task.changes import Changes
from datadownload_services.task.owners import Owners
from datadownload_services.task.plan.jobs import Job, Step
from datadownload_services.task.request.orders import Orders
from datadownload_services.task.request.sites import STAGE
from datadownload_services.task.request.subjects import Subjects
from datadownload_services.task.states import Problem, retry_delay
from datadownload_services.task.store.items import new_item
from datadownload_services.task.store.site_lists import read_chunk


class Validation:
    def __init__(
        self,
        orders: Orders,
        subjects: Subjects,
        owners: Owners,
        site_lists: Collection,
        settings: TaskSettings,
        clock: Clock,
    ) -> None:
        self._orders = orders
        self._subjects = subjects
        self._owners = owners
        self._site_lists = site_lists
        self._settings = settings
        self._clock = clock

    async def step(self, task: Record, job: Job) -> Step:
        order, attempts = self._orders.of_task(task), job.attempts + 1
        chunk = await read_chunk(self._site_lists, task["_id"], job.chunk)
        owner = await self._owners.rights(task["owner_id"], [c.kind for c in order.choices])
        answers = await self._subjects.look_up(order, owner, chunk["unchecked"])
        # In a retry, each site already has a pending item.
        is_retry, now = job.first_chunk > 0, self._clock()
        changes, error = Changes(), task.get("error", "")
        valid: list[bytes] = []
        unchecked: dict[str, Problem] = {}
        for serial, answer in answers.items():
            item = new_item(task["_id"], v1.Unit(site=serial))
            if isinstance(answer, v1.PlanSite) and (future := order.future_at(answer, now)):
                # One site that turns valid must not put a task with results into `error`.
                if is_retry:
                    answer = Problem("future_date", STAGE, future)
                else:
                    error = error or future
            elif (
                isinstance(answer, v1.PlanSite) and is_retry and not order.has_begun_at(answer, now)
            ):
                answer = Problem(
                    "future_date", STAGE, f"{order.start_date} has not begun at {serial}"
                )
            if isinstance(answer, v1.PlanSite):
                valid.append(answer.SerializeToString())
                if is_retry:
                    changes.remove_item(item)
            elif answer.retryable and attempts < self._settings.max_attempts:
                unchecked[serial] = answer
            elif is_retry:
                changes.change_item(item, answer.failed(now) | {"attempts": attempts})
            else:
                changes.add_item(item | answer.failed(now) | {"attempts": attempts})
        progress = {"$set": {"unchecked": list(unchecked)}, "$push": {"sites": {"$each": valid}}}
        changes.site_lists.append(UpdateOne({"_id": chunk["_id"]}, progress))

        # None until a valid site has been seen.
        has_begun = task.get("has_begun")
        for site in map(v1.PlanSite.FromString, valid):
            has_begun = has_begun or order.has_begun_at(site, now)
        is_last = not unchecked and job.chunk + 1 == task["chunk_count"]
        if is_last and has_begun is False and not is_retry:
            error = error or order.only_future
        fields = {"has_begun": has_begun} | ({"error": error} if error else {})
        if error and order.only_days:
            return Step(None, changes, fields)
        if unchecked:
            asked = max(problem.retry_after for problem in unchecked.values())
            pause = retry_delay(self._settings.retry_delay, attempts, asked)
            return Step(replace(job, attempts=attempts), changes, fields, pause)
        if job.chunk + 1 < task["chunk_count"]:
            return Step(replace(job, chunk=job.chunk + 1, attempts=0), changes, fields)
        # Every page is planned as of one instant, or midnight would shift the pages' positions.
        fields["planned_at"] = now
        return Step(Job("plan", job.first_chunk, job.first_chunk), changes, fields)
