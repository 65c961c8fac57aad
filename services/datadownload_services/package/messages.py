"""Package records as messages."""

from datadownload import v1
from datadownload.errors import PermissionDenied
from datadownload_services.package.extracts.passwords import OtherSecret, PasswordSafe
from datadownload_services.package.rights import Rights
from datadownload_services.package.store.packages import PACKAGE_STATES, PACKAGE_TYPES
from datadownload_services.runtime.clock import timestamp
from datadownload_services.runtime.stores.mongo import Record

_MADE = ("complete", "expired")
_STAGES = {"pending": v1.EXTRACT_STAGE_QUEUED, "running": v1.EXTRACT_STAGE_EXPORTING}


def package_message(package: Record) -> v1.Package:
    return v1.Package(
        id=package["_id"],
        state=PACKAGE_STATES.value(package["state"]),
        owner_id=package["owner_id"],
        owner=package["owner"],
        file_name=package["file_name"],
        type=PACKAGE_TYPES.value(package["type"]),
        title=package["title"],
        module=package.get("module", ""),
        filters=dict(package.get("filters", ())),
        dead_letter=package.get("dead_letter", False),
        task_ids=package.get("task_ids", ()),
        format=package["format"],
        merge=package.get("merge", ""),
        total_count=package["total"],
        done_count=package["done"],
        size=package.get("size", 0),
        sha256=package.get("sha256", ""),
        error=package.get("error", ""),
        create_time=timestamp(package["created_at"]),
        finish_time=timestamp(package.get("finished_at")),
        expire_time=timestamp(package.get("expires_at")),
        extract=_extract(package) if package["type"] == "extract" else None,
    )


async def detailed_message(
    package: Record, user: v1.User, safe: PasswordSafe, rights: Rights
) -> v1.Package:
    """With what no list holds."""
    message = package_message(package)
    if package["type"] == "extract" and package["state"] in _MADE:
        try:
            await rights.require_extract(package, user)
            message.extract.contents.ParseFromString(package["contents"])
            if user.id == package["owner_id"]:
                message.extract.password = safe.open(package["password"], package["_id"])
        except (PermissionDenied, OtherSecret) as error:
            message.extract.password_problem = str(error)
    return message


def notification_message(ended: Record) -> v1.Notification:
    return v1.Notification(
        user_id=ended["owner_id"],
        package_id=ended["_id"],
        state=ended["state"],
        title=ended["file_name"],
    )


def record_message(ended: Record) -> v1.ExtractRecord:
    job = package_message(ended)
    return v1.ExtractRecord(
        id=job.id,
        user_id=job.owner_id,
        user=job.owner,
        extract=job.extract,
        format=job.format,
        state=job.state,
        error=job.error,
        file_name=job.file_name,
        size=job.size,
        create_time=job.create_time,
        finish_time=job.finish_time,
    )


def _extract(package: Record) -> v1.Extract:
    extract = v1.Extract.FromString(package["extract"])
    extract.stage = _STAGES.get(package["state"], v1.EXTRACT_STAGE_DONE)
    if package["state"] in _MADE:
        extract.MergeFromString(package["made"])
    return extract
