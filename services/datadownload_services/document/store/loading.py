"""Copies a body's rows into its kind's tables."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import asyncpg

from datadownload.errors import DataLoss, InvalidArgument
from datadownload_services.document.store.table_loader import TableLoader
from datadownload_services.kinds.kind import Kind
from datadownload_services.kinds.tables import Table
from datadownload_services.runtime.objects.spool import Spool
from datadownload_services.runtime.stores.copy_format import copy_data
from datadownload_services.runtime.stores.postgres import Connection, copy_into
from datadownload_services.runtime.threads import from_thread, in_thread
from datadownload_services.trust.body import JudgedBody

Columns = dict[str, Sequence[Any]]


class Loading:
    def __init__(self) -> None:
        self._types: dict[str, Mapping[str, str]] = {}

    async def load(
        self, connection: Connection, kind: Kind, document_id: str, body: Spool, judged: JudgedBody
    ) -> None:
        for table in kind.tables:
            if table.name not in self._types:
                query = await connection.prepare(f"SELECT * FROM {table.sql_name}")
                self._types[table.name] = {a.name: a.type.name for a in query.get_attributes()}

        def encoded() -> Iterator[tuple[Table, Columns, bytes]]:
            for table, columns in _converted(kind, document_id, body, judged):
                yield table, columns, self._encode(table, columns)

        count = 0
        async for table, columns, data in from_thread(encoded()):
            copy = self._copy_payloads if table.payloads else _copy
            copied = await copy(connection, table, columns, data)
            count += copied if table.counted else 0
        if count != judged.row_count:
            raise DataLoss(f"stored {count} rows of {judged.row_count}")

    def _encode(self, table: Table, columns: Columns) -> bytes:
        types = self._types[table.name]
        return copy_data([(types[name], values) for name, values in columns.items()])

    async def _copy_payloads(
        self, connection: Connection, table: Table, columns: Columns, data: bytes
    ) -> int:
        try:
            async with connection.transaction():
                return await _copy(connection, table, columns, data)
        except asyncpg.DataError:
            # Some valid JSON, such as "\u0000", does not fit in jsonb. Only PostgreSQL knows which.
            for name in table.payloads:
                columns[name] = await connection.fetchval(
                    """
                    SELECT array_agg(
                        CASE WHEN pg_input_is_valid(convert_from(raw, 'UTF8'), 'jsonb') THEN raw END
                        ORDER BY n)
                    FROM unnest($1::bytea[]) WITH ORDINALITY AS payloads (raw, n)
                    """,
                    columns[name],
                )
            data = await in_thread(partial(self._encode, table, columns))
            return await _copy(connection, table, columns, data)


def _converted(
    kind: Kind, document_id: str, body: Spool, judged: JudgedBody
) -> Iterator[tuple[Table, Columns]]:
    loaders = {table.part: TableLoader(table, judged.tables[table.part]) for table in kind.tables}
    for part in body.parts():
        loader = loaders[str(part.WhichOneof("part"))]
        columns = loader.columns(part)
        if count := len(columns["seq"]):
            yield loader.table, columns | {"document_id": [bytes.fromhex(document_id)] * count}


async def _copy(connection: Connection, table: Table, columns: Columns, data: bytes) -> int:
    try:
        return await copy_into(connection, table.sql_name, columns, data)
    except (asyncpg.IntegrityConstraintViolationError, asyncpg.ProgramLimitExceededError):
        problem = f"a row of {table.name.replace('_', ' ')} has a missing, repeated or huge key"
        raise InvalidArgument(problem, reason="BAD_BODY") from None
