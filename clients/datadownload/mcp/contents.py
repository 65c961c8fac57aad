"""What is read from a document, as a model sees it."""

import math

from datadownload import v1
from datadownload.mcp.replies import Json, moment, present, short_name, shortened
from datadownload.mcp.units import failure, read_from

_MAX_NAME = 1024
_MORE = "Cut: the list goes on at next_page_token."


def rows(found: v1.GetRowsResponse, offset: int, count: int) -> Json:
    page, end = found.page, offset + count
    shown, more = page.rows[:count], end < page.match_count
    content = {
        "matching_rows": page.match_count,
        "columns": [column.name for column in page.columns],
        "rows": [list(map(_cell, row.cells)) for row in shown],
    }
    return read_from(
        found.unit,
        content | present(next_offset=end if more else None),
        f"Cut: {count:,} of {page.match_count:,} rows are shown. Go on with offset={end}, choose "
        "fewer columns or a time window, or use summarise_rows."
        if more
        else "",
        "Cut: text that ends in `…[N bytes]` is longer. Raise max_cell_bytes for a few rows, or "
        "get a download link."
        if any(cell.full_size for row in shown for cell in row.cells)
        else "",
    )


def statistics(found: v1.GetStatisticsResponse, count: int) -> Json:
    columns, matching = found.statistics.columns, found.statistics.match_count
    shown = {column.schema.name: _statistics(column, matching) for column in columns[:count]}
    return read_from(
        found.unit,
        {"matching_rows": matching, "columns": shown},
        f"Cut: the last {len(columns) - count} columns are left out. Ask for them by name."
        if count < len(columns)
        else "",
    )


def lines(found: v1.GetLinesResponse, count: int, *, searched: bool) -> Json:
    shown, more = found.lines[:count], count < found.match_count
    following = shown[-1].number + 1 if more else None
    content = present(
        file=shortened(found.name, _MAX_NAME),
        total_lines=found.line_count,
        matching_lines=found.match_count if searched else None,
    )
    return read_from(
        found.unit,
        content | {"lines": list(map(_line, shown))} | present(next_start_line=following),
        f"Cut: {count:,} of {found.match_count:,} lines are shown. Go on with "
        f"start_line={following}."
        if more
        else "",
        "Cut: a line with `[characters A-B of N]` is shown in part. To see more of it, use "
        "max_line_length or line_offset."
        if any(len(line.text) < line.length for line in shown)
        else "",
        "Cut: only the first GiB was read. For the rest, get a download link." if found.cut else "",
        "Some bytes did not decode, and show as \ufffd. Another encoding may suit."
        if any("\ufffd" in line.text for line in shown)
        else "",
    )


def files(found: v1.ListDataFilesResponse, count: int) -> Json:
    shown = [
        present(
            name=shortened(file.entry.file.name, _MAX_NAME),
            id=file.entry.id,
            stored=file.entry.stored,
            size=file.entry.size if file.entry.stored else None,
            fetched=moment(file.entry.fetch_time),
            last_failure=failure(file.failure),
        )
        for file in found.files[:count]
    ]
    token = found.next_page_token
    content = {"files": shown} | present(next_page_token=token)
    return read_from(found.unit, content, _MORE if token else "")


def archive(found: v1.ListDataArchiveResponse, count: int) -> Json:
    shown = [
        present(
            path=shortened(entry.path, _MAX_NAME),
            type=short_name(v1.ArchiveEntryType, entry.type),
            size=entry.size if entry.type == v1.ARCHIVE_ENTRY_TYPE_FILE else None,
            modified=moment(entry.modify_time),
            link_target=shortened(entry.link_target, _MAX_NAME),
        )
        for entry in found.entries[:count]
    ]
    return read_from(
        found.unit,
        {"members": shown} | present(next_page_token=found.next_page_token),
        _MORE if found.next_page_token else "",
        found.damage and f"Cut: the archive cannot be read to its end: {found.damage}",
    )


def link(made: v1.CreateDataLinkResponse, gateway_url: str) -> Json:
    content = present(
        url=gateway_url + made.link.url,
        expires=moment(made.link.expire_time),
        name=shortened(made.info.name, _MAX_NAME),
        media_type=made.info.media_type,
        size=made.info.size,
        sha256=made.info.sha256,
    )
    return read_from(
        made.unit,
        content,
        "" if gateway_url else "The url is a path: put the gateway's address before it.",
    )


def _cell(cell: v1.Cell) -> str | float | None:
    if cell.full_size:
        return f"{cell.text}…[{cell.full_size} bytes]"
    if cell.HasField("number"):
        return _number(cell.number)
    field = cell.WhichOneof("value")
    return getattr(cell, field) if field else None


def _number(value: float) -> str | float:
    """JSON has no NaN or infinity."""
    return value if math.isfinite(value) else str(value)


def _statistics(column: v1.ColumnStatistics, matching: int) -> Json:
    sums = {
        name: _number(float(f"{getattr(column, name):.10g}"))
        for name in ("mean", "median", "standard_deviation", "sum")
        if column.HasField(name)
    }
    return present(
        values=column.value_count,
        without_value=matching - column.value_count or None,
        min=_cell(column.min),
        max=_cell(column.max),
        **sums,
        distinct=column.distinct_count if column.HasField("distinct_count") else None,
        most_common=[[_cell(each.value), each.count] for each in column.common_values],
    )


def _line(line: v1.Line) -> str:
    if len(line.text) == line.length:
        return f"{line.number}: {line.text}"
    start = min(line.offset, line.length)
    part = f"[characters {start}-{start + len(line.text)} of {line.length}]"
    return f"{line.number} {part}: {line.text}"
