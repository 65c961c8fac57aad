"""A transaction that holds the locks of some days."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from datadownload_services.document.records import Stored, Target
from datadownload_services.document.revisions import Day
from datadownload_services.document.series import Series, spans_around
from datadownload_services.document.store import loading
from datadownload_services.document.store.snapshots import Snapshot
from datadownload_services.document.store.stored import stored
from datadownload_services.kinds.kind import Kind
from datadownload_services.runtime.stores.postgres import Connection, Row

_SAVED = (
    *("unit", "revision", "superseded", "state", "generation", "version", "round_id", "row_count"),
    *("size", "sha256", "source_fetched_at", "updated_at", "audit_event", "fence"),
    *("round_began_at", "current_revision", "last_revision"),
)
_DERIVED = ("document_id", "standing", "kind", "schema_version", "series", "day")
_SAVE = f"""
    INSERT INTO data_download_content_state (mirrored, {", ".join(_SAVED + _DERIVED)})
    VALUES (false, {", ".join(f"${n + 1}" for n in range(len(_SAVED + _DERIVED)))})
    ON CONFLICT (document_id) DO UPDATE SET mirrored = false,
        {", ".join(f"{name} = excluded.{name}" for name in _SAVED + _DERIVED[1:])}
"""
# A locked one is being written, and is compared with these days after that.
_SAVE_NEIGHBOURS = """
    UPDATE data_download_content_state AS old
    SET standing = new.standing, state = new.state, version = version + 1, mirrored = false
    FROM unnest($1::uuid[], $2::bytea[], $3::text[]) AS new (id, standing, state)
    WHERE document_id = new.id AND document_id = ANY(ARRAY(
        SELECT document_id FROM data_download_content_state WHERE document_id = ANY($1)
        FOR UPDATE SKIP LOCKED))
    RETURNING old.*
"""
_OF_SERIES = """
    SELECT document_id, series, day, state, row_count, source_fetched_at, standing
    FROM data_download_content_state WHERE series = span.id AND row_count > 0 AND NOT superseded
"""
_IN_SPANS = f"""
    SELECT found.* FROM unnest($1::uuid[], $2::date[], $3::date[]) AS span (id, since, until),
    LATERAL (
        ({_OF_SERIES} AND day < since ORDER BY day DESC LIMIT 1)
        UNION ALL ({_OF_SERIES} AND day BETWEEN since AND until)
        UNION ALL ({_OF_SERIES} AND day > until ORDER BY day LIMIT 1)
    ) AS found
"""


def record_of(row: Row) -> Stored:
    return stored(row["document_id"].hex, row.items())


@dataclass(frozen=True)
class Write:
    # By the ids of their targets.
    days: Mapping[str, Day]
    connection: Connection

    def snapshot(self, record: Stored) -> Snapshot:
        return Snapshot(record, self.connection)

    async def load(self, loads: Sequence[loading.Load]) -> None:
        await loading.load(self.connection, loads)

    async def delete_rows(self, documents: Iterable[tuple[Kind, str]]) -> None:
        by_table = defaultdict[str, list[str]](list)
        for kind, document_id in documents:
            for table in kind.tables:
                by_table[table.sql_name].append(document_id)
        for name, ids in by_table.items():
            await self.connection.execute(f"DELETE FROM {name} WHERE document_id = ANY($1)", ids)

    async def rows_that_differ(self, kind: Kind, one: str, other: str) -> int:
        """In any order. A row that changed counts once, as does a change beside the rows."""
        rows_changed, anything_changed = 0, False
        for table in kind.tables:
            names = ", ".join(f'"{name}"' for field in table.fields for name in field.stored)
            rows = f"SELECT {names} FROM {table.sql_name} WHERE document_id ="
            count = "(SELECT count(*) FROM ({0} ${1} EXCEPT ALL {0} ${2}) AS rest)".format
            query = f"SELECT greatest({count(rows, 1, 2)}, {count(rows, 2, 1)})"
            differing = await self.connection.fetchval(query, one, other)
            rows_changed += differing if table.counted else 0
            anything_changed |= differing > 0
        return rows_changed or int(anything_changed)

    async def series(self) -> dict[str, Series]:
        """By id. They stay locked, so that of two days stored at once, the later sees both."""
        targets = defaultdict[str, list[Target]](list)
        for day in self.days.values():
            targets[day.target.series_id].append(day.target)
        series = {id_: Series(its[0]) for id_, its in targets.items()}
        spans = [
            (id_, *span)
            for id_, its in targets.items()
            for span in spans_around((t.day for t in its if t.day), is_series=its[0].kind.is_series)
        ]
        if spans:
            # In one order, so that two batches cannot wait for each other.
            keys = sorted({int(id_[:15], 16) for id_, _, _ in spans})
            lock = "SELECT pg_advisory_xact_lock(key) FROM unnest($1::bigint[]) AS key"
            await self.connection.execute(lock, keys)
            for row in await self.connection.fetch(_IN_SPANS, *zip(*spans, strict=True)):
                series[row["series"].hex].put(row["day"], record_of(row))
        return series

    async def save(self, neighbours: Iterable[Stored] = ()) -> dict[str, Stored]:
        """Returns every record that has changed, by its id."""
        changed = [(day.target, r) for day in self.days.values() for r in day.changed.values()]
        await self.connection.executemany(
            _SAVE,
            [
                (
                    *(getattr(record, name) for name in _SAVED),
                    *(record.id, record.standing.SerializeToString(), target.kind.name),
                    *(target.unit.content_version, target.series_id, target.day),
                )
                for target, record in changed
            ],
        )
        saved = [record for _, record in changed]
        if others := [(r.id, r.standing.SerializeToString(), r.state) for r in neighbours]:
            rows = await self.connection.fetch(_SAVE_NEIGHBOURS, *zip(*others, strict=True))
            saved += map(record_of, rows)
        return {record.id: record for record in saved}
