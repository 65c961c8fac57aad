"""A task's documents may be of a declared kind that has since changed or gone."""

from datadownload import v1
from datadownload.v1 import stubs
from datadownload_services.kinds.declared import kind_from_message
from datadownload_services.kinds.registry import Kinds


async def with_earlier_versions(kinds: Kinds, documents: stubs.DocumentService) -> Kinds:
    reply = await documents.get_declared_kinds(v1.GetDeclaredKindsRequest())
    return Kinds(kinds, map(kind_from_message, reply.kinds))
