"""The tools that read one document. Their docstrings are what a model reads."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

from mcp.server.mcpserver import Context
from mcp.types import CallToolResult
from pydantic import Field

from datadownload import v1
from datadownload.mcp import contents
from datadownload.mcp.backend import Connect
from datadownload.mcp.parameters import (
    MAX_INT,
    Columns,
    Date,
    Device,
    DocumentId,
    EndTime,
    File,
    Kind,
    Limit,
    Member,
    PageToken,
    RowSearch,
    Site,
    StartTime,
    SubType,
    address,
)
from datadownload.mcp.replies import CONTENT_BYTES, Json, fits, most_that_fit, result

_Width = Annotated[int, Field(ge=1, le=16_000, description="Longer text is cut.")]


class ReadingTools:
    def __init__(self, connect: Connect) -> None:
        self._connect = connect

    async def read_rows(
        self,
        context: Context,
        kind: Kind = "",
        site: Site = "",
        date: Date = "",
        sub_type: SubType = "",
        device: Device = "",
        document_id: DocumentId = "",
        columns: Columns = (),
        start_time: StartTime = "",
        end_time: EndTime = "",
        search: RowSearch = "",
        offset: Annotated[int, Field(ge=0, le=MAX_INT, description="Matching rows to skip.")] = 0,
        limit: Limit = 100,
        max_cell_bytes: _Width = 500,
    ) -> CallToolResult:
        """Read a page of rows from one document of a kind that is stored as rows.

        Name its kind, site and date. Choose columns to get more rows on a page. For totals,
        extremes or the commonest values, summarise_rows is far shorter.
        """
        request = v1.GetRowsRequest(
            address=address(kind, site, date, sub_type, device, document_id),
            filter=_filter(columns, start_time, end_time, search),
            range=v1.RowRange(offset=offset, limit=limit, max_cell_bytes=max_cell_bytes),
        )
        while True:
            found = await self._connect(context).agents.get_rows(request)
            reply = await _fitted(len(found.page.rows), partial(contents.rows, found, offset))
            if fits(reply, CONTENT_BYTES) or request.range.max_cell_bytes == 1:
                return result(reply)
            # Even one row is too large.
            request.range.max_cell_bytes //= 2

    async def summarise_rows(
        self,
        context: Context,
        kind: Kind = "",
        site: Site = "",
        date: Date = "",
        sub_type: SubType = "",
        device: Device = "",
        document_id: DocumentId = "",
        columns: Columns = (),
        start_time: StartTime = "",
        end_time: EndTime = "",
        search: RowSearch = "",
    ) -> CallToolResult:
        """Get statistics over all matching rows of one document of a kind that is stored as rows.

        Name its kind, site and date. Numbers give min, max, mean, median, standard deviation and
        sum. Times give min and max. Text gives up to ten commonest values, as [value, count].
        """
        request = v1.GetStatisticsRequest(
            address=address(kind, site, date, sub_type, device, document_id),
            filter=_filter(columns, start_time, end_time, search),
        )
        found = await self._connect(context).agents.get_statistics(request)
        count = len(found.statistics.columns)
        return result(await _fitted(count, partial(contents.statistics, found)))

    async def list_files(
        self,
        context: Context,
        kind: Kind = "",
        site: Site = "",
        date: Date = "",
        sub_type: SubType = "",
        device: Device = "",
        document_id: DocumentId = "",
        limit: Limit = 100,
        page_token: PageToken = "",
    ) -> CallToolResult:
        """List the files of one document of a kind that is stored as files.

        Name its kind, site and date. The files that a partial day lacks have `stored: false`.
        """
        request = v1.ListDataFilesRequest(
            address=address(kind, site, date, sub_type, device, document_id),
            page_size=limit,
            page_token=page_token,
        )
        while True:
            found = await self._connect(context).agents.list_data_files(request)
            request.page_size = await _room(len(found.files), partial(contents.files, found))
            if request.page_size == len(found.files):
                return result(contents.files(found, len(found.files)))

    async def list_archive(
        self,
        context: Context,
        kind: Kind = "",
        site: Site = "",
        date: Date = "",
        sub_type: SubType = "",
        device: Device = "",
        document_id: DocumentId = "",
        file: File = "",
        limit: Limit = 100,
        page_token: PageToken = "",
    ) -> CallToolResult:
        """List the members of a stored .tar.gz, such as a day's log archive.

        Name its kind, site and date. Then give a member's path to read_lines or get_download_link.
        """
        request = v1.ListDataArchiveRequest(
            address=address(kind, site, date, sub_type, device, document_id),
            file=file,
            page_size=limit,
            page_token=page_token,
        )
        while True:
            found = await self._connect(context).agents.list_data_archive(request)
            request.page_size = await _room(len(found.entries), partial(contents.archive, found))
            if request.page_size == len(found.entries):
                return result(contents.archive(found, len(found.entries)))

    async def read_lines(
        self,
        context: Context,
        kind: Kind = "",
        site: Site = "",
        date: Date = "",
        sub_type: SubType = "",
        device: Device = "",
        document_id: DocumentId = "",
        file: File = "",
        member: Member = "",
        search: Annotated[
            str, Field(description="Only lines with this literal text, in any case.")
        ] = "",
        start_line: Annotated[int, Field(ge=1, le=MAX_INT, description="The first is 1.")] = 1,
        limit: Limit = 100,
        max_line_length: _Width = 500,
        line_offset: Annotated[
            int, Field(ge=0, le=MAX_INT, description="Characters to skip in each line.")
        ] = 0,
        encoding: Annotated[
            Literal["", "utf-8", "utf-16", "gb18030", "latin-1"],
            Field(description="Default: UTF-8, and a binary file is refused."),
        ] = "",
    ) -> CallToolResult:
        """Read or search the lines of a stored text file, or of a member of a .tar.gz.

        Name its kind, site and date. Each line comes after its number. To see what surrounds a
        match, read again from a few lines before it. total_lines says where the end is.
        """
        request = v1.GetLinesRequest(
            address=address(kind, site, date, sub_type, device, document_id),
            file=file,
            member=member,
            search=search,
            start_line=start_line,
            limit=limit,
            max_line_length=max_line_length,
            line_offset=line_offset,
            encoding=encoding,
        )
        found = await self._connect(context).agents.get_lines(request)
        reply_with = partial(contents.lines, found, searched=bool(search))
        while not fits(reply := await _fitted(len(found.lines), reply_with), CONTENT_BYTES):
            # Even one line is too large.
            if not found.lines or not (text := found.lines[0].text):
                break
            found.lines[0].text = text[: len(text) // 2]
        return result(reply)

    async def get_download_link(
        self,
        context: Context,
        kind: Kind = "",
        site: Site = "",
        date: Date = "",
        sub_type: SubType = "",
        device: Device = "",
        document_id: DocumentId = "",
        file: File = "",
        member: Member = "",
        format: Annotated[  # noqa: A002
            str, Field(description="For rows, one of the kind's formats. Default: the first.")
        ] = "",
    ) -> CallToolResult:
        """Get a short-lived URL for one whole document, file or archive member of any size.

        Name its kind, site and date. The URL needs no token, so whoever has it can download.
        """
        request = v1.CreateDataLinkRequest(
            address=address(kind, site, date, sub_type, device, document_id),
            file=file,
            member=member,
            format=format,
        )
        backend = self._connect(context)
        made = await backend.agents.create_data_link(request)
        return result(contents.link(made, backend.gateway_url))


def _filter(columns: Columns, start_time: str, end_time: str, search: str) -> v1.RowFilter:
    return v1.RowFilter(columns=columns, start_time=start_time, end_time=end_time, search=search)


async def _room(count: int, reply_with: Callable[[int], Json]) -> int:
    return await asyncio.to_thread(most_that_fit, count, reply_with, CONTENT_BYTES)


async def _fitted(count: int, reply_with: Callable[[int], Json]) -> Json:
    return reply_with(await _room(count, reply_with))
