"""Streams the flat tables of many structured documents."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from functools import partial

from datadownload import v1
from datadownload.errors import ApiError, DataLoss, PermissionDenied
from datadownload_services.document.records import Target, existing
from datadownload_services.document.store.bodies import Bodies
from datadownload_services.document.store.snapshots import Snapshot
from datadownload_services.kinds.batches import pack
from datadownload_services.kinds.identity import is_document_id
from datadownload_services.kinds.registry import Kinds
from datadownload_services.runtime.background import one_after_another
from datadownload_services.runtime.objects.spool import MessageFile
from datadownload_services.runtime.stores.postgres import POOL_SIZE
from datadownload_services.runtime.threads import in_thread_if
from datadownload_services.runtime.work.turns import Turns

# Documents share a transaction until they are this many, or this large together.
_RUN_DOCUMENTS, _RUN_BYTES = 25, 4 * 1024 * 1024
_BYTES_A_HOP = 1024 * 1024

Reply = v1.BatchOpenRowsResponse


class RowStreams:
    """Rows are spooled before they are sent, so a slow reader holds no connection."""

    def __init__(self, kinds: Kinds, bodies: Bodies) -> None:
        self._kinds = kinds
        self._bodies = bodies
        self._readers = Turns(POOL_SIZE // 4)

    async def open_all(self, ids: Sequence[str], user: v1.User) -> AsyncGenerator[Reply, None]:
        """Two runs are read at a time, so that PostgreSQL works on one while the other is sent."""
        runs = (ids[start : start + _RUN_DOCUMENTS] for start in range(0, len(ids), _RUN_DOCUMENTS))
        async with aclosing(
            one_after_another((self._run(run, user) for run in runs), 1)
        ) as replies:
            async for reply in replies:
                yield reply

    async def _run(self, ids: Sequence[str], user: v1.User) -> AsyncGenerator[Reply, None]:
        while ids:
            with MessageFile(Reply) as spool:
                ids = ids[await self._spool_run(ids, user, spool) :]
                spooled = spool.messages()
                while replies := await in_thread_if(spool.is_large, partial(_some, spooled)):
                    for reply in replies:
                        yield reply

    async def _spool_run(self, ids: Sequence[str], user: v1.User, spool: MessageFile[Reply]) -> int:
        """Returns how many of the documents it took, which is at least one."""
        count = size = 0
        possible = [id_ for id_ in ids if is_document_id(id_)]
        async with self._readers.taken(), self._bodies.snapshots(possible) as snapshots:
            while count < len(ids) and size < _RUN_BYTES:
                snapshot = snapshots.get(ids[count])
                try:
                    # One that was deleted is sent as missing.
                    record = snapshot.record if snapshot else existing(None, ids[count])
                    target = Target.stored_as(record, self._kinds)
                    if not target.kind.permits(user, target.unit):
                        raise PermissionDenied(target.kind.refusal(target.unit))
                    await _spool_document(target, snapshots[ids[count]], spool)
                except ApiError:
                    # The error belongs to the next document, so those before it are sent first.
                    if count:
                        break
                    raise
                count, size = count + 1, size + record.size
        return count


async def _spool_document(target: Target, snapshot: Snapshot, spool: MessageFile[Reply]) -> None:
    flat = target.kind.flat
    assert flat, "only a structured document has a snapshot"
    document, held = target.describe(snapshot.record), v1.TableBatch(table=flat.schema_name)

    async def append(*, last: bool) -> None:
        reply = Reply(document=document, rows=held, last=last)
        await in_thread_if(len(held.arrow) > _BYTES_A_HOP // 4, partial(spool.append, reply))

    async with aclosing(snapshot.flat(flat)) as batches:
        async for batch in batches:
            for rows in pack(flat.schema_name, batch):
                if held.count:
                    await append(last=False)
                held = rows
    if document.row_count and not held.count:
        # Otherwise the day would be left out of a table that looks whole.
        raise DataLoss("its rows are missing from the kind's table; delete it and ask again")
    await append(last=True)


def _some(replies: Iterator[Reply]) -> list[Reply]:
    """Small replies share one hop to a thread."""
    taken, size = [], 0
    for reply in replies:
        taken.append(reply)
        if (size := size + reply.ByteSize()) >= _BYTES_A_HOP:
            break
    return taken
