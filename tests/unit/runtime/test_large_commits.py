import asyncio
from contextlib import ExitStack

from datadownload import v1
from datadownload_services.runtime.objects.spool import Spool
from datadownload_services.runtime.work.file_requests import FileRequests


class Service:
    def __init__(self):
        self.open, self.may_end = [], asyncio.Event()

    async def commit(self, requests):
        self.open.append(requests)
        await self.may_end.wait()
        return v1.Document()


async def test_two_large_bodies_are_sent_at_a_time_and_a_small_one_passes_the_others():
    requests = FileRequests(service := Service())
    with ExitStack() as spools:
        commits = []
        for size in [2**21] * 5 + [10]:
            body = spools.enter_context(Spool())
            body.append(v1.BodyPart(chunk=bytes(size)))
            header = v1.CommitHeader(summary=body.digest.summary)
            commits.append(asyncio.create_task(requests.commit_alone(header, body)))
        for _ in range(10):
            await asyncio.sleep(0)

        sizes = [(await anext(stream)).header.summary.size for stream in service.open]
        assert sizes == [2**21, 2**21, 10]
        service.may_end.set()
        await asyncio.gather(*commits)
        assert len(service.open) == 6
        for stream in service.open:
            await stream.aclose()
