"""Notices a mapping that has changed while its source's revision has not."""

import hashlib
import json

import structlog
from pymongo import ReturnDocument

from datadownload_services.runtime import logical_paths
from datadownload_services.runtime.mongo import Mongo
from datadownload_services.sources.registry import Sources

log = structlog.get_logger()


async def warn_of_changed_mappings(mongo: Mongo, sources: Sources) -> None:
    """It warns at every start, since stored days stay as the first mapping made them."""
    mappings = await mongo.collection("Mapping")
    for kind in sources.offered:
        source = sources.of(kind)
        name, revision = source.identity.name, source.identity.revision
        text = json.dumps(source.mappings[kind.name], sort_keys=True)
        digest = hashlib.sha256(text.encode()).hexdigest()
        first = await mappings.find_one_and_update(
            {"_id": logical_paths.join(name, revision, kind.name, kind.content_version)},
            {"$setOnInsert": {"sha256": digest}},
            upsert=True,
            return_document=ReturnDocument.AFTER,
        )
        if first and first["sha256"] != digest:
            log.warning(
                f"the mapping of {kind.name} has changed, but {source.key}.revision has not, so "
                "days that are stored stay as they are; change the revision to fetch them again",
                setting=f"{source.key}.kinds.{kind.name}",
            )
