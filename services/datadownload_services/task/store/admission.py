"""The limit on a user's unfinished tasks, which holds across replicas."""

from datadownload import v1
from datadownload.errors import ResourceExhausted
from datadownload_services.runtime.stores.mongo import Record, Session
from datadownload_services.task.states import UNFINISHED
from datadownload_services.task.store.schema import Schema


class Admission:
    def __init__(self, schema: Schema, most: int) -> None:
        self._tasks = schema.tasks
        self._turnstiles = schema.turnstiles
        self._most = most

    async def refuse_early(self, user: v1.User, request_id: str) -> None:
        """Spares reading the sites of a request that `admit` would refuse."""
        if await self._unfinished(user.id) < self._most:
            return
        repeated = {"owner_id": user.id, "request.id": request_id}
        if not (request_id and await self._tasks.find_one(repeated, ["_id"])):
            raise self._refusal(user.name)

    async def admit(self, task: Record, session: Session) -> None:
        """Call this after the write that makes the task unfinished. Raising undoes that write."""
        owner_id = task["owner_id"]
        # Two admissions for one owner conflict here, so the later one counts the earlier.
        await self._turnstiles.update_one(
            {"_id": owner_id}, {"$inc": {"count": 1}}, upsert=True, session=session
        )
        if await self._unfinished(owner_id, session) > self._most:
            raise self._refusal(task["owner"])

    async def _unfinished(self, owner_id: str, session: Session | None = None) -> int:
        query = {"owner_id": owner_id, "state": {"$in": UNFINISHED}}
        return await self._tasks.count_documents(query, session=session, hint="owner_state")

    def _refusal(self, owner: str) -> ResourceExhausted:
        return ResourceExhausted(
            f"{owner} has reached the limit on unfinished tasks, which is {self._most:,};"
            " wait for one to end, or cancel one",
            reason="TOO_MANY_TASKS",
        )
