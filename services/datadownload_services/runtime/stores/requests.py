"""Idempotent creation: the same `request_id` from the same user makes one thing."""

import hashlib
from collections.abc import Awaitable, Callable

from google.protobuf.message import Message
from pymongo.errors import DuplicateKeyError

from datadownload.errors import AlreadyExists, InvalidArgument
from datadownload_services.runtime.stores.mongo import Collection, Record, sparse_index

REQUEST_INDEX = sparse_index("request", "owner_id", "request.id", having="request.id", unique=True)

_MAX_REQUEST_ID = 128


async def create_once(
    records: Collection,
    record: Record,
    request_id: str,
    request: Message,
    insert: Callable[[Record], Awaitable[None]],
) -> Record:
    """Insert `record`, unless this request has been made before: then return what it made."""
    if len(request_id) > _MAX_REQUEST_ID:
        raise InvalidArgument.of("requestId", f"has more than {_MAX_REQUEST_ID} characters")
    digest = hashlib.sha256(request.SerializeToString(deterministic=True)).hexdigest()
    if request_id:
        record = {**record, "request": {"id": request_id, "sha256": digest}}
    try:
        await insert(record)
    except DuplicateKeyError:
        first = await records.find_one({"owner_id": record["owner_id"], "request.id": request_id})
        if first is None or first["request"]["sha256"] != digest:
            raise AlreadyExists(f"requestId: {request_id!r} was used for another request") from None
        return first
    return record
