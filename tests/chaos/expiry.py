"""Does at once what the passing of a lease's time would do to a dead process's holdings."""

from datetime import UTC, datetime

from datadownload_services.runtime.stores.mongo import connect_mongo

_HOLDS = ("fetch", "render", "readers", "requests")


async def expire_leases(stack):
    """Leases in Redis, transactions in MongoDB and unfinished uploads."""
    for name in _HOLDS:
        async for key in stack.redis.scan_iter(f"data-download:{name}:*"):
            await stack.redis.delete(key)
    async with connect_mongo(stack.settings.mongodb_url.get_secret_value()) as mongo:
        await mongo.end_stalled_transactions(idle_for=0)
    await _make_due(stack, ("Upload", "Artifact", "PackageUpload"), {"state": "uploading"})


async def expire_claims(stack):
    await _make_due(stack, ("Task", "TaskItem", "Package"), {"claim": {"$exists": True}})


async def _make_due(stack, collections, query):
    for name in collections:
        await stack.mongo(name).update_many(query, {"$set": {"due_at": datetime.now(UTC)}})
