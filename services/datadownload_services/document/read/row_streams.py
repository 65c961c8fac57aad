"""Streams the flat tables of many structured documents."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from functools import partial

from datadownload import v1
from datadownload.errors import ApiError, DataLoss, PermissionDenied
from datadownload_services.document.records import Target, existing
from datadownload_services.document.store.bodies import Bodies, Snapshot
from datadownload_services.formats.sheet import Batch
from datadownload_services.kinds.flat import to_table_batch
from datadownload_services.kinds.identity import is_document_id
from datadownload_services.kinds.registry import Kinds
from datadownload_services.runtime.objects.spool import MessageFile
from datadownload_services.runtime.stores.postgres import POOL_SIZE
from datadownload_services.runtime.threads import in_thread
from datadownload_services.runtime.work.turns import Turns

# Documents share a transaction until they are this many, or this large together.
_RUN_DOCUMENTS, _RUN_BYTES = 100, 4 * 1024 * 1024
_MESSAGE_BYTES = 4 * 1024 * 1024

Reply = v1.BatchOpenRowsResponse


class RowStreams:
    """Rows are spooled before they are sent, so a slow reader holds no connection."""

    def __init__(self, kinds: Kinds, bodies: Bodies) -> None:
        self._kinds = kinds
        self._bodies = bodies
        self._readers = Turns(POOL_SIZE // 8)

    async def open_all(self, ids: Sequence[str], user: v1.User) -> AsyncGenerator[Reply, None]:
        while ids:
            with MessageFile() as spool:
                ids = ids[await self._spool_run(ids[:_RUN_DOCUMENTS], user, spool) :]
                spooled = spool.messages(Reply)
                while replies := await in_thread(partial(_some, spooled)):
                    for reply in replies:
                        yield reply

    async def _spool_run(self, ids: Sequence[str], user: v1.User, spool: MessageFile) -> int:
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


async def _spool_document(target: Target, snapshot: Snapshot, spool: MessageFile) -> None:
    flat = target.kind.flat
    assert flat, "only a structured document has a snapshot"
    schemas = [column.schema for column in flat.columns]
    document = target.describe(snapshot.record)

    def append(batch: Batch, *, last: bool) -> None:
        rows = to_table_batch(schemas, batch)
        # A batch is sized by the document's average row, which a few rows may far exceed.
        if (half := len(batch[0]) // 2) and rows.ByteSize() > _MESSAGE_BYTES:
            del rows
            append([values[:half] for values in batch], last=False)
            append([values[half:] for values in batch], last=last)
        else:
            spool.append(Reply(document=document, rows=rows, last=last))

    query = flat.select(column.sql for column in flat.columns)
    no_rows: Batch = [()] * len(schemas)
    async with aclosing(snapshot.batches(query)) as batches:
        batch = await anext(batches, no_rows)
        if not batch[0] and document.row_count:
            # Otherwise the day would be left out of a table that looks whole.
            raise DataLoss("its rows are missing from the kind's table; delete it and ask again")
        async for following in batches:
            await in_thread(partial(append, batch, last=False))
            batch = following
    await in_thread(partial(append, batch, last=True))


def _some(replies: Iterator[Reply]) -> list[Reply]:
    """Small replies share one hop to a thread."""
    taken, size = [], 0
    for reply in replies:
        taken.append(reply)
        if (size := size + reply.ByteSize()) >= _MESSAGE_BYTES // 4:
            break
    return taken
