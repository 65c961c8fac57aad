"""Cancels the tasks of users who have been disabled."""

from contextlib import suppress

from datadownload import v1
from datadownload.errors import FailedPrecondition, NotFound
from datadownload_services.runtime.stores.mongo import Collection, find
from datadownload_services.task.lifecycle import Lifecycle
from datadownload_services.task.owners import Owners
from datadownload_services.task.states import ACTIVE

# As the audit log names it.
_SERVER = v1.User(name="(owner disabled)", admin=True)


async def cancel_tasks_of_disabled(tasks: Collection, owners: Owners, lifecycle: Lifecycle) -> None:
    active = {"state": {"$in": ACTIVE}}
    for owner_id in await tasks.distinct("owner_id", active):
        if await owners.is_disabled(owner_id):
            for task in await find(tasks, {**active, "owner_id": owner_id}, fields=["_id"]):
                # It may have ended just now.
                with suppress(FailedPrecondition, NotFound):
                    await lifecycle.cancel(task["_id"], _SERVER)
