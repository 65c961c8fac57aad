"""REST as plain JSON, since today's SDK need not fit an older server."""

from dataclasses import dataclass, field, replace

import httpx

from tests.local.harness import PATIENCE
from tests.support.waiting import eventually

API = "/api/dataDownload"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def state_of(record):
    return record["state"].partition("_STATE_")[2].lower()


@dataclass(frozen=True)
class Rest:
    """A path is below the API's prefix, unless it starts with `/api/`."""

    http: httpx.AsyncClient
    headers: dict = field(default_factory=dict)

    def using(self, headers):
        return replace(self, headers=headers)

    async def send(self, method, path, body=None):
        url = path if path.startswith("/api/") else API + path
        reply = await self.http.request(method, url, json=body, headers=self.headers)
        # The next request may be another user's.
        self.http.cookies.clear()
        return reply

    async def call(self, method, path, body=None):
        reply = await self.send(method, path, body)
        assert reply.is_success, f"{method} {path}: {reply.text}"
        return reply

    async def get(self, path):
        return (await self.call("GET", path)).json()

    async def post(self, path, **body):
        return (await self.call("POST", path, body)).json()

    async def patch(self, path, **body):
        return (await self.call("PATCH", path, body)).json()

    async def file(self, path):
        return (await self.call("GET", path)).content

    async def ended(self, path, state="complete"):
        """Waits for a task or a package, which must end in this state."""

        async def job_if_ended():
            job = await self.get(path)
            return "finishTime" in job and job

        job = await eventually(job_if_ended, PATIENCE)
        assert state_of(job) == state, job
        return job

    async def task(self, order, state="complete"):
        return await self.ended(f"/tasks/{(await self.post('/tasks', **order))['id']}", state)

    async def package(self, path, state="complete", **body):
        return await self.ended(f"/packages/{(await self.post(path, **body))['id']}", state)

    async def items(self, task_id):
        return (await self.get(f"/tasks/{task_id}/items"))["items"]


def order(serial, kinds, start, end=None, **fields):
    """The body that creates a task. A kind is a name, or `NAME:SUBTYPE`."""
    named = [kind.split(":") for kind in kinds]
    selections = [{"kind": name, "subTypes": sub_types} for name, *sub_types in named]
    dates = {"startDate": start, "endDate": end or start}
    return {"sites": [serial], "selections": selections, **dates, **fields}
