"""Each kind as it is served now, with the mapping that documents are compared with.

A document that is older than the digests of mappings counts as made under the one that was in
force at the upgrade, which is therefore remembered.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from pymongo import ReturnDocument

from datadownload import v1
from datadownload_services.runtime import logical_paths
from datadownload_services.runtime.stores.mongo import Mongo
from datadownload_services.runtime.stores.queries import EXISTS
from datadownload_services.sources.registry import Sources


async def served_kinds(mongo: Mongo, sources: Sources) -> dict[str, v1.ServedKind]:
    mappings, served = await mongo.collection("Mapping"), {}
    for kind in sources.offered:
        each = served[kind.name] = sources.served(kind)
        source, mapping = each.source, sources.of(kind).mappings[kind.name]
        # Only the first release made these records, with the hash of the first mapping it saw.
        id_ = {
            "_id": logical_paths.join(source.name, source.revision, kind.name, kind.content_version)
        }
        is_changed = {"$not": {"$in": ["$sha256", _first_release_hashes(mapping)]}}
        record = await mappings.find_one_and_update(
            id_ | {"at_upgrade": {"$not": EXISTS}},
            [{"$set": {"at_upgrade": source.mapping, "changed": is_changed}}],
            return_document=ReturnDocument.AFTER,
        ) or await mappings.find_one(id_)
        if record:
            source.mapping_since_upgrade = record["at_upgrade"] == source.mapping
            each.changed_before_upgrade = record["changed"]
    return served


def _first_release_hashes(mapping: Mapping[str, Any]) -> list[str]:
    # It left out a comma as the separator, since that was its default.
    plain = {name: value for name, value in mapping.items() if (name, value) != ("separator", ",")}
    texts = (json.dumps(each, sort_keys=True) for each in (mapping, plain))
    return [hashlib.sha256(text.encode()).hexdigest() for text in texts]
