"""Streams documents as files. Every read passes through here, and so through the kind's check."""

import asyncio
from collections import deque
from collections.abc import Iterable
from contextlib import aclosing
from functools import partial
from itertools import islice

from datadownload import v1
from datadownload.errors import (
    DataLoss,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    Unavailable,
)
from datadownload_services.document.documents import Documents
from datadownload_services.document.read.rendering import Rendering
from datadownload_services.document.records import Deleted
from datadownload_services.document.store.artifacts import Artifacts, Superseded
from datadownload_services.document.store.entries import Entries, entry_id_of
from datadownload_services.kinds.kind import Kind
from datadownload_services.kinds.registry import Kinds
from datadownload_services.runtime.background import cancel_all
from datadownload_services.runtime.objects.files import FileStream, send_file
from datadownload_services.runtime.objects.ledger import Ledger
from datadownload_services.runtime.objects.s3 import ObjectMissing
from datadownload_services.runtime.stores.leases import BeingDeleted

_ATTEMPTS = 5
# A batch looks up, renders and begins to read files ahead of the one being sent. It starts them a
# wave at a time, so that they share their round trips to the stores.
_WAVE = 12
_GONE = (BeingDeleted, ObjectMissing)


class NoData(NotFound):
    """A one-file document whose current body is empty."""

    def __init__(self, document: v1.Document) -> None:
        super().__init__("the upstream has no file for this day", reason="DOCUMENT_EMPTY")
        self.info = _info(document, name="")


class _NoSuchFile(NotFound):
    pass


class Reading:
    def __init__(
        self,
        kinds: Kinds,
        documents: Documents,
        entries: Entries,
        objects: Ledger,
        artifacts: Artifacts,
        rendering: Rendering,
    ) -> None:
        self._kinds = kinds
        self._documents = documents
        self._entries = entries
        self._objects = objects
        self._artifacts = artifacts
        self._rendering = rendering

    async def open(
        self, request: v1.OpenRequest, user: v1.User, *, for_job: bool = False
    ) -> FileStream:
        """If a refresh gets in the way before the first chunk, the new body is sent."""
        for attempt in range(1, _ATTEMPTS + 1):
            document = await self._documents.stat(request.document_id)
            kind = self._kinds.of(document.unit)
            if kind.for_jobs and not for_job:
                raise PermissionDenied(f"{kind.name} is given only through an extract")
            if not kind.permits(user, document.unit):
                raise PermissionDenied(kind.refusal(document.unit))
            stream = self._rendered if kind.renderers else self._stored
            async with aclosing(stream(document, kind, request)) as chunks:
                try:
                    first = await anext(chunks)
                except (Superseded, *_GONE) as error:
                    if attempt == _ATTEMPTS and isinstance(error, ObjectMissing):
                        raise DataLoss("the stored file is missing from the object store") from None
                    continue
                yield first
                async for chunk in chunks:
                    yield chunk
                return
        raise Unavailable("the document keeps changing; try again shortly")

    async def open_all(self, requests: Iterable[v1.OpenRequest], user: v1.User) -> FileStream:
        async def begin(stream: FileStream) -> v1.FileChunk:
            try:
                chunk = await anext(stream)
            except NoData as nothing:
                return v1.FileChunk(info=nothing.info)
            except (Deleted, _NoSuchFile):
                # A task binds only stored files, so this one went with a deletion.
                return v1.FileChunk(info=v1.FileInfo(deleted=True))
            if len(chunk.data) == chunk.info.size:
                await stream.aclose()
            return chunk

        streams = (self.open(request, user, for_job=True) for request in requests)
        ahead: deque[tuple[FileStream, asyncio.Task[v1.FileChunk]]] = deque()
        try:
            while True:
                if len(ahead) <= _WAVE:
                    ahead.extend((s, asyncio.create_task(begin(s))) for s in islice(streams, _WAVE))
                if not ahead:
                    return
                stream, first = ahead[0]
                yield await first
                async for chunk in stream:
                    yield chunk
                ahead.popleft()
        finally:
            await cancel_all(first for _, first in ahead)
            for stream, _ in ahead:
                await stream.aclose()

    async def _rendered(
        self, document: v1.Document, kind: Kind, request: v1.OpenRequest
    ) -> FileStream:
        format_name = request.format or kind.default_format
        if format_name not in kind.renderers:
            choices = ", ".join(kind.renderers)
            raise InvalidArgument.of(
                "format", f"{kind.name} comes as {choices}, not {format_name!r}"
            )
        unit, renderer = document.unit, kind.renderers[format_name]
        stem = "_".join(filter(None, (unit.site, kind.name, unit.sub_type, unit.date)))
        async with self._rendering.rendered(document, format_name, renderer) as (artifact, reader):
            info = _info(document, f"{stem}.{format_name}")
            info.size, info.sha256, info.crc32 = artifact.size, artifact.sha256, artifact.crc32
            info.row_count = document.row_count
            try:
                async with aclosing(send_file(info, request.read, reader)) as chunks:
                    async for chunk in chunks:
                        yield chunk
            except _GONE:
                await self._artifacts.forget(artifact.key)
                raise

    async def _stored(
        self, document: v1.Document, kind: Kind, request: v1.OpenRequest
    ) -> FileStream:
        if request.format:
            raise InvalidArgument.of("format", f"{kind.name} comes only as it was stored")
        alone = kind.storage == v1.STORAGE_TYPE_FILE
        if not alone and not request.entry_id:
            raise InvalidArgument.of("entryId", f"{kind.name} is a list of files; choose one")
        if alone and document.empty:
            raise NoData(document)
        entry_id = request.entry_id or entry_id_of(document.id, v1.ListedFile())
        entry = await self._entries.get(document.id, entry_id)
        if entry is None and not request.entry_id:
            raise Superseded
        if entry is None or "object" not in entry:
            raise _NoSuchFile("the document holds no such file")
        info = _info(document, entry["name"])
        info.size, info.sha256, info.crc32 = entry["size"], entry["sha256"], entry["crc32"]
        info.fetch_time.FromDatetime(entry["fetched_at"])
        reader = partial(self._objects.read, entry["object"])
        async with aclosing(send_file(info, request.read, reader)) as chunks:
            async for chunk in chunks:
                yield chunk


def _info(document: v1.Document, name: str) -> v1.FileInfo:
    return v1.FileInfo(
        name=name,
        final=document.state == v1.DOCUMENT_STATE_FROZEN,
        fetch_time=document.fetch_time,
        empty=document.empty,
        revision=document.revision,
        doubts=document.doubts,
        absent_columns=document.absent_columns,
        untimed_row_count=document.untimed_row_count,
    )
