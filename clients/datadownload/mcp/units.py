"""One unit as a model sees it, with what its state means in words."""

from datadownload import v1
from datadownload.doubts import explained
from datadownload.mcp.replies import Json, moment, notes, present, short_name, shortened

SIMULATED = "This data is simulated, for a demonstration. It is not from real sites."

_MAX_REASON = 300
_MAX_NAME = 80
_MAX_COLUMNS = 20


def identity(unit: v1.Unit) -> Json:
    dev_type = unit.dev_type if unit.HasField("dev_type") else None
    return present(sub_type=unit.sub_type, device=unit.device, dev_type=dev_type)


def failure(failed: v1.Failure) -> Json:
    reason = shortened(failed.reason, _MAX_REASON)
    return present(time=moment(failed.time), stage=failed.stage, reason=reason)


def described(unit: v1.UnitAvailability) -> Json:
    document = unit.document
    stored = document.state != v1.DOCUMENT_STATE_MISSING
    has_rows = document.storage_type == v1.STORAGE_TYPE_ROWS
    return present(
        kind=document.unit.kind,
        site=document.unit.site,
        **identity(document.unit),
        date=document.unit.date,
        zone=document.unit.zone.name,
        state=short_name(v1.AvailabilityState, unit.state),
        document_state=short_name(v1.DocumentState, document.state),
        empty=document.empty if stored else None,
        complete=unit.complete,
        doubts=[_doubt(doubt) for doubt in document.doubts],
        revision=document.revision if document.revision > 1 else None,
        absent_columns=document.absent_columns[:_MAX_COLUMNS],
        untimed_rows=document.untimed_row_count or None,
        row_count=document.row_count if stored and has_rows else None,
        file_count=None if has_rows else document.file_count,
        failed_file_count=None if has_rows else unit.failed_file_count,
        missing_files=[shortened(name, _MAX_NAME) for name in unit.missing_files],
        last_fetched=moment(document.check_time),
        last_requested=moment(unit.request_time),
        last_failure=failure(unit.last_failure),
        document_id=document.id,
        request_key=document.request_key,
    )


def _doubt(doubt: v1.Doubt) -> Json:
    return present(
        reason=doubt.reason,
        rows=doubt.rows if doubt.HasField("rows") else None,
        expected_rows=doubt.expected_rows or None,
    )


def meaning(unit: v1.UnitAvailability) -> list[str]:
    """What a reader of this unit has to know. Nothing, if it is frozen, with data and no doubts."""
    document, fetched = unit.document, moment(unit.document.fetch_time)
    readable = bool(fetched) and not (document.partial and not document.file_count)
    said = []
    if unit.state == v1.AVAILABILITY_STATE_FETCHING and readable:
        said.append(f"It is being fetched. What was stored as of {fetched} can be read meanwhile.")
    if unit.state == v1.AVAILABILITY_STATE_LAST_FETCH_FAILED:
        reason = shortened(unit.last_failure.reason, _MAX_REASON)
        said.append(
            f"The refresh failed ({reason}). The older version, fetched {fetched}, remains and "
            "can be read. request_data tries again."
            if readable
            else "The fetch failed, and nothing can be read. request_data tries again."
        )
    if document.partial and unit.state != v1.AVAILABILITY_STATE_FETCHING:
        said.append(
            f"Partial: {document.file_count} files are stored and can be read, and others are "
            "missing. list_files names them all, and request_data fetches the missing ones."
        )
    # A partial day is mutable for its gaps alone, if it was fetched late enough.
    early = document.fetch_time.seconds < document.freeze_time.seconds
    said += (f"Doubtful: {shortened(explained(d), _MAX_REASON)}." for d in document.doubts)
    if document.outdated and unit.state == v1.AVAILABILITY_STATE_AVAILABLE:
        said.append("Its source's mapping has changed since. request_data fetches it again.")
    if document.HasField("recheck_time"):
        said.append(
            "Not final: the device may yet upload it. From "
            f"{moment(document.recheck_time)} on request_data fetches it again, and sooner with "
            f"refresh=true. As it is, it becomes final from {moment(document.settle_time)} on."
        )
    elif (
        readable and document.state == v1.DOCUMENT_STATE_MUTABLE and (early or not document.partial)
    ):
        said.append(
            f"Not final: {document.unit.date} was last fetched {fetched}, and more data may have "
            "arrived since. To fetch it again, call request_data with refresh=true. A fetch from "
            f"{moment(document.freeze_time)} on makes it final, if it is sound."
        )
    elif document.state == v1.DOCUMENT_STATE_DYNAMIC:
        said.append(
            f"Never final: it was last fetched {fetched}. To fetch it again, call request_data "
            "with refresh=true."
        )
    return notes(said, "The upstream had no data for it." if document.empty else "")


def read_from(unit: v1.UnitAvailability, content: Json, *remarks: str) -> Json:
    """The reply to a read: where it comes from, what to know, and the content."""
    simulated = SIMULATED if unit.document.unit.source.simulated else ""
    source = described(unit)
    source.pop("request_key", None)
    return present(document=source, notes=notes(simulated, meaning(unit), remarks)) | content
