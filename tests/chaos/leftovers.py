"""What the stores hold once the sweeps are done: nothing more and nothing less than is in use."""

_LEDGERS = ("Upload", "Artifact", "PackageUpload")
_BELOW_TASKS = ("TaskItem", "TaskSites", "TaskDocument", "FileAttempt")
_MIRRORED = ("generation", "version", "state", "superseded", "sha256", "standing")
_COUNTED_ROWS = """
    SELECT document_id, row_count, count(body.document_id) AS found
    FROM data_download_content_state FULL JOIN (
        SELECT document_id FROM data_download_power_flow_point
        UNION ALL SELECT document_id FROM data_download_mqtt_log_entry
        UNION ALL SELECT document_id FROM data_download_event_alarm_entry
        UNION ALL SELECT document_id FROM data_download_update_order
        UNION ALL SELECT document_id FROM data_download_ahub_update
    ) AS body USING (document_id)
    GROUP BY document_id, row_count HAVING coalesce(row_count, 0) <> count(body.document_id)
"""


async def leftovers(stack):
    checks = (_objects, _bodies, _tasks)
    return [problem for check in checks async for problem in check(stack)]


async def _objects(stack):
    stored = set(await stack.object_keys())
    in_use = {
        *await stack.mongo("Entry").distinct("object"),
        *await stack.mongo("RenderSlot").distinct("artifact.key"),
        *await stack.mongo("Package").distinct("object", {"state": "complete"}),
    }
    for key in sorted(stored - in_use):
        yield f"orphaned object: {key}"
    for key in sorted(in_use - stored):
        yield f"lost object: {key}"
    for ledger in _LEDGERS:
        async for record in stack.mongo(ledger).find({"state": {"$ne": "abandoned"}}):
            if record["state"] != "live" or record["_id"] not in in_use:
                yield f"unswept record: {record['_id']} is {record['state']}"


async def _bodies(stack):
    for row in await stack.postgres.fetch(_COUNTED_ROWS):
        yield f"wrong body: {row['document_id'].hex} has {row['found']} of {row['row_count']} rows"
    query = "SELECT * FROM data_download_content_state WHERE generation > 0"
    truth = {row["document_id"].hex: row for row in await stack.postgres.fetch(query)}
    catalogue = {record["_id"]: record async for record in stack.mongo("Document").find()}
    for document_id, row in truth.items():
        mirrored = catalogue.get(document_id, {})
        if any(mirrored.get(name) != row[name] for name in _MIRRORED):
            yield f"lagging catalogue: {document_id} lacks generation {row['generation']}"
    async for slot in stack.mongo("RenderSlot").find({"artifact": {"$exists": True}}):
        if slot["generation"] != truth[slot["document_id"]]["generation"]:
            yield f"orphaned object: {slot['artifact']['key']} is of an earlier generation"


async def _tasks(stack):
    kept = set(await stack.mongo("Task").distinct("_id", {"state": {"$ne": "deleted"}}))
    for name in ("Task", *_BELOW_TASKS):
        owners = {key.partition("/")[0] for key in await stack.mongo(name).distinct("_id")}
        for task_id in sorted(owners - kept):
            yield f"unswept record: {name} of the deleted task {task_id}"
